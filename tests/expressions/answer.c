/* The expression is compiled as `SELECT e FROM operands`, and the plan's projections are evaluated on one row. */
#include "tests/expressions/answer.h"

#include "sql/parser/ast.h"

#define SELECT "SELECT "

enum { OPERANDS_MAX = 64 };

typedef struct {
    mr_arena *arena;
    answer_options options;
    mr_span literals[OPERANDS_MAX]; /* Of the expression's text, in order. */
    bool moved[OPERANDS_MAX];
    mr_field columns[OPERANDS_MAX + 1]; /* One for each literal, and a last one so that the table is never empty. */
    mr_value row[OPERANDS_MAX + 1];
    uint32_t count;
} operand_table;

static const operand_table *current_table; /* The catalog's hooks take no context. */

static bool declare_table(mr_plan *plan, mr_table *table, mr_error *err)
{
    return true;
}

static bool read_table(mr_plan *plan, mr_input *input, mr_error *err)
{
    input->visible_count = current_table->count + 1;
    input->schema = mr_type_struct(&plan->arena, current_table->columns, input->visible_count);
    return true;
}

static bool write_table(mr_plan *plan, mr_output *output, mr_error *err)
{
    return true;
}

static void free_plan(void *plan)
{
    mr_plan_free(plan);
}

/* The node under the sink, which lives as long as the arena; or NULL. */
static const mr_node *compile(const operand_table *table, const char *sql, mr_error *err)
{
    static const mr_catalog catalog = { declare_table, read_table, write_table };
    const char *const settings[] = {
        table->options.legacy ? "spark.sql.ansi.enabled=false" : "spark.sql.ansi.enabled=true",
        mr_arena_format(table->arena, "spark.sql.session.timeZone=%s",
                        table->options.zone ? table->options.zone : "UTC"),
    };
    current_table = table;
    const char *text =
        mr_arena_format(table->arena, "CREATE TABLE operands USING memory; SELECT %s\nFROM operands", sql);
    mr_sql_request request = { mr_bytes_of(text), .settings = settings, .setting_count = MR_COUNT(settings),
                               .scripted = true, .catalog = &catalog };
    mr_plan *plan = mr_sql_compile(&request, err);
    current_table = NULL;
    if (!plan)
        return NULL;
    mr_arena_defer(table->arena, free_plan, plan);
    const mr_node *node = plan->queries[0]->root->inputs[0];
    return node->schema->field_count ? node : NULL;
}

static bool evaluate(const operand_table *table, const mr_node *node, const mr_value **row, mr_error *err)
{
    *row = table->row;
    if (node->kind == MR_NODE_SCAN)
        return true;
    if (node->kind != MR_NODE_PROJECT)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "this is no scalar expression");
    if (!evaluate(table, node->inputs[0], row, err))
        return false;
    mr_eval eval = { .arena = table->arena, .error = err };
    mr_eval_begin(&eval, *row);
    mr_value *results = mr_values_alloc(table->arena, node->schema->field_count);
    for (uint32_t i = 0; i < node->schema->field_count; i++) {
        results[i] = MR_NULL;
        if (node->live[i] && !mr_expr_eval(node->project.exprs[i], &eval, &results[i]))
            return false;
    }
    *row = results;
    return true;
}

static bool is_plain_integer(const mr_ast_expr *expr)
{
    return expr->kind == MR_AST_NUMBER && !memchr(expr->text.data, '.', expr->text.size) && expr->text.size < 19;
}

/* Being a literal gives an integer fewer digits beside a decimal, and gives a struct's field another name. */
static bool means_more_as_literal(const mr_ast_expr *parent, uint32_t index)
{
    static const char *const arithmetic = " + - * / % mod pmod try_add try_subtract try_multiply try_divide try_mod ";
    if (parent->kind != MR_AST_CALL || parent->args.count != 2 || !strstr(arithmetic, parent->name))
        return parent->kind == MR_AST_STRUCT;
    return is_plain_integer(parent->args.items[index]) && !is_plain_integer(parent->args.items[1 - index]);
}

static void find_literals(operand_table *table, const mr_ast_expr *expr, uint32_t *visits_left)
{
    uint32_t start = expr->where.start - (uint32_t)strlen(SELECT), end = expr->where.end - (uint32_t)strlen(SELECT);
    bool is_next = !table->count || start >= table->literals[table->count - 1].end;
    if (expr->kind <= MR_AST_INTERVAL && is_next && start < end && table->count < OPERANDS_MAX)
        table->literals[table->count++] = (mr_span){ start, end };
    for (uint32_t i = 0; i < expr->args.count && *visits_left; i++) {
        --*visits_left;
        if (!means_more_as_literal(expr, i))
            find_literals(table, expr->args.items[i], visits_left);
    }
}

