/* What a name means. In order: a lambda's variable or a function's parameter, a column of FROM or an alias of SELECT
 * (the clause says which comes first), and then whatever it means in the enclosing query. */
#include <strings.h>

#include "base/text.h"
#include "sql/analyzer/analyzer.h"

enum { LISTED_COLUMNS_MAX = 12 };

/* The meaning of the first `parts` parts of a name. Any others are fields. */
typedef struct {
    mr_expr *expr;
    uint32_t parts, matches;
    bool is_alias;
} meaning;

static bool is_named(const char *name, mr_ast_name wanted)
{
    return name && strcasecmp(name, wanted.text) == 0;
}

const mr_definition *mr_definition_find(mr_context context, const char *name, bool function)
{
    size_t passed = 0;
    const mr_definition *found = context.definitions;
    for (; found && (!!found->function != function || strcasecmp(found->name, name) != 0); found = found->earlier)
        passed++;
    context.analyzer->steps += passed / 64;
    return found;
}

mr_expr *mr_relation_column(mr_analyzer *analyzer, const mr_relation *relation, const mr_column *column, mr_span where)
{
    const mr_type *type = relation->node->schema->fields[column->index].type;
    return mr_bind_column(&analyzer->binder, column->index, column->name, type, where);
}

static meaning find_local(const mr_scope *scope, mr_ast_names name)
{
    for (const mr_local *local = scope->locals; local; local = local->earlier) {
        if (name.count > 1 && is_named(local->function, name.items[0]) && is_named(local->name, name.items[1]))
            return (meaning){ local->expr, 2, 1 };
        if (is_named(local->name, name.items[0]))
            return (meaning){ local->expr, 1, 1 };
    }
    return (meaning){ 0 };
}

/* Whether a query has selected one column twice, as in SELECT x, x. */
static bool is_repeat(const mr_node *node, uint32_t first, uint32_t index)
{
    if (node->kind != MR_NODE_PROJECT)
        return false;
    const mr_expr *a = node->project.exprs[first], *b = node->project.exprs[index];
    return first != index && a->kind == MR_EXPR_COLUMN && mr_expr_equal(a, b) &&
           strcasecmp(a->name, node->schema->fields[index].name) == 0;
}

static meaning find_column_among(const mr_block *block, mr_ast_names name, uint32_t parts, bool visible)
{
    meaning found = { .parts = parts };
    for (uint32_t i = 0; parts <= name.count && i < block->from.count; i++) {
        const mr_column *column = &block->from.columns[i];
        if ((column->visibility == MR_COLUMN_VISIBLE) == visible && is_named(column->name, name.items[parts - 1]) &&
            (parts == 1 || is_named(column->table, name.items[0])) &&
            !(found.expr && is_repeat(block->from.node, found.expr->index, column->index)) && found.matches++ == 0)
            found.expr = mr_relation_column(block->analyzer, &block->from, column, name.items[0].where);
    }
    return found;
}

static meaning find_column(const mr_block *block, mr_ast_names name)
{
    meaning found = { 0 };
    for (uint32_t attempt = 0; attempt < 4 && !found.matches; attempt++)
        found = find_column_among(block, name, attempt < 2 ? 2 : 1, attempt % 2 == 0);
    return found;
}

static void offer_alias(meaning *found, mr_expr *expr)
{
    if (!found->expr || !mr_expr_equal(found->expr, expr))
        found->matches++;
    found->expr = expr;
}

static meaning find_alias(const mr_scope *scope, mr_ast_name name)
{
    meaning found = { .parts = 1, .is_alias = true };
    const mr_select_items *items = &scope->block->items;
    for (uint32_t i = 0; scope->aliases != MR_ALIASES_NONE && i < items->count; i++)
        if ((items->items[i].aliased || scope->aliases != MR_ALIASES_LAST) && is_named(items->items[i].name, name))
            offer_alias(&found, items->items[i].expr);
    return found;
}

