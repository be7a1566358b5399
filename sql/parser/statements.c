/* Statements. */
#include "sql/parser/parser.h"

static bool at_statement_end(mr_parser *parser)
{
    return mr_peek(parser, 0)->kind == MR_TOKEN_END || mr_sees(parser, ";");
}

static void parse_primary_key(mr_parser *parser, mr_ast_statement *table, const mr_ast_column *column)
{
    mr_span start = mr_peek(parser, 0)->where;
    mr_expect(parser, "PRIMARY KEY");
    if (table->primary_key.count > 0)
        mr_error_hint(mr_parser_fail(parser, mr_span_since(parser, start), "MULTIPLE_PRIMARY_KEYS",
                                     "a table cannot have two primary keys"),
                      "For a key of several columns, write PRIMARY KEY (a, b) after them.");
    if (column)
        MR_ARENA_PUSH(parser->scratch, table->primary_key.items, table->primary_key.count, column->name);
    else
        table->primary_key = mr_parser_names(parser);
    mr_accept(parser, "NOT ENFORCED");
}

static void parse_table_element(mr_parser *parser, mr_ast_statement *table)
{
    if (mr_token_is(mr_peek(parser, 2), "PRIMARY") && mr_accept(parser, "CONSTRAINT"))
        mr_parser_name(parser, "a name for the constraint");
    if (mr_sees(parser, "PRIMARY KEY")) {
        parse_primary_key(parser, table, NULL);
        return;
    }
    mr_parser_column(parser, &table->columns);
    mr_ast_column *column = &table->columns.items[table->columns.count - 1];
    if (mr_sees(parser, "PRIMARY KEY"))
        parse_primary_key(parser, table, column);
    column->not_null |= mr_accept(parser, "NOT NULL");
    mr_parser_skip_comment(parser);
    mr_parser_refuse(parser, "DEFAULT", "Use coalesce() in the query.");
}

/* The same as the option partitionBy. */
static void parse_partitioning(mr_parser *parser, mr_ast_statement *table, mr_span start)
{
    mr_buf names = { .arena = parser->kept };
    mr_expect(parser, "(");
    do
        mr_buf_printf(&names, "%s%s", names.size ? "," : "", mr_parser_name(parser, "a column").text);
    while (mr_accept(parser, ","));
    mr_expect(parser, ")");
    mr_parser_add_option(parser, table, (mr_ast_name){ "partitionBy", start },
                         (mr_token){ .text = mr_bytes_of(mr_buf_string(&names)), .where = start });
}

static bool parse_table_clause(mr_parser *parser, mr_ast_statement *table)
{
    mr_span start = mr_peek(parser, 0)->where;
    mr_parser_skip_comment(parser);
    mr_parser_refuse(parser, "TBLPROPERTIES", "Put a connector's settings in OPTIONS.");
    if (mr_accept(parser, "PARTITIONED BY")) {
        parse_partitioning(parser, table, start);
    } else if (mr_accept(parser, "LOCATION")) {
        mr_parser_add_option(parser, table, (mr_ast_name){ "path", start }, mr_parser_string(parser));
    } else if (mr_accept(parser, "OPTIONS")) {
        mr_parser_options(parser, table);
    } else {
        return false;
    }
    return true;
}

static void parse_table(mr_parser *parser, mr_ast_statement *table)
{
    table->kind = MR_AST_CREATE_TABLE;
    if (mr_accept(parser, "(")) {
        do
            parse_table_element(parser, table);
        while (mr_accept(parser, ","));
        if (!mr_accept(parser, ")"))
            mr_parser_expected(parser, "\",\" or \")\"");
    }
    mr_expect(parser, "USING");
    table->connector = mr_parser_dotted_name(parser, "a connector, such as kafka");
    while (parse_table_clause(parser, table)) {
    }
    if (mr_accept(parser, "AS"))
        table->query = mr_parser_query(parser);
}

static void parse_view(mr_parser *parser, mr_ast_statement *view)
{
    const mr_token *next = mr_peek(parser, 0);
    if (mr_token_is(next->closing ? &parser->tokens.items[next->closing + 1] : next, "USING")) {
        parse_table(parser, view);
        return;
    }
    view->kind = MR_AST_CREATE_VIEW;
    if (mr_sees(parser, "("))
        view->column_names = mr_parser_names(parser);
    mr_parser_skip_comment(parser);
    mr_expect(parser, "AS");
    view->query = mr_parser_query(parser);
}

