/* sql/analyzer/analyzer.h: what the parts of the analyzer share. It turns syntax into trees of plan nodes.
 *
 * Every clause of a SELECT is first bound against the row that FROM gives. What takes an operator to compute is bound
 * as a placeholder: a column whose index lies past any real one. Lowering then rewrites an expression for the row of
 * the block's topmost node, and adds the operators that its placeholders need:
 *
 *   SELECT k, sum(x) / (SELECT max(y) FROM u) FROM t GROUP BY k
 *
 *   bound:    k, P0 / P1        P0 is sum(x), P1 is the subquery
 *   lowered:  #0, #1 / #2       over JOIN(AGGREGATE(t), u)
 *
 * Functions that return a pointer return NULL after filling in the binder's error, and take NULL for a node or an
 * expression, so calls can be nested. */
#pragma once

#include "sql/parser/ast.h"

enum {
    MR_ANALYSIS_STEPS_MAX = 1 << 20, /* Parts of expressions, with views and functions expanded. */
    MR_PLAN_NODES_MAX = 20000,
    MR_PLAN_DEPTH_MAX = 500,   /* Operators call one another on a fiber's stack. */
    MR_QUERY_NESTING_COST = 8, /* A level of queries takes the stack of this many levels of an expression. */
};

typedef struct mr_block mr_block;
typedef struct mr_scope mr_scope;

/* A table, view, WITH query or function. It sees only those before it, so nothing can be recursive. */
typedef struct mr_definition {
    const struct mr_definition *earlier;
    const char *name;
    const mr_session *session;
    mr_table *table; /* One of these three. */
    const mr_ast_view *view;
    const mr_ast_statement *function;
    const mr_routine *routine; /* Of a function in another language. */
    const mr_scope *outer;     /* Around a WITH. */
    struct mr_definition_uses {
        bool any;
        mr_input *inputs[2]; /* Without and with STREAM. */
        uint32_t writers;
        mr_node **expansions; /* Of a view or WITH query. */
        uint32_t expansion_count;
    } * uses;
} mr_definition;

typedef struct {
    mr_binder binder; /* Allocates in the plan. */
    mr_arena *scratch;
    mr_plan *plan;
    const mr_catalog *catalog;
    const mr_definition *console; /* Once a bare query has needed it. */
    size_t steps;
    uint32_t depth, node_count;
} mr_analyzer;

/* The definitions and the enclosing query that a query can see. */
typedef struct {
    mr_analyzer *analyzer;
    const mr_definition *definitions;
    const mr_scope *outer; /* The expression that it is part of, or the parameters of its function. Or NULL. */
} mr_context;

typedef enum {
    MR_COLUMN_VISIBLE,
    MR_COLUMN_QUALIFIED, /* The spare copy of a USING column: in t.* but not in *. */
    MR_COLUMN_HIDDEN,    /* Only by name. */
} mr_visibility;

typedef struct {
    const char *name, *table; /* `table` may be NULL. */
    uint32_t index;           /* In the node's row. */
    mr_visibility visibility;
} mr_column;

typedef struct {
    mr_node *node;
    mr_column *columns;
    uint32_t count;
    const char *label; /* For errors, if it is one named thing: table "payments". */
} mr_relation;

typedef struct {
    mr_expr **items;
    uint32_t count;
} mr_exprs;

/* A column of a result. */
typedef struct {
    const char *name;
    mr_expr *expr;
    bool aliased; /* Later items may refer to it. */
} mr_select_item;

typedef struct {
    mr_select_item *items;
    uint32_t count;
} mr_select_items;

/* A subquery as the right side of a join. Its expressions are bound in the enclosing block, and read the subquery's own
 * columns at MR_SUBQUERY_COLUMN and up. */
typedef struct {
    mr_join_kind kind; /* SINGLE or MARK. */
    mr_node *node;
    uint32_t width;      /* The columns that were selected. Any more are for `conditions`. */
    mr_exprs conditions; /* The parts of its WHERE that name the enclosing query. */
    mr_expr *mark;       /* Of IN. */
    mr_expr *value;      /* Of a scalar subquery. */
    bool only_existence; /* EXISTS. */
    bool joined;         /* `node` has its one consumer. */
} mr_subquery;

