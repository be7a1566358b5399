/* Functions written in other languages: declaring them, calling them, and FROM f(TABLE(t) PARTITION BY k). */

#include "expr/eval.h"
#include "expr/text/utf8.h"
#include "sql/analyzer/analyzer.h"

bool mr_routine_check_type(const mr_routine *routine, const mr_type *type, mr_span where, mr_error *err)
{
    if (!mr_type_holds(type, MR_VARIANT) && !mr_type_holds(type, MR_CALENDAR) && !mr_type_holds(type, MR_TIME))
        return true;
    mr_error_raise(err, MR_FAULT_USAGE, where, "UNSUPPORTED_FEATURE",
                   "\"%s\" cannot take or give a TIME, a VARIANT, or an interval of both months and days",
                   routine->declared.name);
    return mr_error_hint(err, "Pass it as a STRING, with to_json or CAST.");
}

static bool read_language(mr_analyzer *analyzer, const mr_ast_code *code, mr_routine *routine)
{
    mr_bytes name = mr_bytes_of(code->language.text ? code->language.text : "JAVA");
    if (!mr_bytes_among(name, "C|PYTHON|JAVA|SCALA")) {
        mr_analyzer_fail(analyzer, code->language.where, "UNSUPPORTED_FEATURE", "there is no language \"%s\"",
                         name.data);
        return mr_analyzer_hint(analyzer, "The languages are SQL, PYTHON, C, JAVA and SCALA.");
    }
    routine->language = mr_bytes_among(name, "C")        ? MR_LANGUAGE_C
                        : mr_bytes_among(name, "PYTHON") ? MR_LANGUAGE_PYTHON
                                                         : MR_LANGUAGE_JAVA;
    bool is_java = routine->language == MR_LANGUAGE_JAVA;
    mr_ast_name handler = is_java && !code->handler.text ? code->body : code->handler;
    routine->handler = handler.text;
    routine->handler_at = handler.text ? handler.where : code->body.where;
    routine->source = is_java ? code->jar : code->body.text;
    static const char *const forms[] = {
        [MR_LANGUAGE_C] = "HANDLER 'library.so:symbol'",
        [MR_LANGUAGE_PYTHON] = "HANDLER 'module.name', or AS $$ code $$",
        [MR_LANGUAGE_JAVA] = "AS 'class' USING JAR 'file.jar'",
    };
    bool is_whole = is_java                              ? routine->handler && routine->source
                    : routine->language == MR_LANGUAGE_C ? routine->handler && !routine->source && !code->jar
                                                         : (routine->handler || routine->source) && !code->jar;
    return is_whole || mr_analyzer_fail(analyzer, routine->declared.where, NULL, "function \"%s\" needs %s",
                                        routine->declared.name, forms[routine->language]);
}

static bool read_signature(mr_analyzer *analyzer, const mr_ast_statement *statement, mr_routine *routine)
{
    mr_arena *arena = analyzer->binder.arena;
    uint32_t table_count = 0;
    for (uint32_t i = 0; i < statement->parameters.count; i++)
        table_count += !statement->parameters.items[i].type;
    if (table_count && (table_count < statement->parameters.count || table_count > 2 || !statement->columns.count))
        return mr_analyzer_fail(analyzer, statement->name.where, NULL,
                                "a processor takes one TABLE, or two with its initial state, and RETURNS TABLE (…)");
    routine->kind = table_count                ? MR_ROUTINE_PROCESSOR
                    : statement->columns.count ? MR_ROUTINE_TABLE
                                               : MR_ROUTINE_SCALAR;
    if (statement->code->has_no_signature && routine->language == MR_LANGUAGE_JAVA)
        return true;
    routine->takes = table_count ? NULL : mr_ast_columns_type(arena, statement->parameters);
    routine->gives = statement->columns.count ? mr_ast_columns_type(arena, statement->columns) : statement->returns;
    return routine->gives ||
           mr_analyzer_fail(analyzer, statement->name.where, NULL,
                            "function \"%s\" needs RETURNS and a type, or RETURNS TABLE (…)", statement->name.text);
}

