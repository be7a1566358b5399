/* The name that Spark gives a column with no alias: its expression, printed in Spark's own way.
 *
 *   sum(t.x) + 1      (sum(x) + 1)          a <> 'b'      (NOT (a = b))          CAST(t.x AS INT)      x */
#include <ctype.h>
#include <strings.h>

#include "expr/convert.h"
#include "expr/text/utf8.h"
#include "sql/analyzer/analyzer.h"

enum { TITLE_BYTES_MAX = 4096 };

/* "$1" is an argument, and "$+" all but the first. A `count` of 0 matches any. */
static const struct {
    const char *name;
    uint32_t count;
    const char *pattern;
} forms[] = {
    { "!=", 2, "(NOT ($1 = $2))" },
    { "||", 2, "concat($1, $2)" },
    { "[]", 2, "$1[$2]" },
    { "div", 2, "($1 div $2)" },
    { "~", 1, "~$1" },
    { "not", 1, "(NOT $1)" },
    { "negative", 1, "(- $1)" },
    { "positive", 1, "(+ $1)" },
    { "isnull", 1, "($1 IS NULL)" },
    { "isnotnull", 1, "($1 IS NOT NULL)" },
    { "in", 0, "($1 IN ($+))" },
    { "like", 2, "$1 LIKE $2" },
    { "like", 3, "$1 LIKE $2 ESCAPE '$3'" },
    { "rlike", 2, "RLIKE($1, $2)" },
    { "if", 3, "(IF($1, $2, $3))" },
    { "extract", 2, "extract($1 FROM $2)" },
    { "round", 1, "round($1, 0)" },
    { "bround", 1, "bround($1, 0)" },
    { "substring", 2, "substring($1, $2, 2147483647)" },
    { "substr", 2, "substr($1, $2, 2147483647)" },
    { "split", 2, "split($1, $2, -1)" },
    { "lpad", 2, "lpad($1, $2,  )" },
    { "rpad", 2, "rpad($1, $2,  )" },
    { "locate", 2, "locate($1, $2, 1)" },
    { "position", 2, "position($1, $2, 1)" },
    { "replace", 2, "replace($1, $2, )" },
    { "regexp_extract", 2, "regexp_extract($1, $2, 1)" },
    { "regexp_replace", 3, "regexp_replace($1, $2, $3, 1)" },
    { "from_json", 0, "from_json($1)" },
    { "from_csv", 0, "from_csv($1)" },
    { "from_xml", 0, "from_xml($1)" },
    { "to_xml", 0, "to_xml($1)" },
    { "to_json", 0, "to_json($1)" },
    { "sort_array", 1, "sort_array($1, true)" },
    { "months_between", 2, "months_between($1, $2, true)" },
    { "from_unixtime", 1, "from_unixtime($1, yyyy-MM-dd HH:mm:ss)" },
    { "unix_timestamp", 1, "unix_timestamp($1, yyyy-MM-dd HH:mm:ss)" },
    { "percentile", 2, "percentile($1, $2, 1)" },
    { "percentile_approx", 2, "percentile_approx($1, $2, 10000)" },
    { "approx_percentile", 2, "approx_percentile($1, $2, 10000)" },
    { "first", 2, "first($1)" },
    { "last", 2, "last($1)" },
    { "lag", 1, "lag($1, 1, NULL)" },
    { "lag", 2, "lag($1, $2, NULL)" },
    { "lead", 1, "lead($1, 1, NULL)" },
    { "lead", 2, "lead($1, $2, NULL)" },
};

static const char *const capitalised[] = { "ceil",  "ceiling", "floor",   "sqrt",  "exp",       "log",
                                           "log10", "log2",    "power",   "sin",   "cos",       "tan",
                                           "asin",  "acos",    "atan",    "atan2", "signum",    "cbrt",
                                           "pi",    "radians", "degrees", "rank",  "dense_rank" };

/* The lambdas around an expression. */
typedef struct lambdas {
    mr_ast_names variables;
    const struct lambdas *outer;
} lambdas;

typedef struct {
    mr_analyzer *analyzer;
    mr_buf text;
    const lambdas *lambdas;
} printer;