static meaning find_window(const mr_block *block, mr_ast_name name)
{
    meaning found = { .parts = 1, .is_alias = true };
    for (uint32_t i = 0; i < block->windows.count; i++)
        if (is_named(block->windows.items[i]->name, name))
            offer_alias(&found, block->windows.items[i]);
    return found;
}

static meaning find_in_block(const mr_scope *scope, mr_ast_names name)
{
    const mr_block *block = scope->block;
    block->analyzer->steps += (block->from.count + block->items.count) / 64;
    meaning column = find_column(block, name);
    if (column.matches && (column.parts == 2 || scope->per_row))
        return column;
    meaning alias = find_alias(scope, name.items[0]);
    if (alias.matches && scope->aliases == MR_ALIASES_FIRST)
        return alias;
    meaning window = find_window(block, name.items[0]);
    if (window.matches == 1 || (window.matches && !alias.matches))
        return window;
    if (!column.matches)
        return alias;
    bool yields = scope->aliases == MR_ALIASES_UNGROUPED && alias.matches && mr_key_index(block, column.expr) < 0;
    return yields ? alias : column;
}

static meaning find(const mr_scope *scope, mr_ast_names name)
{
    meaning found = find_local(scope, name);
    if (found.matches || scope->sealed)
        return found;
    found = find_in_block(scope, name);
    if (found.matches || !scope->block->outer)
        return found;
    found = find(scope->block->outer, name);
    found.is_alias = false;
    if (found.expr && found.expr->kind != MR_EXPR_CONSTANT)
        found.expr = mr_placeholder(scope->block, (mr_pending){ .kind = MR_PENDING_OUTER, .expr = found.expr },
                                    name.items[found.parts - 1].text, found.expr->type, name.items[0].where);
    return found;
}

bool mr_is_bare_all(const mr_ast_expr *ast)
{
    return ast->kind == MR_AST_NAME && ast->names.count == 1 && is_named("all", ast->names.items[0]);
}

bool mr_name_exists(const mr_scope *scope, const mr_ast_expr *name)
{
    return find_in_block(scope, name->names).matches > 0;
}

bool mr_aliases_hide_a_column(const mr_block *block)
{
    block->analyzer->steps += (size_t)block->items.count * block->from.count / 64;
    for (uint32_t i = 0; i < block->items.count; i++) {
        const mr_select_item *item = &block->items.items[i];
        meaning column = find_column(block, (mr_ast_names){ &(mr_ast_name){ item->name }, 1 });
        if (column.matches && !mr_expr_equal(column.expr, item->expr))
            return true;
    }
    return false;
}

static bool has_table(const mr_relation *from, mr_ast_name name)
{
    for (uint32_t i = 0; i < from->count; i++)
        if (is_named(from->columns[i].table, name))
            return true;
    return false;
}

static void list_columns(const mr_block *block, const char *table)
{
    mr_buf list = { .arena = block->analyzer->scratch };
    uint32_t listed = 0;
    for (uint32_t i = 0; i < block->from.count && listed <= LISTED_COLUMNS_MAX; i++) {
        const mr_column *column = &block->from.columns[i];
        if (column->visibility != MR_COLUMN_VISIBLE || (table && !is_named(column->table, (mr_ast_name){ table })))
            continue;
        mr_buf_printf(&list, "%s%s", listed ? ", " : "", listed < LISTED_COLUMNS_MAX ? column->name : "…");
        listed++;
    }
    if (listed)
        mr_analyzer_hint(block->analyzer, "The columns are: %s.", mr_buf_string(&list));
}