/* A function in another process is a generator even if it is scalar, since only an operator may wait. */
static void describe_function(mr_arena *arena, const mr_ast_code *code, mr_routine *routine)
{
    static const mr_param anything[] = { MR_P_ANY, MR_P_END };
    mr_function *function = &routine->function;
    bool is_table = routine->kind == MR_ROUTINE_TABLE, generates = is_table || routine->language != MR_LANGUAGE_C;
    const mr_type *row = is_table ? routine->gives : mr_type_struct(arena, &(mr_field){ "result", routine->gives }, 1);
    function->name = routine->declared.name;
    function->kind = routine->kind == MR_ROUTINE_AGGREGATE ? MR_FN_AGGREGATE
                     : generates                           ? MR_FN_GENERATOR
                                                           : MR_FN_SCALAR;
    function->flags = MR_FN_USERS | MR_FN_TAKES_NULLS | MR_FN_VARIADIC | (code->is_volatile ? MR_FN_VOLATILE : 0);
    function->params = anything;
    function->optional = 1;
    function->result = generates ? mr_type_array(arena, row) : routine->gives;
    function->data = routine;
}

const mr_routine *mr_define_routine(mr_analyzer *analyzer, const mr_ast_statement *statement)
{
    mr_routine *routine = MR_ARENA_NEW(analyzer->binder.arena, mr_routine);
    routine->declared = (mr_table){ .name = statement->name.text,
                                    .where = statement->name.where,
                                    .options = statement->options,
                                    .option_count = statement->option_count,
                                    .session = analyzer->binder.session };
    const mr_catalog *catalog = analyzer->catalog;
    if (!read_language(analyzer, statement->code, routine) || !read_signature(analyzer, statement, routine) ||
        !mr_resolve_routine_paths(analyzer, routine))
        return NULL;
    if (!catalog->load) {
        mr_analyzer_fail(analyzer, statement->name.where, "UNSUPPORTED_FEATURE",
                         "functions here must be written in SQL");
        return NULL;
    }
    if (!catalog->load(catalog, analyzer->plan, routine, analyzer->binder.error))
        return NULL;
    describe_function(analyzer->binder.arena, statement->code, routine);
    return routine;
}

static bool bind_java_arguments(const mr_scope *scope, const mr_routine *routine, const mr_ast_expr *call,
                                mr_exprs *args)
{
    mr_binder *binder = scope->block->binder;
    if (!mr_analyze_arguments(scope, call, args))
        return false;
    if (args->count != routine->takes->field_count)
        return mr_bind_fail(binder, call->where, "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                            "function \"%s\" has %" PRIu32 " parameters, but was given %" PRIu32 " arguments",
                            routine->declared.name, routine->takes->field_count, args->count);
    for (uint32_t i = 0; i < args->count; i++)
        args->items[i] = mr_bind_cast(binder, args->items[i], routine->takes->fields[i].type, MR_CAST_IMPLICIT,
                                      args->items[i]->where);
    return true;
}

mr_expr *mr_bind_routine(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *call)
{
    mr_binder *binder = scope->block->binder;
    const mr_routine *routine = function->routine;
    mr_exprs args = { 0 };
    if (!(function->function->code->has_no_signature ? bind_java_arguments(scope, routine, call, &args)
                                                     : mr_function_arguments(scope, function, call, &args)))
        return NULL;
    for (uint32_t i = 0; i < args.count; i++)
        if (!args.items[i] || !mr_routine_check_type(routine, args.items[i]->type, args.items[i]->where, binder->error))
            return NULL;
    return mr_bind_function(binder, &routine->function, args.items, args.count, call->where);
}

mr_expr *mr_call_scalar_routine(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *ast)
{
    mr_block *block = scope->block;
    mr_expr *call = mr_bind_routine(scope, function, ast);
    if (!call || function->routine->language == MR_LANGUAGE_C)
        return call;
    if (!mr_expr_is_closed(call)) {
        mr_bind_fail(block->binder, ast->where, "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_PYTHON_UDF",
                     "function \"%s\" runs in another process, so it cannot take the variable of a lambda",
                     function->name);
        return NULL;
    }
    mr_pending pending = { .kind = MR_PENDING_HOSTED, .holds = mr_pending_kinds(block, call), .expr = call };
    return mr_placeholder(block, pending, function->name, function->routine->gives, ast->where);
}

