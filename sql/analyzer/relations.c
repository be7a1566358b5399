/* What FROM names: tables, views, subqueries and functions, with their watermarks and aliases. */
#include <strings.h>

#include "base/text.h"
#include "expr/text/utf8.h"
#include "sql/analyzer/analyzer.h"
#include "sql/analyzer/reshape.h"
#include "sql/analyzer/temporal.h"

mr_relation mr_relation_of(mr_analyzer *analyzer, mr_node *node, const char *table)
{
    mr_relation relation = { .node = node };
    for (uint32_t i = 0; node && i < node->schema->field_count; i++)
        MR_ARENA_PUSH(analyzer->scratch, relation.columns, relation.count,
                      (mr_column){ node->schema->fields[i].name, table, i });
    return relation;
}

const mr_definition *mr_find_table(mr_context context, mr_ast_name name)
{
    const mr_definition *found = mr_definition_find(context, name.text, false);
    if (found)
        return found;
    mr_bytes prefix = { name.text, strcspn(name.text, ".") };
    if (strchr(name.text, '/') && mr_bytes_among(prefix, "parquet|delta|json|csv|text|avro|orc|xml")) {
        mr_analyzer_fail(context.analyzer, name.where, "UNSUPPORTED_FEATURE",
                         "a path in place of a table is not supported");
        mr_analyzer_hint(context.analyzer, "Declare it first: CREATE TABLE t USING %.*s OPTIONS ('path' = '…').",
                         (int)prefix.size, name.text);
        return NULL;
    }
    mr_nearest nearest = { .wanted = name.text };
    for (const mr_definition *definition = context.definitions; definition; definition = definition->earlier)
        if (!definition->function)
            mr_nearest_offer(&nearest, definition->name);
    mr_analyzer_fail(context.analyzer, name.where, "TABLE_OR_VIEW_NOT_FOUND", "there is no table or view \"%s\"",
                     name.text);
    if (nearest.best) {
        mr_analyzer_hint(context.analyzer, "Did you mean \"%s\"?", nearest.best);
        return NULL;
    }
    mr_error_cause(context.analyzer->binder.error, "Tables in a catalog are not supported.");
    mr_analyzer_hint(context.analyzer, "Declare it before this statement, with CREATE TABLE %s (…) USING ….",
                     name.text);
    return NULL;
}

static const mr_input *open_input(mr_analyzer *analyzer, const mr_definition *definition, const mr_ast_relation *ast)
{
    mr_input **inputs = definition->uses->inputs;
    if (inputs[ast->stream])
        return inputs[ast->stream];
    mr_table_use(analyzer, definition);
    mr_input *input = MR_ARENA_NEW(analyzer->binder.arena, mr_input);
    *input = (mr_input){ .table = definition->table, .stream_keyword = ast->stream };
    mr_error *err = analyzer->binder.error;
    if (!analyzer->catalog->read(analyzer->plan, input, err)) {
        err->where = err->where.end ? err->where : ast->where;
        return NULL;
    }
    /* STREAM adds nothing to a table that is always a stream, so both forms use one input. */
    mr_input *other = inputs[!ast->stream];
    inputs[ast->stream] = other && other->streaming && input->streaming ? other : input;
    return inputs[ast->stream];
}

bool mr_reads_a_stream(const mr_node *node)
{
    bool reads = node->kind == MR_NODE_SCAN && (node->scan->streaming || node->scan->table->primary_key_count);
    for (uint32_t i = 0; !reads && i < node->input_count; i++)
        reads = mr_reads_a_stream(node->inputs[i]);
    return reads;
}

static bool analyze_table(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    const mr_definition *definition = mr_find_table(context, ast->name);
    if (!definition)
        return false;
    const mr_input *input = definition->table ? open_input(analyzer, definition, ast) : NULL;
    mr_node *node = definition->view ? mr_expand_view(analyzer, definition) : NULL;
    if (input)
        node = mr_add_node(analyzer, MR_NODE_SCAN, NULL, 0, input->schema, ast->where);
    if (!node)
        return false;
    if (definition->view)
        MR_ARENA_PUSH(analyzer->scratch, definition->uses->expansions, definition->uses->expansion_count, node);
    const char *dot = strrchr(definition->name, '.');
    *out = mr_relation_of(analyzer, node, dot ? dot + 1 : definition->name);
    out->label = mr_arena_format(analyzer->scratch, "%s \"%s\"", input ? "table" : "view", definition->name);
    if (input) {
        node->scan = input;
        for (uint32_t i = input->visible_count; i < out->count; i++)
            out->columns[i].visibility = MR_COLUMN_HIDDEN;
    } else if (ast->stream && !mr_reads_a_stream(node)) {
        mr_analyzer_fail(analyzer, ast->where, "UNSUPPORTED_FEATURE", "%s is not a stream", out->label);
        return mr_analyzer_hint(analyzer, "Write STREAM before the table that the view reads.");
    }
    return true;
}