typedef struct {
    mr_exprs partition;
    mr_sort_key *order;
    uint32_t order_count;
    mr_over_call call;
    bool nested; /* The call reads the result of another OVER call. */
} mr_pending_over;

typedef enum {
    MR_PENDING_AGGREGATE = 1 << 0,
    MR_PENDING_GROUPING = 1 << 1, /* grouping() or grouping_id() of `args`. */
    MR_PENDING_OVER = 1 << 2,
    MR_PENDING_GENERATOR = 1 << 3, /* A struct of its columns. */
    MR_PENDING_WINDOW = 1 << 4,
    MR_PENDING_SUBQUERY = 1 << 5,
    MR_PENDING_ONCE = 1 << 6,   /* A volatile expression that has a name, and so one value for each row. */
    MR_PENDING_OUTER = 1 << 7,  /* An expression of the enclosing block. */
    MR_PENDING_HOSTED = 1 << 8, /* A scalar function in another process, which takes an operator to wait for. */
} mr_pending_kind;

enum { MR_PLACEHOLDER_COLUMN = 1 << 24, MR_SUBQUERY_COLUMN = 1 << 25 };

/* What a placeholder stands for. */
typedef struct {
    mr_pending_kind kind;
    uint32_t holds; /* Its own kind, and those of the placeholders inside it. */
    mr_expr *placeholder;
    mr_expr *placed; /* What computes it from the block's row, once it has been lowered. */
    mr_expr *expr;   /* A generator's or hosted call, a window's time, or the expression of ONCE and OUTER. */
    union {
        mr_aggregate_call aggregate;
        mr_exprs args;
        mr_pending_over over;
        mr_window window;
        mr_subquery subquery;
    };
} mr_pending;

/* One SELECT, or anything else that evaluates expressions on rows. */
struct mr_block {
    mr_analyzer *analyzer;
    mr_binder *binder;
    const mr_scope *outer;
    const mr_ast_select *select; /* Or NULL. */
    mr_relation from;
    mr_node *node; /* The topmost so far. Except for the AGGREGATE, each keeps the columns of the one before. */
    mr_select_items items;
    mr_pending **pending;
    uint32_t pending_count;
    mr_exprs windows; /* Those in GROUP BY, which go by the names `window` and `session_window`. */
    mr_exprs keys;
    uint64_t *sets; /* For each grouping set, a bit for each key that it has. NULL for a plain GROUP BY. */
    uint32_t set_count;
    bool groups_by_all; /* GROUP BY ALL, where nothing is named "all". */
    bool grouped;       /* The AGGREGATE has been added. */
};

/* A lambda's variable, or a function's parameter. */
typedef struct mr_local {
    const struct mr_local *earlier;
    const char *name, *function;
    mr_expr *expr;
} mr_local;

typedef enum {
    MR_ALIASES_NONE,
    MR_ALIASES_LAST,               /* After the columns of FROM. */
    MR_ALIASES_DEFAULT_NAMES_LAST, /* The same, and an item with no alias has its default column name. */
    MR_ALIASES_UNGROUPED,          /* After the columns of FROM that are group keys, and before the rest. */
    MR_ALIASES_FIRST,
} mr_alias_rule;

/* The names that an expression can see, and what its clause allows. */
struct mr_scope {
    mr_block *block;
    const mr_definition *definitions;
    const char *clause; /* For errors: "WHERE". */
    uint32_t allows;    /* AGGREGATE and OVER. */
    mr_alias_rule aliases;
    const mr_local *locals;
    struct mr_match_scope *match; /* In DEFINE and MEASURES. Otherwise NULL. */
    mr_expr *aggregate_filter;    /* In PIVOT: the rows that every aggregate is limited to. Otherwise NULL. */
    bool per_row;                 /* In the arguments of an aggregate or of window(). */
    bool tries_keys;              /* An alias hides a column, but not in an expression that is a group key. */
    bool sealed;                  /* In the body of a function, which sees no columns. */
};

#define mr_analyzer_fail(analyzer, where, code, ...) mr_bind_fail(&(analyzer)->binder, where, code, __VA_ARGS__)
#define mr_analyzer_hint(analyzer, ...) mr_error_hint((analyzer)->binder.error, __VA_ARGS__)

