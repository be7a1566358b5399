/* sql/parser/ast.h: a pipeline as it was written, with no name resolved. Shorthands are already spelled out as the
 * calls that expr/bind.h lists, so a subtree may have two parents: `CASE x WHEN 1 … WHEN 2 …` holds x twice. */
#pragma once

#include "expr/bind.h"
#include "sql/match_plan.h"
#include "sql/sql.h"

typedef struct mr_ast_expr mr_ast_expr;
typedef struct mr_ast_query mr_ast_query;
typedef struct mr_ast_relation mr_ast_relation;

typedef struct {
    const char *text; /* NULL when it was left out. */
    mr_span where;
} mr_ast_name;

typedef struct {
    mr_ast_name *items;
    uint32_t count;
} mr_ast_names;

typedef struct {
    mr_ast_expr **items;
    uint32_t count;
} mr_ast_exprs;

typedef struct {
    mr_ast_expr *expr;
    bool descending, nulls_first;
} mr_ast_sort_key;

typedef struct {
    mr_ast_sort_key *items;
    uint32_t count;
} mr_ast_order;

typedef struct {
    int direction;       /* -1 for PRECEDING, 0 for CURRENT ROW, 1 for FOLLOWING. */
    mr_ast_expr *offset; /* NULL for UNBOUNDED and CURRENT ROW. */
} mr_ast_bound;

typedef struct {
    mr_ast_name name; /* In a WINDOW clause. */
    mr_ast_name base; /* OVER name. */
    mr_ast_exprs partition;
    mr_ast_order order;
    bool framed, range;
    mr_ast_bound from, to;
    mr_span where;
} mr_ast_window;

/* What may surround the arguments of a function that is called by name. */
typedef struct {
    mr_span name_at;
    bool distinct, ignore_nulls;
    mr_ast_expr *filter;
    mr_ast_order within_group;
    mr_ast_window *over;
} mr_ast_call;

typedef enum {
    MR_AST_NULL,
    MR_AST_BOOLEAN,        /* flag */
    MR_AST_NUMBER,         /* text */
    MR_AST_STRING,         /* text */
    MR_AST_BINARY,         /* text, as hexadecimal digits */
    MR_AST_TIME,           /* type 'text' */
    MR_AST_INTERVAL,       /* text, flag if quoted whole. With a type, INTERVAL 'text' DAY TO HOUR: flag negates it. */
    MR_AST_NAME,           /* names, joined by dots */
    MR_AST_STAR,           /* names.* EXCEPT (args) */
    MR_AST_FIELD,          /* args[0].name. The analyzer sets flag if that is the key of a map. */
    MR_AST_CAST,           /* Of args[0] to type. With flag, TRY_CAST. */
    MR_AST_CALL,           /* name(args). `call` is NULL for an operator. The analyzer sets flag on s['field']. */
    MR_AST_CHAIN,          /* args joined by name: "and" or "or" */
    MR_AST_STRUCT,         /* struct(args), or (args) */
    MR_AST_LAMBDA,         /* (names) -> args[0] */
    MR_AST_SUBQUERY,       /* (query) */
    MR_AST_EXISTS,         /* EXISTS (query) */
    MR_AST_IN_QUERY,       /* args[0] IN (query) */
    MR_AST_TABLE_ARGUMENT, /* TABLE(query) PARTITION BY args */
} mr_ast_kind;

struct mr_ast_expr {
    mr_ast_kind kind;
    bool flag;
    mr_span where;
    const char *name;
    mr_bytes text;
    const char *variable; /* The variable that a literal came from. */
    mr_secrecy secret;
    const mr_type *type;
    mr_ast_exprs args;
    mr_ast_names names;
    mr_ast_call *call;
    mr_ast_query *query;
    mr_ast_names aliases;     /* AS name, or AS (a, b). */
    mr_ast_name parameter;    /* parameter => this */
    const char *natural_name; /* The column name of a variant path, or of a call with no parentheses. */
    uint32_t qualifier_count; /* The analyzer's note: how many parts of a NAME named a table. */
};