/* The columns that the code has asked for by name, and then the keys. */
static mr_node *pick_columns(mr_analyzer *analyzer, const mr_routine *routine, mr_node *node, mr_exprs keys,
                             mr_span where)
{
    mr_select_items items = { 0 };
    for (uint32_t i = 0; i < routine->takes->field_count; i++) {
        const mr_field *wanted = &routine->takes->fields[i];
        int index = mr_type_field_index(node->schema, wanted->name);
        if (index < 0) {
            mr_analyzer_fail(analyzer, where, "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
                             "function \"%s\" takes a column \"%s\", which this table lacks", routine->declared.name,
                             wanted->name);
            return NULL;
        }
        mr_expr *column = mr_column_of(analyzer, node, (uint32_t)index, where);
        mr_select_items_add(analyzer, &items, wanted->name,
                            mr_bind_cast(&analyzer->binder, column, wanted->type, MR_CAST_STORE, where));
        if (!items.items[i].expr)
            return NULL;
    }
    for (uint32_t i = 0; i < keys.count; i++) {
        const char *name = mr_expr_own_name(keys.items[i]);
        mr_select_items_add(analyzer, &items, name ? name : "key", keys.items[i]);
        keys.items[i] = mr_bind_column(&analyzer->binder, items.count - 1, items.items[items.count - 1].name,
                                       keys.items[i]->type, where);
    }
    return mr_add_project(analyzer, node, items, where);
}

/* `first_keys` is NULL for the rows, and is their keys for the initial state. */
static mr_node *analyze_table_argument(mr_context context, const mr_routine *routine, const mr_ast_expr *ast,
                                       const mr_exprs *first_keys, mr_exprs *keys)
{
    mr_analyzer *analyzer = context.analyzer;
    if (ast->kind != MR_AST_TABLE_ARGUMENT || !ast->args.count ||
        (first_keys && first_keys->count != ast->args.count)) {
        mr_analyzer_fail(analyzer, ast->where, NULL, "processor \"%s\" takes TABLE(name) PARTITION BY %s",
                         routine->declared.name, first_keys ? "as many keys as its rows have" : "key");
        return NULL;
    }
    mr_relation relation = mr_relation_of(analyzer, mr_analyze_query(context, ast->query, NULL), NULL);
    if (!relation.node || !mr_routine_check_type(routine, relation.node->schema, ast->where, analyzer->binder.error))
        return NULL;
    mr_block block;
    mr_scope scope = mr_block_begin(&block, context, relation, "PARTITION BY");
    for (uint32_t i = 0; i < ast->args.count; i++) {
        mr_expr *key = mr_analyze_expr(&scope, ast->args.items[i]);
        if (key && first_keys)
            key = mr_bind_cast(block.binder, key, first_keys->items[i]->type, MR_CAST_STORE, key->where);
        if (!key || !mr_need_orderable(analyzer, key))
            return NULL;
        if (block.pending_count) {
            mr_analyzer_fail(analyzer, key->where, "UNSUPPORTED_FEATURE", "compute this key as a column of the table");
            return NULL;
        }
        mr_exprs_add(analyzer, keys, key);
    }
    return routine->takes && !first_keys ? pick_columns(analyzer, routine, relation.node, *keys, ast->where)
                                         : relation.node;
}

mr_node *mr_call_processor(mr_context context, const mr_definition *function, const mr_ast_expr *call)
{
    mr_analyzer *analyzer = context.analyzer;
    const mr_routine *routine = function->routine;
    uint32_t count = function->function->parameters.count;
    if (call->args.count != count) {
        mr_analyzer_fail(analyzer, call->where, "WRONG_NUM_ARGS.WITHOUT_SUGGESTION", "processor \"%s\" takes %s",
                         function->name, count == 1 ? "one table" : "two tables");
        return NULL;
    }
    mr_node *inputs[2];
    mr_exprs keys[2] = { 0 };
    for (uint32_t i = 0; i < count; i++)
        if (!(inputs[i] = analyze_table_argument(context, routine, call->args.items[i], i ? keys : NULL, &keys[i])))
            return NULL;
    mr_node *node = mr_add_node(analyzer, MR_NODE_PROCESS, inputs, count, routine->gives, call->where);
    if (node)
        node->process = (__typeof__(node->process)){ routine, { keys[0].items, keys[1].items }, keys[0].count };
    return node;
}
