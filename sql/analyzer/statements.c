/* CREATE TABLE, VIEW and FUNCTION; the system tables; and the console that a bare query prints to. */
#include <strings.h>

#include "base/text.h"
#include "sql/analyzer/analyzer.h"

mr_definition *mr_define(mr_context context, const char *name)
{
    mr_definition *definition = MR_ARENA_NEW(context.analyzer->scratch, mr_definition);
    *definition = (mr_definition){
        .earlier = context.definitions,
        .name = name,
        .session = context.analyzer->binder.session,
        .uses = MR_ARENA_NEW(context.analyzer->scratch, struct mr_definition_uses),
    };
    return definition;
}

static mr_definition *define_table(mr_context context, mr_ast_name name, const char *connector)
{
    mr_definition *definition = mr_define(context, name.text);
    definition->table = MR_ARENA_NEW(context.analyzer->binder.arena, mr_table);
    *definition->table =
        (mr_table){ .name = name.text, .connector = connector, .where = name.where, .session = definition->session };
    return definition;
}

void mr_table_use(mr_analyzer *analyzer, const mr_definition *table)
{
    if (!table->uses->any)
        table->table->session = analyzer->binder.session;
    table->uses->any = true;
}

static void define_system_table(mr_context *context, const char *name, mr_table_kind kind, const mr_field *fields,
                                uint32_t count)
{
    mr_arena *arena = context->analyzer->binder.arena;
    mr_definition *definition = define_table(*context, (mr_ast_name){ name }, "system");
    mr_table *table = definition->table;
    table->kind = kind;
    table->declared = mr_type_struct(arena, fields, count);
    table->not_null = MR_ARENA_ARRAY(arena, bool, count);
    mr_input *input = MR_ARENA_NEW(arena, mr_input);
    *input = (mr_input){ .table = table, .schema = table->declared, .visible_count = count, .streaming = true };
    definition->uses->inputs[0] = definition->uses->inputs[1] = input;
    context->definitions = definition;
}

void mr_define_system_tables(mr_context *context)
{
    static const mr_field late[] = {
        { "query", &mr_type_string },         { "source", &mr_type_string },       { "position", &mr_type_string },
        { "event_time", &mr_type_timestamp }, { "watermark", &mr_type_timestamp }, { "row", &mr_type_string },
    };
    static const mr_field rejected[] = {
        { "source", &mr_type_string },
        { "position", &mr_type_string },
        { "error", &mr_type_string },
        { "raw", &mr_type_string },
    };
    define_system_table(context, "system.late", MR_TABLE_LATE, late, MR_COUNT(late));
    define_system_table(context, "system.rejected", MR_TABLE_REJECTED, rejected, MR_COUNT(rejected));
}

static bool declare(mr_analyzer *analyzer, mr_table *table)
{
    mr_plan *plan = analyzer->plan;
    MR_ARENA_PUSH(&plan->arena, plan->tables, plan->table_count, table);
    return mr_resolve_table_paths(analyzer, table) && analyzer->catalog->declare(plan, table, analyzer->binder.error);
}

static bool check_distinct_names(mr_analyzer *analyzer, mr_ast_columns columns, const char *code, const char *what)
{
    for (uint32_t i = 0; i < columns.count; i++) {
        mr_ast_name name = columns.items[i].name;
        if (!mr_analyzer_spend(analyzer, i / 64, name.where))
            return false;
        for (uint32_t k = 0; k < i; k++)
            if (strcasecmp(name.text, columns.items[k].name.text) == 0)
                return mr_analyzer_fail(analyzer, name.where, code, "%s \"%s\" is declared twice", what, name.text);
    }
    return true;
}

int mr_declared_column(mr_analyzer *analyzer, const mr_table *table, mr_ast_name name)
{
    int index = table->declared ? mr_type_field_index(table->declared, name.text) : -1;
    if (index >= 0)
        return index;
    mr_nearest nearest = { .wanted = name.text };
    for (uint32_t i = 0; table->declared && i < table->declared->field_count; i++)
        mr_nearest_offer(&nearest, table->declared->fields[i].name);
    mr_analyzer_fail(analyzer, name.where, "UNRESOLVED_COLUMN.WITH_SUGGESTION", "table \"%s\" has no column \"%s\"",
                     table->name, name.text);
    if (nearest.best)
        mr_analyzer_hint(analyzer, "Did you mean \"%s\"?", nearest.best);
    return -1;
}