static const char *alias_error_class(const mr_ast_relation *ast)
{
    if (ast->kind == MR_AST_DERIVED && ast->query->kind == MR_AST_VALUES)
        return "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH";
    return ast->kind == MR_AST_FUNCTION ? "UDTF_ALIAS_NUMBER_MISMATCH" : "ASSIGNMENT_ARITY_MISMATCH";
}

/* Applies the alias to the columns from `first` on. */
static bool rename_columns(mr_analyzer *analyzer, const mr_ast_relation *ast, mr_relation *relation, uint32_t first)
{
    mr_ast_names names = ast->column_aliases;
    uint32_t visible = 0;
    for (uint32_t i = first; i < relation->count; i++) {
        mr_column *column = &relation->columns[i];
        if (ast->alias.text)
            column->table = ast->alias.text;
        if (ast->alias.text && column->visibility == MR_COLUMN_QUALIFIED)
            column->table = NULL;
        if (column->visibility == MR_COLUMN_VISIBLE && visible++ < names.count)
            column->name = names.items[visible - 1].text;
    }
    return names.count == 0 || names.count == visible ||
           mr_analyzer_fail(analyzer, (mr_span){ names.items[0].where.start, names.items[names.count - 1].where.end },
                            alias_error_class(ast), "this names %" PRIu32 " column%s, but there %s %" PRIu32,
                            names.count, names.count == 1 ? "" : "s", visible == 1 ? "is" : "are", visible);
}

static bool add_generator(mr_analyzer *analyzer, mr_expr *call, bool outer, mr_relation *relation)
{
    if (!call)
        return false;
    const mr_type *columns = call->type->element;
    uint32_t first = relation->node->schema->field_count;
    if (!(relation->node = mr_add_generate(analyzer, relation->node, call, outer)))
        return false;
    relation->label = NULL;
    for (uint32_t i = 0; i < columns->field_count; i++)
        MR_ARENA_PUSH(analyzer->scratch, relation->columns, relation->count,
                      (mr_column){ columns->fields[i].name, NULL, first + i });
    return true;
}

bool mr_generate(mr_context context, const mr_ast_relation *function, bool outer, mr_relation *relation)
{
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, *relation, "FROM");
    mr_expr *call = mr_lower(&block, mr_analyze_generator(&scope, function->expr));
    uint32_t first = relation->count;
    relation->node = block.node;
    return add_generator(context.analyzer, call, outer, relation) &&
           rename_columns(context.analyzer, function, relation, first);
}