static const char *with_columns(const operand_table *table, const char *sql)
{
    mr_buf text = { .arena = table->arena };
    uint32_t at = 0;
    for (uint32_t i = 0; i < table->count; i++)
        if (table->moved[i]) {
            mr_buf_printf(&text, "%.*s %s ", (int)(table->literals[i].start - at), sql + at, table->columns[i].name);
            at = table->literals[i].end;
        }
    mr_buf_text(&text, sql + at);
    return mr_buf_string(&text);
}

static void add_columns(operand_table *table, const char *sql)
{
    mr_sql_request request = { mr_bytes_of(mr_arena_format(table->arena, SELECT "%s", sql)), .scripted = true };
    mr_ast_statements statements;
    mr_error err;
    uint32_t visits_left = 100 * OPERANDS_MAX;
    const mr_ast_query *query =
        mr_sql_parse(&request, table->arena, table->arena, &statements, &err) ? statements.items[0].query : NULL;
    while (query && query->kind == MR_AST_PARENTHESES)
        query = query->operands[0];
    if (query && query->select)
        find_literals(table, query->select->items.items[0], &visits_left);
    for (uint32_t i = 0; i <= table->count; i++)
        table->columns[i] = (mr_field){ mr_arena_format(table->arena, "operand%" PRIu32, i), &mr_type_int };
}

/* Moves each literal in turn, unless that makes the expression fail to compile or changes its type. */
static const mr_node *move_literals(operand_table *table, const char *sql, const mr_node *node, uint32_t *moved_count)
{
    add_columns(table, sql);
    for (uint32_t i = 0; i < table->count; i++) {
        mr_bytes literal = { sql + table->literals[i].start, table->literals[i].end - table->literals[i].start };
        mr_error err;
        const mr_value *value;
        const mr_node *alone = compile(table, mr_arena_string(table->arena, literal), &err);
        if (!alone || !evaluate(table, alone, &value, &err))
            continue;
        table->columns[i].type = alone->schema->fields[0].type;
        table->row[i] = value[0];
        table->moved[i] = true;
        const mr_node *changed = compile(table, with_columns(table, sql), &err);
        table->moved[i] = changed && mr_type_equal(changed->schema->fields[0].type, node->schema->fields[0].type);
        node = table->moved[i] ? changed : node;
        *moved_count += table->moved[i];
    }
    return node;
}

static bool cast_to_string(mr_arena *arena, const mr_node *node, const mr_value *row, mr_value *out, mr_error *err)
{
    mr_binder binder = { arena, err, node->query->session };
    mr_expr *result = mr_bind_column(&binder, 0, "result", node->schema->fields[0].type, MR_NO_SPAN);
    mr_expr *cast = mr_bind_cast(&binder, result, &mr_type_string, MR_CAST_EXPLICIT, MR_NO_SPAN);
    mr_eval eval = { .arena = arena, .error = err };
    mr_eval_begin(&eval, row);
    return cast && mr_expr_eval(cast, &eval, out);
}

answer answer_expression(mr_arena *arena, const char *sql, answer_options options)
{
    operand_table table = { arena, options, .columns = { { "operand0", &mr_type_int } } };
    answer given = { .text = MR_NULL };
    mr_error err = { 0 };
    const mr_value *row;
    const mr_node *node = compile(&table, sql, &err);
    if (node && options.at_run_time)
        node = move_literals(&table, sql, node, &given.columns);
    if (node && evaluate(&table, node, &row, &err) && cast_to_string(arena, node, row, &given.text, &err)) {
        given.type = mr_type_name(arena, node->schema->fields[0].type);
    } else {
        given.error = err.code ? err.code : "UNCLASSIFIED";
        given.message = mr_arena_string(arena, mr_bytes_of(err.what));
    }
    return given;
}

bool answer_matches(const answer *given, const mr_json *expected)
{
    const mr_json *error = mr_json_member(expected, "error"), *value = mr_json_member(expected, "value");
    if (error || given->error)
        return error && given->error &&
               (strcmp(error->text.data, given->error) == 0 || strcmp(error->text.data, "UNCLASSIFIED") == 0 ||
                strstr(error->text.data, "_LEGACY_ERROR_TEMP_"));
    return strcmp(mr_json_member(expected, "type")->text.data, given->type) == 0 &&
           (value->kind == MR_JSON_NULL ? given->text.null
                                        : !given->text.null && mr_bytes_equal(value->text, given->text.bytes));
}

void answer_write_json(mr_buf *out, const answer *given)
{
    mr_buf_text(out, given->error ? "{\"error\": " : "{\"type\": ");
    mr_json_write_string(out, mr_bytes_of(given->error ? given->error : given->type));
    mr_buf_text(out, given->error ? ", \"message\": " : ", \"value\": ");
    if (given->error || !given->text.null)
        mr_json_write_string(out, given->error ? mr_bytes_of(given->message) : given->text.bytes);
    else
        mr_buf_text(out, "null");
    mr_buf_byte(out, '}');
}