static void fail_unknown(const mr_scope *scope, mr_ast_names name)
{
    const mr_block *block = scope->block;
    const mr_relation *from = scope->sealed ? &(mr_relation){ 0 } : &block->from;
    bool qualified = name.count > 1 && has_table(from, name.items[0]);
    mr_ast_name wanted = name.items[qualified];
    mr_nearest nearest = { .wanted = wanted.text };
    for (uint32_t i = 0; i < from->count; i++) {
        if (!qualified || is_named(from->columns[i].table, name.items[0]))
            mr_nearest_offer(&nearest, from->columns[i].name);
        if (!qualified && name.count > 1 && from->columns[i].table)
            mr_nearest_offer(&nearest, from->columns[i].table);
    }
    for (const mr_local *local = scope->locals; local && !qualified; local = local->earlier)
        mr_nearest_offer(&nearest, local->name);
    for (uint32_t i = 0; scope->aliases != MR_ALIASES_NONE && !qualified && i < block->items.count; i++)
        mr_nearest_offer(&nearest, block->items.items[i].name);

    const char *code =
        from->count || scope->locals ? "UNRESOLVED_COLUMN.WITH_SUGGESTION" : "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION";
    if (qualified)
        mr_bind_fail(block->binder, wanted.where, code, "\"%s\" has no column \"%s\"", name.items[0].text, wanted.text);
    else if (from->label && name.count == 1)
        mr_bind_fail(block->binder, wanted.where, code, "%s has no column \"%s\"", from->label, wanted.text);
    else
        mr_bind_fail(block->binder, wanted.where, code, "there is no %s \"%s\"",
                     scope->sealed    ? "parameter"
                     : name.count > 1 ? "table or column"
                                      : "column",
                     wanted.text);
    mr_error_name(block->binder->error, wanted.text);

    if (is_named("window", wanted) && !scope->sealed)
        mr_analyzer_hint(block->analyzer, "GROUP BY window(time, '1 minute') gives that column.");
    else if (nearest.best)
        mr_analyzer_hint(block->analyzer, "Did you mean \"%s\"?", nearest.best);
    else if (!scope->sealed && mr_foreign_column_hint(wanted.text))
        mr_analyzer_hint(block->analyzer, "%s", mr_foreign_column_hint(wanted.text));
    else if (!scope->sealed)
        list_columns(block, qualified ? name.items[0].text : NULL);
}

static void fail_ambiguous(const mr_scope *scope, mr_ast_names name, meaning found)
{
    const mr_block *block = scope->block;
    mr_ast_name wanted = name.items[found.parts - 1];
    bool lateral =
        found.is_alias && (scope->aliases == MR_ALIASES_LAST || scope->aliases == MR_ALIASES_DEFAULT_NAMES_LAST);
    mr_bind_fail(block->binder, wanted.where, lateral ? "AMBIGUOUS_LATERAL_COLUMN_ALIAS" : "AMBIGUOUS_REFERENCE",
                 "\"%s\" is ambiguous: %" PRIu32 " columns have that name", wanted.text, found.matches);
    const char *first = NULL;
    for (uint32_t i = 0; found.parts == 1 && !found.is_alias && i < block->from.count; i++) {
        const mr_column *column = &block->from.columns[i];
        if (!column->table || !is_named(column->name, wanted))
            continue;
        if (first && strcasecmp(first, column->table) != 0) {
            mr_analyzer_hint(block->analyzer, "Write %s.%s or %s.%s.", first, wanted.text, column->table, wanted.text);
            return;
        }
        first = column->table;
    }
    mr_analyzer_hint(block->analyzer, "Give each a name of its own with AS.");
}

static bool check_alias_use(const mr_scope *scope, const mr_expr *expr, mr_ast_name name)
{
    uint32_t misplaced =
        mr_pending_kinds(scope->block, expr) & (MR_PENDING_AGGREGATE | MR_PENDING_OVER) & ~scope->allows;
    if (!misplaced || !strcmp(scope->clause, "GROUP BY"))
        return true;
    return mr_bind_fail(scope->block->binder, name.where, "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_AGGREGATE_FUNC",
                        "\"%s\" holds %s, so it cannot be used in %s", name.text,
                        misplaced & MR_PENDING_OVER ? "a window function" : "an aggregate", scope->clause);
}