/* nodes.c: limits, and the nodes that every part builds. */
MR_MUST_USE bool mr_analyzer_spend(mr_analyzer *analyzer, size_t steps, mr_span where);
MR_MUST_USE bool mr_analyzer_descend(mr_analyzer *analyzer, uint32_t cost, mr_span where); /* Undo: depth -= cost. */
void mr_exprs_add(mr_analyzer *analyzer, mr_exprs *list, mr_expr *expr);
void mr_select_items_add(mr_analyzer *analyzer, mr_select_items *list, const char *name, mr_expr *expr);
mr_node *mr_add_node(mr_analyzer *analyzer, mr_node_kind kind, mr_node **inputs, uint32_t count, const mr_type *schema,
                     mr_span where);
mr_node *mr_add_widening(mr_analyzer *analyzer, mr_node_kind kind, mr_node *input, const mr_field *fields,
                         uint32_t count, mr_span where);
mr_node *mr_add_generate(mr_analyzer *analyzer, mr_node *input, mr_expr *call, bool outer); /* Or a hosted call. */
mr_node *mr_add_one_row(mr_analyzer *analyzer, mr_span where);
mr_node *mr_add_filter(mr_analyzer *analyzer, mr_node *input, mr_expr *condition);
mr_node *mr_add_project(mr_analyzer *analyzer, mr_node *input, mr_select_items items, mr_span where);
mr_node *mr_add_column(mr_analyzer *analyzer, mr_node *input, const char *name, mr_expr *expr);
mr_node *mr_add_dedup(mr_analyzer *analyzer, mr_node *input, mr_exprs keys, bool within_watermark, mr_span where);
mr_node *mr_add_distinct(mr_analyzer *analyzer, mr_node *input, mr_span where);
mr_node *mr_add_join(mr_analyzer *analyzer, mr_join_kind kind, mr_node *left, mr_node *right, mr_expr *condition,
                     mr_span where);
const mr_type *mr_select_items_type(mr_analyzer *analyzer, mr_select_items items);
mr_expr *mr_column_of(mr_analyzer *analyzer, const mr_node *node, uint32_t index, mr_span where);
mr_select_items mr_columns_of(mr_analyzer *analyzer, const mr_node *node, mr_span where);

/* placeholders.c: placeholders, and lowering. */
mr_scope mr_block_begin(mr_block *block, mr_context context, mr_relation from, const char *clause);
mr_expr *mr_placeholder(mr_block *block, mr_pending pending, const char *name, const mr_type *type, mr_span where);
mr_pending *mr_pending_of(const mr_block *block, const mr_expr *expr); /* NULL unless it is a placeholder. */
uint32_t mr_pending_kinds(const mr_block *block, const mr_expr *expr); /* Of all the placeholders in it. */
mr_expr *mr_evaluate_once(mr_block *block, const char *name, mr_expr *expr);
mr_expr *mr_lower(mr_block *block, mr_expr *expr);
MR_MUST_USE bool mr_lower_in_place(mr_block *block, mr_expr **expr); /* Which may be NULL. */
MR_MUST_USE bool mr_lower_all(mr_block *block, mr_exprs exprs, mr_exprs *out);
MR_MUST_USE bool mr_lower_aggregate(mr_block *block, mr_aggregate_call *call);
MR_MUST_USE bool mr_place_generators(mr_block *block);

/* names.c */
mr_expr *mr_analyze_name(const mr_scope *scope, mr_ast_expr *name);
MR_MUST_USE bool mr_expand_star(const mr_scope *scope, const mr_ast_expr *star, mr_select_items *out);
bool mr_is_bare_all(const mr_ast_expr *ast);
bool mr_name_exists(const mr_scope *scope, const mr_ast_expr *name); /* In this block, or as an item's name. */
bool mr_aliases_hide_a_column(const mr_block *block);
mr_expr *mr_relation_column(mr_analyzer *analyzer, const mr_relation *relation, const mr_column *column, mr_span where);
const mr_definition *mr_definition_find(mr_context context, const char *name, bool function); /* Or NULL. */

/* expressions.c */
mr_expr *mr_analyze_expr(const mr_scope *scope, mr_ast_expr *ast);
mr_expr *mr_analyze_literal(mr_analyzer *analyzer, const mr_ast_expr *ast);
mr_expr *mr_analyze_condition(const mr_scope *scope, mr_ast_expr *ast);
mr_expr *mr_join_conditions(mr_analyzer *analyzer, const char *name,
                            mr_exprs operands); /* By "and" or "or". Not empty. */