static void print(printer *out, const mr_ast_expr *ast);

static void put(printer *out, const char *text)
{
    if (out->text.size < TITLE_BYTES_MAX)
        mr_buf_append(&out->text, text, MR_MIN(strlen(text), TITLE_BYTES_MAX));
}

static void put_cased(printer *out, const char *text, int (*change)(int))
{
    size_t start = out->text.size;
    put(out, text);
    for (size_t i = start; i < out->text.size; i++)
        out->text.data[i] = (char)change((unsigned char)out->text.data[i]);
}

static void print_after(printer *out, const char *text, const mr_ast_expr *ast)
{
    put(out, text);
    print(out, ast);
}

static void print_list(printer *out, mr_ast_exprs list, uint32_t first)
{
    for (uint32_t i = first; i < list.count; i++) {
        print_after(out, i > first ? ", " : "", list.items[i]);
        if (list.items[i]->aliases.count) {
            put(out, " AS ");
            put(out, list.items[i]->aliases.items[0].text);
        }
    }
}

static void print_name(printer *out, const mr_ast_expr *ast)
{
    bool variable = false;
    for (const lambdas *lambda = out->lambdas; lambda; lambda = lambda->outer)
        for (uint32_t i = 0; i < lambda->variables.count; i++)
            variable |= strcasecmp(lambda->variables.items[i].text, ast->names.items[0].text) == 0;
    for (uint32_t i = ast->qualifier_count; i < ast->names.count; i++) {
        put(out, i > ast->qualifier_count ? "." : "");
        put(out, variable && i == 0 ? "namedlambdavariable()" : ast->names.items[i].text);
    }
}

static void print_lambda(printer *out, const mr_ast_expr *ast)
{
    lambdas inner = { ast->names, out->lambdas };
    out->lambdas = &inner;
    print_after(out, "lambdafunction(", ast->args.items[0]);
    out->lambdas = inner.outer;
    for (uint32_t i = 0; i < ast->names.count; i++)
        put(out, ", namedlambdavariable()");
    put(out, ")");
}

static void print_bound(printer *out, mr_ast_bound bound)
{
    if (bound.offset)
        print(out, bound.offset);
    else
        put(out, bound.direction ? "UNBOUNDED" : "CURRENT ROW");
    put(out, bound.direction == 0 ? "" : bound.direction < 0 ? " PRECEDING" : " FOLLOWING");
}

static void print_over(printer *out, const mr_ast_expr *call)
{
    mr_ast_window window = *call->call->over;
    put(out, " OVER (");
    if (window.base.text) {
        put(out, window.base.text);
        put(out, ")");
        return;
    }
    put(out, window.partition.count ? "PARTITION BY " : "");
    print_list(out, window.partition, 0);
    put(out, window.partition.count ? " " : "");
    for (uint32_t i = 0; i < window.order.count; i++) {
        print_after(out, i ? ", " : "ORDER BY ", window.order.items[i].expr);
        put(out, window.order.items[i].descending ? " DESC" : " ASC");
        put(out, window.order.items[i].nulls_first ? " NULLS FIRST" : " NULLS LAST");
    }
    if (!window.framed) {
        const mr_function *function = mr_function_find(call->name);
        window.range = window.order.count && function && function->kind == MR_FN_AGGREGATE;
        window.from.direction = -1;
        window.to.direction = window.order.count == 0;
    }
    put(out, window.order.count ? " " : "");
    bool lags = strcasecmp(call->name, "lag") == 0;
    if (lags || strcasecmp(call->name, "lead") == 0) {
        const mr_ast_expr *offset = call->args.count > 1 ? call->args.items[1] : NULL;
        const char *rows = offset && offset->kind == MR_AST_NUMBER ? offset->text.data : "1", *sign = lags ? "-" : "";
        put(out, mr_arena_format(out->text.arena, "ROWS BETWEEN %s%s FOLLOWING AND %s%s FOLLOWING)", sign, rows, sign,
                                 rows));
        return;
    }
    put(out, window.range ? "RANGE BETWEEN " : "ROWS BETWEEN ");
    print_bound(out, window.from);
    put(out, " AND ");
    print_bound(out, window.to);
    put(out, ")");
}