#define MR_AST_UNBOUNDED UINT32_MAX

/* A part of PATTERN, with its quantifier. Parentheses hold ALTERNATIVES, each of which is a SEQUENCE. */
typedef struct mr_ast_pattern {
    enum { MR_AST_VARIABLE, MR_AST_SEQUENCE, MR_AST_ALTERNATIVES } kind;
    mr_span where;
    mr_ast_name name;
    struct mr_ast_pattern *parts;
    uint32_t part_count, min, max;
    bool reluctant;
} mr_ast_pattern;

typedef struct {
    mr_ast_exprs partition, measures;
    mr_ast_order order;
    mr_match_skip skip;
    mr_ast_name skip_to;
    mr_ast_pattern pattern;
    mr_ast_expr *within;
    mr_ast_names defined;
    mr_ast_exprs conditions; /* One for each name in `defined`. */
} mr_ast_match;

typedef struct {
    mr_ast_exprs values;      /* The list after IN, with its aliases. */
    mr_ast_exprs aggregates;  /* PIVOT */
    mr_ast_expr *column;      /* PIVOT. Several are a STRUCT. */
    mr_ast_names value_names; /* UNPIVOT, as are the rest. */
    mr_ast_name label;
    bool includes_nulls;
} mr_ast_pivot;

typedef enum {
    MR_AST_TABLE,        /* name */
    MR_AST_DERIVED,      /* (query) */
    MR_AST_NESTED,       /* (left) */
    MR_AST_FUNCTION,     /* expr, a call */
    MR_AST_MATCH,        /* left MATCH_RECOGNIZE (match) */
    MR_AST_JOIN,         /* left JOIN right ON expr */
    MR_AST_LATERAL_VIEW, /* left LATERAL VIEW right, a function. OUTER makes it a LEFT join. */
    MR_AST_PIVOT,        /* left PIVOT (pivot) */
    MR_AST_UNPIVOT,      /* left UNPIVOT (pivot) */
    MR_AST_ROWS,         /* left, with the WHERE, ORDER BY and LIMIT of query */
    MR_AST_EXTEND,       /* left |> EXTEND the items of query */
    MR_AST_ASSIGN,       /* left |> SET the items of query, each of which has its column as its alias */
    MR_AST_DROP,         /* left |> DROP using_columns */
} mr_ast_relation_kind;

struct mr_ast_relation {
    mr_ast_relation_kind kind;
    mr_span where;
    mr_ast_name name;
    bool stream, lateral, natural;
    mr_ast_query *query;
    mr_ast_expr *expr;
    mr_ast_relation *left, *right;
    mr_ast_match *match;
    mr_ast_pivot *pivot;
    mr_join_kind join;
    mr_ast_names using_columns;
    mr_ast_expr *event_time, *delay; /* WATERMARK */
    mr_ast_expr *as_of;              /* FOR SYSTEM_TIME AS OF */
    mr_ast_name alias;
    mr_ast_names column_aliases;
};

/* One element of GROUP BY. */
typedef struct mr_ast_grouping {
    enum { MR_AST_KEYS, MR_AST_SETS, MR_AST_ROLLUP, MR_AST_CUBE } kind;
    mr_ast_exprs keys;             /* KEYS: one expression, or a list in parentheses. */
    struct mr_ast_grouping *parts; /* The others. Only those of SETS can be more than KEYS. */
    uint32_t part_count;
} mr_ast_grouping;

enum { MR_GROUPING_SETS_MAX = 4096 };

typedef struct {
    enum { MR_AST_NO_STEP, MR_AST_SELECT_STEP, MR_AST_AGGREGATE_STEP } step; /* After |>. */
    bool distinct, within_watermark;
    mr_span distinct_at, group_at;
    mr_ast_exprs distinct_on, items;
    mr_ast_expr *cool_down; /* WITHIN INTERVAL … */
    mr_ast_relation *from;
    mr_ast_expr *filter, *having, *qualify;
    bool grouping_sets;
    mr_ast_grouping *groupings; /* The grouping sets are their cross product. */
    mr_ast_exprs listed_keys;   /* GROUP BY these GROUPING SETS (…) */
    mr_ast_window *windows;
    uint32_t grouping_count, window_count;
} mr_ast_select;