static bool read_range(const mr_scope *scope, const mr_ast_expr *call, int64_t bounds[3])
{
    mr_analyzer *analyzer = scope->block->analyzer;
    mr_exprs args = { 0 };
    if (!mr_analyze_arguments(scope, call, &args))
        return false;
    if (args.count < 1 || args.count > 4)
        return mr_analyzer_fail(analyzer, call->where, "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                                "write range(end) or range(start, end[, step])");
    for (uint32_t i = 0; i < MR_MIN(args.count, 3); i++) {
        mr_expr *bound =
            mr_bind_cast(&analyzer->binder, args.items[i], &mr_type_bigint, MR_CAST_IMPLICIT, args.items[i]->where);
        if (!mr_need_constant(analyzer, bound, "NON_FOLDABLE_ARGUMENT", "an argument of range()"))
            return false;
        bounds[args.count == 1 ? 1 : i] = bound->constant.integer;
    }
    return bounds[2] != 0 ||
           mr_analyzer_fail(analyzer, call->where, "FAILED_FUNCTION_CALL", "the step of range() cannot be 0");
}

/* Explodes the start of each block of numbers and then the block, so that no array is long. */
static bool analyze_range(const mr_scope *scope, const mr_ast_expr *call, mr_relation *out)
{
    enum { BLOCK_ROWS = 1 << 14 };
    mr_analyzer *analyzer = scope->block->analyzer;
    mr_binder *binder = &analyzer->binder;
    mr_span where = call->where;
    int64_t bounds[3] = { 0, 0, 1 };
    if (!read_range(scope, call, bounds))
        return false;
    mr_int128 step = bounds[2], count = ((mr_int128)bounds[1] - bounds[0] + step - (step > 0 ? 1 : -1)) / step;
    if (count > (mr_int128)BLOCK_ROWS * MR_VALUE_ITEMS_MAX / 16)
        return mr_bind_fail(binder, where, NULL, "range() cannot give more than %d rows",
                            BLOCK_ROWS * (MR_VALUE_ITEMS_MAX / 16));
#define NUMBER(x) mr_integer(analyzer, &mr_type_bigint, x, where)
    mr_expr *last = NUMBER(count > 0 ? (int64_t)count - 1 : 0);
    mr_expr *starts = count > 0 ? MR_BIND(binder, "sequence", where, NUMBER(0), last, NUMBER(BLOCK_ROWS))
                                : mr_null(analyzer, mr_type_array(binder->arena, &mr_type_bigint), where);
    if (!add_generator(analyzer, MR_BIND(binder, "explode", where, starts), false, out))
        return false;
    mr_expr *start = mr_column_of(analyzer, out->node, 0, where);
    mr_expr *end = MR_BIND(binder, "least", where, MR_BIND(binder, "+", where, start, NUMBER(BLOCK_ROWS - 1)), last);
    if (!add_generator(analyzer, MR_BIND(binder, "explode", where, MR_BIND(binder, "sequence", where, start, end)),
                       false, out))
        return false;
    mr_expr *distance = MR_BIND(binder, "*", where, mr_column_of(analyzer, out->node, 1, where), NUMBER(bounds[2]));
    mr_select_item id = { "id", MR_BIND(binder, "+", where, NUMBER(bounds[0]), distance) };
#undef NUMBER
    *out = mr_relation_of(analyzer, mr_add_project(analyzer, out->node, (mr_select_items){ &id, 1 }, where), NULL);
    return out->node != NULL;
}

static bool analyze_identifier(const mr_scope *scope, mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_ast_names parts;
    if (!mr_analyze_identifier(scope, ast->expr, &parts))
        return false;
    mr_buf name = { .arena = context.analyzer->scratch };
    for (uint32_t i = 0; i < parts.count; i++)
        mr_buf_printf(&name, "%s%s", i ? "." : "", parts.items[i].text);
    mr_ast_relation table = { MR_AST_TABLE, ast->where, { mr_buf_string(&name), ast->where } };
    return analyze_table(context, &table, out);
}

/* The built-in functions that take a table. Each makes the node of its operator, or gives NULL on error. */
static const struct {
    const char *name;
    mr_node *(*call)(mr_context context, const mr_ast_expr *call);
} table_functions[] = {
    { "changes", mr_call_changes },
    { "recent", mr_call_recent },
};

static bool analyze_function(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, (mr_relation){ 0 }, "FROM");
    const mr_definition *defined = mr_definition_find(context, ast->expr->name, true);
    bool is_processor = defined && defined->routine && defined->routine->kind == MR_ROUTINE_PROCESSOR;
    if (defined && !mr_is_generator(&scope, ast->expr)) {
        mr_node *node = is_processor ? mr_call_processor(context, defined, ast->expr)
                                     : mr_call_table_function(&scope, defined, ast->expr);
        *out = mr_relation_of(context.analyzer, node, defined->name);
        return out->node != NULL;
    }
    if (!defined && mr_is_identifier_clause(ast->expr))
        return analyze_identifier(&scope, context, ast, out);
    for (size_t i = 0; !defined && i < MR_COUNT(table_functions); i++) {
        if (strcasecmp(ast->expr->name, table_functions[i].name) == 0) {
            *out =
                mr_relation_of(context.analyzer, table_functions[i].call(context, ast->expr), table_functions[i].name);
            return out->node != NULL;
        }
    }
    *out = (mr_relation){ .node = mr_add_one_row(context.analyzer, ast->where) };
    if (!out->node)
        return false;
    return !defined && strcasecmp(ast->expr->name, "range") == 0 ? analyze_range(&scope, ast->expr, out)
                                                                 : mr_generate(context, ast, false, out);
}

static bool analyze_source(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    switch (ast->kind) {
    case MR_AST_TABLE:
        return analyze_table(context, ast, out);
    case MR_AST_DERIVED:
        *out = mr_relation_of(context.analyzer, mr_analyze_query(context, ast->query, NULL), NULL);
        return out->node != NULL;
    case MR_AST_NESTED:
        return mr_analyze_relation(context, ast->left, out);
    case MR_AST_FUNCTION:
        return analyze_function(context, ast, out);
    case MR_AST_MATCH:
        return mr_analyze_match(context, ast, out);
    case MR_AST_JOIN:
        return mr_analyze_join(context, ast, out);
    case MR_AST_PIVOT:
        return mr_analyze_pivot(context, ast, out);
    case MR_AST_UNPIVOT:
        return mr_analyze_unpivot(context, ast, out);
    case MR_AST_ROWS:
    case MR_AST_EXTEND:
    case MR_AST_ASSIGN:
    case MR_AST_DROP:
        return mr_analyze_step(context, ast, out);
    case MR_AST_LATERAL_VIEW:
        return mr_analyze_relation(context, ast->left, out) &&
               mr_generate(context, ast->right, ast->join == MR_JOIN_LEFT, out);
    }
    MR_UNREACHABLE();
}

/* The alias may come before or after WATERMARK, whose expression uses the names that are in force by then. */
bool mr_analyze_relation(mr_context context, const mr_ast_relation *ast, mr_relation *out)
{
    mr_analyzer *analyzer = context.analyzer;
    if (!mr_analyzer_descend(analyzer, MR_QUERY_NESTING_COST / 2, ast->where))
        return false;
    bool analyzed = analyze_source(context, ast, out);
    analyzer->depth -= MR_QUERY_NESTING_COST / 2;
    if (!analyzed)
        return false;
    if (ast->event_time && ast->alias.where.start < ast->event_time->where.start)
        return rename_columns(analyzer, ast, out, 0) && mr_analyze_watermark(context, ast, out);
    return (!ast->event_time || mr_analyze_watermark(context, ast, out)) && rename_columns(analyzer, ast, out, 0);
}