static void print_pattern(printer *out, const char *pattern, const mr_ast_expr *call)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '$')
            put(out, (char[]){ *at, '\0' });
        else if (*++at == '+')
            print_list(out, call->args, 1);
        else
            print(out, call->args.items[*at - '1']);
    }
}

static bool print_form(printer *out, const mr_ast_expr *call)
{
    size_t i = 0;
    while (i < MR_COUNT(forms) && (strcasecmp(forms[i].name, call->name) != 0 || call->args.count == 0 ||
                                   (forms[i].count && forms[i].count != call->args.count)))
        i++;
    if (i < MR_COUNT(forms))
        print_pattern(out, forms[i].pattern, call);
    return i < MR_COUNT(forms);
}

static void print_case(printer *out, mr_ast_exprs args)
{
    put(out, "CASE");
    for (uint32_t i = 0; i < args.count; i++)
        print_after(out, i % 2 ? " THEN " : i + 1 < args.count ? " WHEN " : " ELSE ", args.items[i]);
    put(out, " END");
}

static void print_infix(printer *out, const mr_ast_expr *ast)
{
    bool moves_time = ast->args.count == 2 && strchr("+-", *ast->name) && ast->args.items[0]->kind != MR_AST_INTERVAL &&
                      ast->args.items[1]->kind == MR_AST_INTERVAL;
    for (uint32_t i = 1; i < ast->args.count && !moves_time; i++)
        put(out, "(");
    print(out, ast->args.items[0]);
    for (uint32_t i = 1; i < ast->args.count; i++) {
        put(out, " ");
        put_cased(out, ast->name, toupper);
        print_after(out, " ", ast->args.items[i]);
        put(out, moves_time ? "" : ")");
    }
}

static void print_function(printer *out, const mr_ast_expr *ast)
{
    bool capitals = false, distinct = ast->call && ast->call->distinct;
    for (size_t i = 0; i < MR_COUNT(capitalised); i++)
        capitals |= strcasecmp(capitalised[i], ast->name) == 0;
    put_cased(out, ast->name, capitals ? toupper : tolower);
    put(out, distinct ? "(DISTINCT " : "(");
    if (!distinct && strcasecmp(ast->name, "count") == 0 && ast->args.count == 1 &&
        ast->args.items[0]->kind == MR_AST_STAR)
        put(out, "1");
    else
        print_list(out, ast->args, 0);
    put(out, ")");
}

/* Such as int(x). */
static bool is_cast_call(const mr_ast_expr *ast)
{
    return ast->kind == MR_AST_CALL && ast->args.count == 1 &&
           mr_bytes_among(mr_bytes_of(ast->name),
                          "boolean|tinyint|smallint|int|bigint|float|double|decimal|string|binary|date|timestamp");
}

static void print_within_group(printer *out, const mr_ast_expr *ast)
{
    mr_ast_order order = ast->call->within_group;
    bool is_full = mr_bytes_among(mr_bytes_of(ast->name), "listagg|string_agg");
    for (uint32_t i = 0; i < order.count; i++) {
        print_after(out, i ? ", " : " WITHIN GROUP (ORDER BY ", order.items[i].expr);
        put(out, order.items[i].descending ? " DESC" : is_full ? " ASC" : "");
        put(out, !is_full ? "" : order.items[i].nulls_first ? " NULLS FIRST" : " NULLS LAST");
    }
    put(out, ")");
}

static void print_call(printer *out, const mr_ast_expr *ast)
{
    if (strcmp(ast->name, "when") == 0)
        print_case(out, ast->args);
    else if (ast->flag || is_cast_call(ast))
        print_pattern(out, ast->flag ? "$1.$2" : "$1", ast);
    else if (!print_form(out, ast))
        (ast->call || isalpha((unsigned char)*ast->name) ? print_function : print_infix)(out, ast);
    if (ast->call && ast->call->within_group.count)
        print_within_group(out, ast);
    if (ast->call && ast->call->filter) {
        print_after(out, " FILTER (WHERE ", ast->call->filter);
        put(out, ")");
    }
    if (ast->call && ast->call->over)
        print_over(out, ast);
}