static bool set_columns(mr_analyzer *analyzer, const mr_ast_statement *statement, mr_table *table)
{
    mr_arena *arena = analyzer->binder.arena;
    mr_ast_columns columns = statement->columns;
    bool *not_null = MR_ARENA_ARRAY(arena, bool, columns.count);
    for (uint32_t i = 0; i < columns.count; i++)
        not_null[i] = columns.items[i].not_null;
    table->not_null = not_null;
    table->declared = columns.count ? mr_ast_columns_type(arena, columns) : NULL;
    for (uint32_t i = 0; i < statement->primary_key.count; i++) {
        mr_ast_name name = statement->primary_key.items[i];
        int index = mr_declared_column(analyzer, table, name);
        if (index < 0)
            return false;
        if (!mr_type_is_orderable(columns.items[index].type))
            return mr_analyzer_fail(analyzer, name.where, NULL, "a column of type %s cannot be a primary key",
                                    mr_type_sql(arena, columns.items[index].type));
        MR_ARENA_PUSH(arena, table->primary_key, table->primary_key_count, (uint32_t)index);
    }
    return check_distinct_names(analyzer, columns, "COLUMN_ALREADY_EXISTS", "column");
}

static const mr_definition *create_table(mr_context context, const mr_ast_statement *statement)
{
    mr_analyzer *analyzer = context.analyzer;
    char *connector = mr_lower_case(mr_arena_string(analyzer->binder.arena, mr_bytes_of(statement->connector.text)));
    mr_definition *definition = define_table(context, statement->name, connector);
    mr_table *table = definition->table;
    table->connector_at = statement->connector.where;
    table->options = statement->options;
    table->option_count = statement->option_count;
    if (!set_columns(analyzer, statement, table) || !declare(analyzer, table))
        return NULL;
    return !statement->query || mr_analyze_insert(context, definition, statement) ? definition : NULL;
}

static const mr_definition *create_view(mr_context context, const mr_ast_statement *statement)
{
    mr_definition *definition = mr_define(context, statement->name.text);
    mr_ast_view view = { statement->name, statement->column_names, statement->query };
    definition->view = mr_arena_copy(context.analyzer->scratch, &view, sizeof view);
    uint32_t node_count = context.analyzer->node_count;
    bool valid = mr_expand_view(context.analyzer, definition) != NULL;
    context.analyzer->node_count = node_count; /* The nodes were built only to check the definition. */
    return valid ? definition : NULL;
}

static const mr_definition *create_function(mr_context context, const mr_ast_statement *statement)
{
    mr_definition *definition = mr_define(context, statement->name.text);
    definition->function = statement;
    bool valid = check_distinct_names(context.analyzer, statement->parameters, "DUPLICATE_ROUTINE_PARAMETER_NAMES",
                                      "parameter") &&
                 (statement->code ? (definition->routine = mr_define_routine(context.analyzer, statement)) != NULL
                                  : mr_check_function(context.analyzer, definition));
    return valid ? definition : NULL;
}

static bool create(mr_context *context, const mr_ast_statement *statement)
{
    mr_analyzer *analyzer = context->analyzer;
    bool function = statement->kind == MR_AST_CREATE_FUNCTION;
    const mr_definition *existing = mr_definition_find(*context, statement->name.text, function);
    if (existing && statement->if_not_exists)
        return true;
    /* A checkpoint knows a table by its name, so two that are both in use cannot share one. */
    bool replaceable =
        existing && !(existing->table && (existing->uses->any || existing->table->kind != MR_TABLE_USER));
    if (existing && !(statement->replace && replaceable)) {
        mr_analyzer_fail(analyzer, statement->name.where,
                         function ? "ROUTINE_ALREADY_EXISTS" : "TABLE_OR_VIEW_ALREADY_EXISTS",
                         "there is already a %s \"%s\"",
                         function          ? "function"
                         : existing->table ? "table"
                                           : "view",
                         existing->name);
        return mr_analyzer_hint(analyzer, "Choose another name%s.", replaceable ? ", or write CREATE OR REPLACE" : "");
    }
    const mr_definition *created = function                                ? create_function(*context, statement)
                                   : statement->kind == MR_AST_CREATE_VIEW ? create_view(*context, statement)
                                                                           : create_table(*context, statement);
    if (created)
        context->definitions = created;
    return created && mr_analyzer_spend(analyzer, 1, statement->name.where);
}

static bool print(mr_context context, const mr_ast_statement *statement)
{
    mr_analyzer *analyzer = context.analyzer;
    if (!analyzer->console) {
        analyzer->console = define_table(context, (mr_ast_name){ "console", statement->where }, "console");
        if (!declare(analyzer, analyzer->console->table))
            return false;
    }
    return mr_analyze_insert(context, analyzer->console, statement);
}

static bool insert(mr_context context, const mr_ast_statement *statement)
{
    const mr_definition *target = mr_find_table(context, statement->name);
    if (!target)
        return false;
    if (!target->table || target->table->kind != MR_TABLE_USER)
        return mr_analyzer_fail(context.analyzer, statement->name.where, "EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE",
                                "cannot insert into \"%s\", which is a %s", target->name,
                                target->table ? "system table" : "view");
    return mr_analyze_insert(context, target, statement);
}

bool mr_analyze_statement(mr_context *context, const mr_ast_statement *statement)
{
    if (statement->kind == MR_AST_INSERT)
        return insert(*context, statement);
    return statement->kind == MR_AST_PRINT ? print(*context, statement) : create(context, statement);
}