static void parse_create(mr_parser *parser, mr_ast_statement *statement)
{
    statement->replace = mr_accept(parser, "OR REPLACE");
    if (!mr_accept(parser, "TEMPORARY") && !mr_accept(parser, "TEMP"))
        mr_accept(parser, "EXTERNAL");
    void (*parse_rest)(mr_parser *, mr_ast_statement *) = parse_table;
    if (mr_accept(parser, "VIEW"))
        parse_rest = parse_view;
    else if (mr_accept(parser, "FUNCTION"))
        parse_rest = mr_parser_function;
    else if (!mr_accept(parser, "TABLE"))
        mr_parser_expected(parser, "TABLE, VIEW or FUNCTION");
    statement->if_not_exists = mr_accept(parser, "IF NOT EXISTS");
    statement->name = mr_parser_dotted_name(parser, "a name");
    parse_rest(parser, statement);
}

static void parse_insert(mr_parser *parser, mr_ast_statement *insert)
{
    insert->kind = MR_AST_INSERT;
    insert->overwrite = mr_accept(parser, "OVERWRITE");
    if (!insert->overwrite)
        mr_expect(parser, "INTO");
    mr_accept(parser, "TABLE");
    insert->name = mr_parser_dotted_name(parser, "a table");
    insert->where = mr_span_since(parser, insert->where);
    mr_parser_refuse(parser, "PARTITION", "Select the partition's columns like any others.");
    insert->by_name = mr_accept(parser, "BY NAME");
    if (!insert->by_name && mr_sees(parser, "(") && !mr_parser_sees_subquery(parser, 0))
        insert->column_names = mr_parser_names(parser);
    insert->query = mr_parser_query(parser);
}

/* WITH may come before INSERT, too. */
static void parse_query_statement(mr_parser *parser, mr_ast_statement *statement)
{
    mr_ast_query *outer = MR_ARENA_NEW(parser->scratch, mr_ast_query);
    outer->kind = MR_AST_PARENTHESES;
    mr_parser_with(parser, outer);
    if (mr_accept(parser, "INSERT")) {
        parse_insert(parser, statement);
    } else {
        if (!mr_sees(parser, "SELECT") && !mr_token_among(mr_peek(parser, 0), "(|VALUES|TABLE|FROM"))
            mr_parser_expected(parser, outer->with ? "a query" : "CREATE, INSERT, SET or a query");
        statement->kind = MR_AST_PRINT;
        statement->query = mr_parser_query(parser);
    }
    outer->where = statement->query->where;
    MR_ARENA_PUSH(parser->scratch, outer->operands, outer->operand_count, statement->query);
    statement->query = outer;
}

bool mr_sql_parse(const mr_sql_request *request, mr_arena *scratch, mr_arena *kept, mr_ast_statements *out,
                  mr_error *err)
{
    mr_parser parser = { .scratch = scratch, .kept = kept, .err = err };
    *out = (mr_ast_statements){ 0 };
    if (!mr_lex(request->text, request, scratch, kept, &parser.tokens, err) || !mr_parser_expand_identifiers(&parser))
        return false;
    while (mr_peek(&parser, 0)->kind != MR_TOKEN_END) {
        if (mr_accept(&parser, ";"))
            continue;
        uint32_t first_token = parser.at;
        mr_ast_statement statement = { .where = mr_peek(&parser, 0)->where };
        if (mr_accept(&parser, "CREATE"))
            parse_create(&parser, &statement);
        else if (mr_accept(&parser, "SET"))
            mr_parser_set(&parser, &statement);
        else
            parse_query_statement(&parser, &statement);
        if (!at_statement_end(&parser))
            mr_parser_expected(&parser, "\";\"");
        if (parser.failed) {
            mr_parser_explain_dialect(&parser, first_token);
            mr_parser_explain_unsupported(&parser, first_token);
        }
        MR_ARENA_PUSH(scratch, out->items, out->count, statement);
    }
    return !parser.failed;
}