static void print_literal(printer *out, const mr_ast_expr *ast)
{
    mr_arena *arena = out->text.arena;
    const mr_expr *literal = mr_analyze_literal(out->analyzer, ast);
    if (!literal || literal->kind != MR_EXPR_CONSTANT || literal->constant.null) {
        put(out, "NULL");
    } else if (literal->name) {
        put(out, mr_arena_format(arena, "${%s}", ast->variable));
    } else if (ast->kind == MR_AST_BINARY) {
        put_cased(out, mr_arena_format(arena, "X'%s'", ast->text.data), toupper);
    } else {
        bool typed = ast->kind == MR_AST_TIME || literal->type->kind == MR_CALENDAR;
        mr_buf text = { .arena = arena };
        mr_value_format(&text, literal->type, &literal->constant, out->analyzer->binder.session->zone);
        put(out, typed ? mr_arena_format(arena, "%s '%s'",
                                         literal->type->kind == MR_TIME ? "TIME" : mr_type_sql(arena, literal->type),
                                         mr_buf_string(&text))
                       : mr_buf_string(&text));
    }
}

static void print(printer *out, const mr_ast_expr *ast)
{
    if (out->text.size >= TITLE_BYTES_MAX || (ast->secret && !ast->variable)) {
        put(out, "****");
        return;
    }
    switch (ast->kind) {
    case MR_AST_NAME:
        print_name(out, ast);
        break;
    case MR_AST_FIELD:
        print(out, ast->args.items[0]);
        put(out, mr_arena_format(out->text.arena, ast->flag ? "[%s]" : ".%s", ast->name));
        break;
    case MR_AST_CAST:
        print_after(out, ast->flag ? "TRY_CAST(" : "CAST(", ast->args.items[0]);
        put(out, mr_arena_format(out->text.arena, " AS %s)", mr_type_sql(out->text.arena, ast->type)));
        break;
    case MR_AST_CALL:
        print_call(out, ast);
        break;
    case MR_AST_CHAIN:
        print_infix(out, ast);
        break;
    case MR_AST_STRUCT:
        put(out, "struct(");
        print_list(out, ast->args, 0);
        put(out, ")");
        break;
    case MR_AST_LAMBDA:
        print_lambda(out, ast);
        break;
    case MR_AST_IN_QUERY:
        print_after(out, "(", ast->args.items[0]);
        put(out, " IN (listquery()))");
        break;
    case MR_AST_STAR:
    case MR_AST_SUBQUERY:
    case MR_AST_EXISTS:
        put(out, ast->kind == MR_AST_STAR ? "*" : ast->kind == MR_AST_EXISTS ? "exists()" : "scalarsubquery()");
        break;
    default:
        print_literal(out, ast);
    }
}

const char *mr_own_name(const mr_ast_expr *ast)
{
    if (ast->aliases.count)
        return ast->aliases.items[0].text;
    if (ast->kind == MR_AST_NAME && !ast->natural_name)
        return ast->names.items[ast->names.count - 1].text;
    if (mr_is_time_window(ast))
        return strcasecmp(ast->name, "window") == 0 ? "window" : "session_window";
    return ast->kind == MR_AST_FIELD ? ast->name : ast->natural_name;
}

const char *mr_default_column_name(mr_analyzer *analyzer, const mr_ast_expr *ast)
{
    const mr_ast_expr *named = ast;
    while (named->kind == MR_AST_CAST && !named->aliases.count)
        named = named->args.items[0];
    bool is_column = named->kind == MR_AST_NAME && named->names.count == named->qualifier_count + 1;
    if (mr_own_name(named) &&
        (named->aliases.count || (named->kind != MR_AST_FIELD && (named == ast || is_column || named->natural_name))))
        return mr_own_name(named);
    printer out = { .analyzer = analyzer, .text.arena = analyzer->scratch };
    print(&out, ast);
    return mr_arena_string(analyzer->binder.arena, mr_buf_bytes(&out.text));
}