/* Binds a call that needs no parentheses. False if the name is not one. */
static bool bind_bare_call(const mr_scope *scope, mr_ast_expr *name, mr_expr **out)
{
    static const struct {
        const char *name, *function, *title;
    } calls[] = {
        { "current_timestamp", "current_timestamp", "current_timestamp()" },
        { "current_date", "current_date", "current_date()" },
        { "current_time", "current_time", "current_time(6)" },
        { "current_user", "current_user", "current_user()" },
        { "grouping__id", "grouping_id", "grouping__id" },
    };
    for (size_t i = 0; name->names.count == 1 && i < MR_COUNT(calls); i++) {
        if (!is_named(calls[i].name, name->names.items[0]))
            continue;
        name->natural_name = calls[i].title;
        *out = mr_analyze_call(scope,
                               &(mr_ast_expr){ .kind = MR_AST_CALL, .where = name->where, .name = calls[i].function });
        return true;
    }
    return false;
}

mr_expr *mr_analyze_name(const mr_scope *scope, mr_ast_expr *name)
{
    mr_binder *binder = scope->block->binder;
    mr_ast_names parts = name->names;
    meaning found = find(scope, parts);
    if (!found.matches && bind_bare_call(scope, name, &found.expr))
        return found.expr;
    if (found.matches == 0)
        fail_unknown(scope, parts);
    else if (found.matches > 1)
        fail_ambiguous(scope, parts, found);
    if (found.matches != 1 || !found.expr || (found.is_alias && !check_alias_use(scope, found.expr, parts.items[0])))
        return NULL;
    name->qualifier_count = found.parts - 1;
    mr_expr *expr = mr_arena_copy(binder->arena, found.expr, sizeof *expr);
    expr->where = (mr_span){ name->where.start, parts.items[found.parts - 1].where.end };
    for (uint32_t i = found.parts; expr && i < parts.count; i++) {
        expr = mr_bind_field(binder, expr, parts.items[i].text, parts.items[i].where);
        if (expr)
            expr->where.start = name->where.start;
    }
    if (!expr && scope->aliases == MR_ALIASES_UNGROUPED && !found.is_alias && found.parts == 1 &&
        find_alias(scope, parts.items[0]).matches) { /* The column has no such field, but the alias may. */
        mr_scope aliases_first = *scope;
        aliases_first.aliases = MR_ALIASES_FIRST;
        return mr_analyze_name(&aliases_first, name);
    }
    return expr;
}

static void add_fields(mr_block *block, mr_expr *value, mr_select_items *out)
{
    for (uint32_t i = 0; i < value->type->field_count; i++)
        mr_select_items_add(block->analyzer, out, value->type->fields[i].name,
                            mr_bind_field_at(block->binder, value, i, value->where));
}

static bool list_star(const mr_scope *scope, const mr_ast_expr *star, mr_select_items *out)
{
    mr_block *block = scope->block;
    bool of_table = star->names.count == 1 && has_table(&block->from, star->names.items[0]);
    if (!scope->sealed && (star->names.count == 0 || of_table)) {
        for (uint32_t i = 0; i < block->from.count; i++) {
            const mr_column *column = &block->from.columns[i];
            if (of_table ? column->visibility != MR_COLUMN_HIDDEN && is_named(column->table, star->names.items[0])
                         : column->visibility == MR_COLUMN_VISIBLE)
                mr_select_items_add(block->analyzer, out, column->name,
                                    mr_relation_column(block->analyzer, &block->from, column, star->where));
        }
    } else if (star->names.count > 0) {
        mr_ast_expr name = *star;
        mr_expr *value = mr_analyze_name(scope, &name);
        if (!value) {
            block->binder->error->code = "CANNOT_RESOLVE_STAR_EXPAND";
            return false;
        }
        if (value->type->kind != MR_STRUCT)
            return mr_bind_fail(block->binder, star->where, "CANNOT_RESOLVE_STAR_EXPAND",
                                "only a table or a struct has \".*\", and this is %s",
                                mr_type_sql(block->analyzer->scratch, value->type));
        add_fields(block, value, out);
    }
    for (uint32_t i = 0; i < out->count; i++)
        if (!out->items[i].expr)
            return false;
    return mr_analyzer_spend(block->analyzer, out->count, star->where);
}