void mr_split_conjuncts(mr_analyzer *analyzer, mr_expr *condition, mr_exprs *out);
mr_expr *mr_integer(mr_analyzer *analyzer, const mr_type *type, int64_t number, mr_span where);
mr_expr *mr_string(mr_analyzer *analyzer, const char *text, mr_span where);
mr_expr *mr_null(mr_analyzer *analyzer, const mr_type *type, mr_span where);
MR_MUST_USE bool mr_need_constant(mr_analyzer *analyzer, const mr_expr *expr, const char *code, const char *what);
MR_MUST_USE bool mr_need_orderable(mr_analyzer *analyzer, const mr_expr *key);

/* calls.c */
mr_expr *mr_analyze_call(const mr_scope *scope, mr_ast_expr *call);
MR_MUST_USE bool mr_analyze_arguments(const mr_scope *scope, const mr_ast_expr *call, mr_exprs *out);
bool mr_is_generator(const mr_scope *scope, const mr_ast_expr *ast);
mr_expr *mr_analyze_generator(const mr_scope *scope, mr_ast_expr *call); /* The call itself, not a placeholder. */

/* named_arguments.c: for a built-in function. `name_at` is the first name that is given. */
MR_MUST_USE bool mr_analyze_named_arguments(const mr_scope *scope, const mr_ast_expr *call, mr_span name_at,
                                            mr_exprs *out);

/* identifiers.c */
bool mr_is_identifier_clause(const mr_ast_expr *call);
MR_MUST_USE bool mr_analyze_identifier(const mr_scope *scope, const mr_ast_expr *call, mr_ast_names *out);

/* functions.c: CREATE FUNCTION. */
/* Puts each argument at its parameter's place in `given`. */
MR_MUST_USE bool mr_match_arguments(mr_analyzer *analyzer, const char *function, mr_ast_columns parameters,
                                    const mr_ast_expr *call, mr_ast_expr **given);
MR_MUST_USE bool mr_check_function(mr_analyzer *analyzer, const mr_definition *function);
mr_expr *mr_call_scalar_function(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *call);
mr_node *mr_call_table_function(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *call);
/* A call's arguments, in the order and of the types of its parameters. */
MR_MUST_USE bool mr_function_arguments(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *call,
                                       mr_exprs *out);

/* routines.c: functions in other languages. */
const mr_routine *mr_define_routine(mr_analyzer *analyzer, const mr_ast_statement *statement);
mr_expr *mr_bind_routine(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *call);
mr_expr *mr_call_scalar_routine(const mr_scope *scope, const mr_definition *function, const mr_ast_expr *ast);
mr_node *mr_call_changes(mr_context context, const mr_ast_expr *call); /* In changes.c. */
mr_node *mr_call_processor(mr_context context, const mr_definition *function, const mr_ast_expr *call);

/* event_time.c */
/* A constant interval with no months. `what` names it in errors. */
MR_MUST_USE bool mr_analyze_duration(mr_analyzer *analyzer, const mr_expr *expr, const char *what, int64_t *us);
bool mr_is_time_window(const mr_ast_expr *ast);
mr_expr *mr_analyze_time_window(const mr_scope *scope, const mr_ast_expr *call);
MR_MUST_USE bool mr_place_time_window(mr_block *block, mr_pending *pending);
MR_MUST_USE bool mr_analyze_watermark(mr_context context, const mr_ast_relation *ast, mr_relation *relation);

/* over.c */
mr_expr *mr_analyze_over(const mr_scope *scope, const mr_ast_expr *ast, mr_aggregate_call call);
bool mr_same_aggregate(const mr_aggregate_call *a, const mr_aggregate_call *b);
bool mr_same_over(const mr_pending_over *a, const mr_pending_over *b);
MR_MUST_USE bool mr_place_over(mr_block *block, mr_pending *pending);

/* match.c and match_expressions.c: MATCH_RECOGNIZE. */
MR_MUST_USE bool mr_analyze_match(mr_context context, const mr_ast_relation *relation, mr_relation *out);
bool mr_is_match_expression(const mr_scope *scope, const mr_ast_expr *ast);
mr_expr *mr_analyze_match_expression(const mr_scope *scope, mr_ast_expr *ast);

