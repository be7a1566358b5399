/* sql/match_plan.h: a MATCH_RECOGNIZE clause, bound.
 *
 * The pattern is an automaton with a position for each place where it takes a row. Counted repeats are written out:
 *
 *   PATTERN (F{2,} S)       0 ─► 1:F ─► 2:F ─► 3:F ─► 4:S      with edges 2 ─► 4 and 3 ─► 3 too
 *
 * Expressions read a wide row: the input's columns, then one for each thing that a row cannot tell by itself. */
#pragma once

#include "sql/plan.h"

enum { MR_MATCH_VARIABLES_MAX = 64, MR_MATCH_POSITIONS_MAX = 1000, MR_MATCH_OFFSET_MAX = 1000 };

typedef uint64_t mr_match_variables; /* A bit for each variable. */
#define MR_MATCH_ANY_VARIABLE UINT64_MAX
#define MR_MATCH_VARIABLE(index) (UINT64_C(1) << (index))

typedef struct {
    const char *name;
    mr_expr *condition; /* NULL if every row fits. */
    bool looks_back;    /* The condition reads earlier rows, besides the row's own columns. */
} mr_match_variable;

typedef struct {
    uint32_t to;
    mr_match_variables unless; /* The edge is closed to a row that fits any of these. */
} mr_match_edge;

typedef struct {
    uint32_t variable;
    bool accepts;         /* A match may end here. Only the edges that are preferred to that are listed. */
    mr_match_edge *edges; /* The preferred first. */
    uint32_t edge_count;
} mr_match_position;

typedef enum {
    MR_MATCH_CLASSIFIER,
    MR_MATCH_ROWTIME,
    MR_MATCH_COMPUTED, /* `value`, evaluated when the row arrives. */
    MR_MATCH_PREV,     /* Column `source` of the row that is `offset` rows earlier in the partition. */
    /* These three summarise the rows that were mapped to `variables`. */
    MR_MATCH_FIRST,
    MR_MATCH_LAST,
    MR_MATCH_AGGREGATE,
} mr_match_column_kind;

typedef struct {
    mr_match_column_kind kind;
    mr_expr *value;
    mr_aggregate_call call;
    mr_match_variables variables;
    uint32_t source, offset;
    bool in_define; /* Otherwise a summary is for MEASURES. */
} mr_match_column;

typedef enum { MR_SKIP_TO_NEXT_ROW, MR_SKIP_PAST_LAST_ROW, MR_SKIP_TO_FIRST, MR_SKIP_TO_LAST } mr_match_skip;

typedef struct mr_match_plan {
    mr_expr **partition, **measures; /* The node's columns are these two lists. */
    mr_sort_key *order;
    mr_match_variable *variables;
    mr_match_position *positions; /* The first is the start, and takes no row. */
    uint32_t partition_count, measure_count, order_count, variable_count, position_count;
    const char *text; /* Of the pattern. Operator ids hold it, so it is stored format. */
    /* Flink can run the pattern, so its choices hold: the row after a greedy variable must not fit that variable, and
     * of the matches from one row the first to end wins. Any other pattern backtracks, as in standard SQL. */
    bool is_plain;
    bool has_one_length;
    int64_t within_us; /* A match's last row is less than this after its first. 0 for no bound. */
    mr_match_skip skip;
    uint32_t skip_variable;

    mr_type row;              /* The wide row. */
    mr_match_column *columns; /* Its columns from `input_count` on. The first two are CLASSIFIER and ROWTIME. */
    uint32_t input_count, column_count;
    uint32_t rows_before; /* How far PREV can reach before the first row of a match. */

    /* Planner: */
    uint32_t *stored; /* The columns of the wide row that are kept with it in state. */
    uint32_t stored_count;
    int64_t complete_after_us; /* As in mr_time, for the first order key. */
} mr_match_plan;
