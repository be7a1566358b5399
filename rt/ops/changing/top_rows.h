/* rt/ops/changing/top_rows.h: how a TOP_N keeps a partition. Its distinct rows are the entries of an ordered space:
 *
 *     the sort keys, then the packed row  ─►  copies, the size of the sort keys
 *
 * The head entry is the boundary: the subkey of the last row that is within the limit, once the limit is reached. If
 * the input only appends, rows past the limit are not kept. top_n.c emits each change at once, and top_n_by_steps.c at
 * the end of a step. */
#pragma once

#include "base/varint.h"
#include "rt/ops/spaces.h"

typedef struct {
    mr_bytes subkey; /* The data is NULL for no row. */
    uint64_t keys_size, copies;
} mr_top_row;

/* The ranks of the last row that a walk down a partition has passed. Zeroed, it is before the first. */
typedef struct {
    int64_t of[MR_RANK_KINDS];
} mr_ranks;

mr_route mr_top_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key);
mr_top_row mr_top_row_of(const mr_node *node, const mr_value *row, mr_ctx *ctx); /* `row` may be NULL. */
void mr_top_row_write(const mr_section *rows, mr_top_row written);
const mr_value *mr_top_row_unpack(const mr_node *node, mr_top_row row, const mr_ranks *ranks, mr_ctx *ctx);
/* Reports the row as late, and returns true, if the watermark has closed its partition. */
bool mr_top_reports_late(mr_op *op, const mr_value *row, mr_ctx *ctx);
bool mr_top_forget(mr_op *op, mr_ctx *ctx); /* Drops the partition. A class's `forget`. */

/* Advances `value`. */
static inline mr_top_row mr_top_row_read(mr_bytes subkey, mr_bytes *value)
{
    mr_top_row read = { subkey };
    if (mr_varint_read(value, &read.copies))
        mr_varint_read(value, &read.keys_size);
    return read;
}

/* Under rank() and dense_rank() the boundary is only sort keys, and all rows that tie with it are within. */
static inline mr_bytes mr_top_boundary_at(const mr_node *node, mr_top_row last)
{
    return node->top_n.bounded_rank == MR_RANK_ROW_NUMBER ? last.subkey
                                                          : (mr_bytes){ last.subkey.data, last.keys_size };
}

static inline bool mr_top_row_lies_past(mr_top_row row, mr_bytes boundary)
{
    return !row.subkey.data ||
           mr_bytes_compare((mr_bytes){ row.subkey.data, MR_MIN(row.subkey.size, boundary.size) }, boundary) > 0;
}

/* Ranks one more copy of the row, and returns the rank that the limit applies to. */
static inline int64_t mr_ranks_next(mr_ranks *ranks, const mr_node *node, mr_bytes *last_keys, mr_top_row row)
{
    mr_bytes keys = { row.subkey.data, row.keys_size };
    if (!ranks->of[MR_RANK_ROW_NUMBER]++ || !mr_bytes_equal(keys, *last_keys)) {
        ranks->of[MR_RANK_RANK] = ranks->of[MR_RANK_ROW_NUMBER];
        ranks->of[MR_RANK_DENSE]++;
        *last_keys = keys;
    }
    return ranks->of[node->top_n.bounded_rank];
}

static inline bool mr_ranks_are_past_limit(const mr_ranks *ranks, const mr_node *node)
{
    return ranks->of[node->top_n.bounded_rank] > node->top_n.limit;
}

/* Whether there are rows, and the next that ties with no other would be past the limit. */
static inline bool mr_ranks_fill_limit(const mr_ranks *ranks, const mr_node *node)
{
    mr_rank_kind kind = node->top_n.bounded_rank == MR_RANK_DENSE ? MR_RANK_DENSE : MR_RANK_ROW_NUMBER;
    return ranks->of[kind] && ranks->of[kind] >= node->top_n.limit;
}

bool mr_ranks_differ_where_read(const mr_ranks *a, const mr_ranks *b, const mr_node *node);

extern const mr_op_class mr_top_n_by_steps_class;