/* subqueries.c */
mr_expr *mr_analyze_subquery(const mr_scope *scope, const mr_ast_expr *ast);
MR_MUST_USE bool mr_place_subquery(mr_block *block, mr_pending *pending);
/* Filters the block's rows. Conjuncts that name an enclosing query go to `correlated` instead, unless that is NULL. */
MR_MUST_USE bool mr_filter_block(mr_block *block, mr_expr *condition, mr_exprs *correlated);
/* Has the block select what the correlated conjuncts read, and restates them as the conditions of `subquery`. */
MR_MUST_USE bool mr_decorrelate(mr_block *block, mr_exprs correlated, bool aggregates, mr_subquery *subquery);
bool mr_refuse_correlation(mr_analyzer *analyzer, mr_span where, const char *what);

/* grouping.c */
MR_MUST_USE bool mr_analyze_group_windows(const mr_scope *scope);
MR_MUST_USE bool mr_analyze_group_by(const mr_scope *scope);
int mr_key_index(const mr_block *block, const mr_expr *expr); /* Or -1. */
uint32_t mr_add_key(mr_block *block, mr_expr *key);

/* equivalence.c */
bool mr_equivalent(const mr_expr *a, const mr_expr *b);

/* aggregation.c */
MR_MUST_USE bool mr_place_aggregates(mr_block *block);
MR_MUST_USE bool mr_place_grouping(mr_block *block, mr_pending *pending);

/* select.c. `subquery` is NULL unless the query is one, and may be correlated. */
mr_node *mr_analyze_select(mr_context context, const mr_ast_query *query, mr_subquery *subquery);
mr_node *mr_analyze_ordering(mr_context context, const mr_ast_query *query, mr_node *input);
mr_node *mr_order_relation(mr_context context, const mr_ast_query *query, mr_relation input);
MR_MUST_USE bool mr_add_select_item(const mr_scope *scope, mr_ast_expr *ast);
mr_expr *mr_analyze_key(const mr_scope *scope, mr_ast_expr *ast, const char *out_of_range_code); /* Or an ordinal. */

/* queries.c. The node's columns are the query's, and no others. */
mr_node *mr_analyze_query(mr_context context, const mr_ast_query *query, mr_subquery *subquery);
mr_node *mr_expand_view(mr_analyzer *analyzer, const mr_definition *view);

/* with.c: once all uses of a WITH query are known. */
MR_MUST_USE bool mr_reuse_with_query(mr_analyzer *analyzer, const mr_definition *view);

/* relations.c and joins.c */
MR_MUST_USE bool mr_analyze_relation(mr_context context, const mr_ast_relation *ast, mr_relation *out);
MR_MUST_USE bool mr_analyze_join(mr_context context, const mr_ast_relation *ast, mr_relation *out);
bool mr_reads_a_stream(const mr_node *node); /* Or a table that changes. */
mr_relation mr_relation_of(mr_analyzer *analyzer, mr_node *node, const char *table);
/* Adds the rows and columns of the generator that `function` calls. */
MR_MUST_USE bool mr_generate(mr_context context, const mr_ast_relation *function, bool outer, mr_relation *relation);
const mr_definition *mr_find_table(mr_context context, mr_ast_name name); /* Or view. Raises the error. */

/* column_names.c: Spark's names for what has no alias. */
const char *mr_default_column_name(mr_analyzer *analyzer, const mr_ast_expr *ast);
const char *mr_own_name(const mr_ast_expr *ast); /* Of a column or a field, or its alias. Otherwise NULL. */

/* statements.c and inserts.c */
mr_definition *mr_define(mr_context context, const char *name);
MR_MUST_USE bool mr_analyze_statement(mr_context *context, const mr_ast_statement *statement);
void mr_define_system_tables(mr_context *context);
void mr_table_use(mr_analyzer *analyzer, const mr_definition *table); /* The table's first use settles its time zone. */
int mr_declared_column(mr_analyzer *analyzer, const mr_table *table, mr_ast_name name); /* Or -1, with the error. */
MR_MUST_USE bool mr_analyze_insert(mr_context context, const mr_definition *target, const mr_ast_statement *insert);

/* paths.c */
MR_MUST_USE bool mr_resolve_table_paths(mr_analyzer *analyzer, mr_table *table);
MR_MUST_USE bool mr_resolve_routine_paths(mr_analyzer *analyzer, mr_routine *routine);