static bool remove_item(mr_block *block, mr_select_items *items, mr_ast_names path, const mr_expr *column);

static mr_expr *without_field(mr_block *block, mr_expr *value, mr_ast_names path)
{
    mr_select_items fields = { 0 };
    add_fields(block, value, &fields);
    if (!mr_analyzer_spend(block->analyzer, fields.count, value->where) || !remove_item(block, &fields, path, NULL))
        return NULL;
    mr_exprs args = { 0 };
    for (uint32_t i = 0; i < fields.count; i++) {
        mr_exprs_add(block->analyzer, &args, mr_string(block->analyzer, fields.items[i].name, value->where));
        mr_exprs_add(block->analyzer, &args, fields.items[i].expr);
    }
    return mr_bind_call(block->binder, "named_struct", args.items, args.count, value->where);
}

/* `column`, if given, tells apart items of one name. */
static bool remove_item(mr_block *block, mr_select_items *items, mr_ast_names path, const mr_expr *column)
{
    mr_nearest nearest = { .wanted = path.items[0].text };
    for (uint32_t i = 0; i < items->count; i++) {
        mr_select_item *item = &items->items[i];
        if (!item->expr)
            return false;
        if (!is_named(item->name, path.items[0]) || (column && !mr_expr_equal(column, item->expr)))
            continue;
        if (path.count > 1) {
            item->expr = without_field(block, item->expr, (mr_ast_names){ path.items + 1, path.count - 1 });
            return item->expr != NULL;
        }
        memmove(item, item + 1, (--items->count - i) * sizeof *item);
        return true;
    }
    for (uint32_t i = 0; i < items->count; i++)
        mr_nearest_offer(&nearest, items->items[i].name);
    mr_bind_fail(block->binder, path.items[0].where, "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                 "there is no column \"%s\" to leave out", path.items[0].text);
    return nearest.best && mr_analyzer_hint(block->analyzer, "Did you mean \"%s\"?", nearest.best);
}

static bool leave_out(const mr_scope *scope, const mr_ast_expr *star, const mr_ast_expr *name, mr_select_items *items)
{
    if (name->kind != MR_AST_NAME)
        return mr_bind_fail(scope->block->binder, name->where, "PARSE_SYNTAX_ERROR", "EXCEPT takes names of columns");
    mr_ast_names path = name->names;
    meaning found = find_column(scope->block, path);
    if (found.matches > 1 && star->names.count == 0) {
        fail_ambiguous(scope, path, found);
        return false;
    }
    bool qualified = found.matches && found.parts == 2;
    return mr_analyzer_spend(scope->block->analyzer, items->count / 64, name->where) &&
           remove_item(scope->block, items, (mr_ast_names){ path.items + qualified, path.count - qualified },
                       qualified && path.count == 2 ? found.expr : NULL);
}

bool mr_expand_star(const mr_scope *scope, const mr_ast_expr *star, mr_select_items *out)
{
    mr_select_items items = { 0 };
    if (!list_star(scope, star, &items))
        return false;
    for (uint32_t i = 0; i < star->args.count; i++)
        if (!leave_out(scope, star, star->args.items[i], &items))
            return false;
    for (uint32_t i = 0; i < items.count; i++)
        mr_select_items_add(scope->block->analyzer, out, items.items[i].name, items.items[i].expr);
    return true;
}