/* A view, or one query of a WITH. */
typedef struct {
    mr_ast_name name;
    mr_ast_names columns;
    mr_ast_query *query;
} mr_ast_view;

typedef enum {
    MR_AST_SELECT,
    MR_AST_VALUES,
    MR_AST_PARENTHESES, /* operands[0] */
    MR_AST_UNION,
    MR_AST_INTERSECT,
    MR_AST_EXCEPT,
} mr_ast_query_kind;

struct mr_ast_query {
    mr_ast_query_kind kind;
    mr_span where;
    mr_ast_view *with;
    mr_ast_select *select;
    mr_ast_exprs rows;
    mr_ast_query **operands;
    uint32_t with_count, operand_count;
    bool all;
    mr_ast_order order;
    mr_span order_at; /* Of ORDER BY, or else of LIMIT or OFFSET. */
    mr_ast_expr *limit, *offset;
};

/* A column of a table, a field of a struct or a parameter of a function. */
typedef struct {
    mr_ast_name name;
    const mr_type *type; /* Of a parameter: NULL for TABLE, and VOID for ANY. */
    bool not_null;
    mr_ast_expr *default_value;
} mr_ast_column;

typedef struct {
    mr_ast_column *items;
    uint32_t count;
} mr_ast_columns;

/* A function in another language. */
typedef struct {
    mr_ast_name language, handler, body; /* The body is after AS. */
    const char *jar;
    bool has_no_signature, is_volatile;
} mr_ast_code;

typedef enum {
    MR_AST_CREATE_TABLE,
    MR_AST_CREATE_VIEW,
    MR_AST_CREATE_FUNCTION,
    MR_AST_SET,
    MR_AST_INSERT,
    MR_AST_PRINT, /* A bare query. */
} mr_ast_statement_kind;

typedef struct {
    mr_ast_statement_kind kind;
    mr_span where;
    mr_ast_name name;
    bool replace, if_not_exists;
    mr_ast_names column_names; /* Of a view or an INSERT. */
    mr_ast_query *query;       /* Also of CREATE TABLE … AS, and of a function that returns a table. */
    bool overwrite, by_name;

    mr_ast_columns columns; /* Of a table, or that a function returns. */
    mr_ast_names primary_key;
    mr_ast_name connector;
    mr_option *options; /* SET has one. */
    uint32_t option_count;

    mr_ast_columns parameters;
    const mr_type *returns; /* Or NULL. */
    mr_ast_expr *body;
    mr_ast_code *code; /* In place of a body or a query. */
} mr_ast_statement;

typedef struct {
    mr_ast_statement *items;
    uint32_t count;
} mr_ast_statements;

enum { MR_COLUMNS_MAX = 4096 };

/* The tree goes in `scratch`. Its strings, types and options go in `kept`, for the plan to use. */
MR_MUST_USE bool mr_sql_parse(const mr_sql_request *request, mr_arena *scratch, mr_arena *kept, mr_ast_statements *out,
                              mr_error *err);

/* For a function that does not exist: if Flink or ksqlDB has it, fills in an error that shows our spelling. */
bool mr_explain_foreign_function(const char *name, mr_span where, mr_error *err);
const char *mr_foreign_column_hint(const char *name); /* Likewise for a column. Or NULL. */

/* For mr_binder.parse_type. */
const mr_type *mr_sql_parse_type(mr_binder *binder, mr_bytes text, mr_span where);

/* Reads a.b.c from the string of an IDENTIFIER clause, which lies at `where`. */
MR_MUST_USE bool mr_sql_parse_name(mr_bytes text, mr_span where, mr_arena *scratch, mr_arena *kept, mr_ast_names *out,
                                   mr_error *err);

/* The columns as a STRUCT. */
const mr_type *mr_ast_columns_type(mr_arena *arena, mr_ast_columns columns);
