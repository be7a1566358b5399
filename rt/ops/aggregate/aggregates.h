/* rt/ops/aggregate/aggregates.h: several aggregate calls over the same rows, and the summary of one group of rows.
 *
 *                            sum(x)   max(y)     count(DISTINCT z)
 *   a row's partial        [ total  | greatest | element, weight ]     all that can fail has been evaluated
 *   a group's slots        [ total  | greatest | size, stale, ...]     and one entry in state for each element
 *                          └── accumulators ───┘
 *
 * A partial is the partial aggregate of one row. Accumulators can be merged, but a row cannot be taken out of them.
 * Elements can be added and removed one at a time. */
#pragma once

#include "expr/aggregates/accumulator.h"
#include "rt/ops/aggregate/history.h"
#include "rt/ops/spaces.h"

enum { MR_PARTIAL_ELEMENT, MR_PARTIAL_WEIGHT };
enum { MR_ELEMENTS_SIZE, MR_ELEMENTS_STALE, MR_ELEMENTS_SLOTS };

typedef struct mr_aggregate {
    const mr_aggregate_call *spec;
    const mr_accumulator *accumulator;
    mr_holding holds; /* DISTINCT makes a bag of anything. */
    bool distinct;
    const mr_type *element;
    uint32_t slot, partial; /* Where its values start in a group's slots, and in a partial. */
    uint32_t number;        /* Its elements are stored under this. It is its index, unless calls have been edited. */
    /* A fast path applies: the call counts rows, or counts or merges its one argument unchanged, skipping nulls. */
    bool takes_one_value;
    const struct mr_aggregate *first_alike; /* If several count the same DISTINCT values: the first of them. */
} mr_aggregate;

typedef struct {
    mr_aggregate *members;
    const mr_aggregate **holders; /* The members that hold elements. */
    uint32_t count, holder_count;
    mr_type accumulators, partial, slots; /* As STRUCTs, for packing. */
    bool permanent;                       /* The operator never lists, absorbs or clears a group. */
    mr_call_history history;
} mr_aggregates;

void mr_aggregates_init(mr_aggregates *aggregates, mr_arena *arena, const mr_aggregate_call *calls, uint32_t count);

/* Adds a column to a STRUCT that began zeroed, and returns its index. */
uint32_t mr_schema_add(mr_arena *arena, mr_type *schema, const mr_type *type);

static inline mr_value *mr_nulls(mr_ctx *ctx, uint32_t count)
{
    mr_value *values = mr_values_alloc(&ctx->arena, count);
    for (uint32_t i = 0; i < count; i++)
        values[i] = MR_NULL;
    return values;
}

static inline const mr_type *mr_aggregates_schema(const mr_aggregates *aggregates, mr_aggregate_row kind)
{
    return kind == MR_ROW_OF_SLOTS     ? &aggregates->slots
           : kind == MR_ROW_OF_PARTIAL ? &aggregates->partial
                                       : &aggregates->accumulators;
}

/* Every stored row is packed and unpacked by these two functions. */
static inline void mr_aggregates_pack(const mr_aggregates *aggregates, mr_aggregate_row kind, const mr_value *row,
                                      mr_buf *out)
{
    if (MR_UNLIKELY(mr_history_has_edits(&aggregates->history)))
        mr_history_begin_row(&aggregates->history, out);
    mr_pack_row(out, mr_aggregates_schema(aggregates, kind), NULL, row);
}

static inline mr_value *mr_aggregates_unpack(const mr_aggregates *aggregates, mr_aggregate_row kind, mr_bytes *packed,
                                             mr_ctx *ctx)
{
    if (MR_UNLIKELY(mr_history_has_edits(&aggregates->history)))
        return mr_history_unpack(&aggregates->history, kind, packed, &ctx->arena);
    return mr_unpack_row(packed, mr_aggregates_schema(aggregates, kind), &ctx->arena);
}

/* Evaluates the row for which ctx->eval has begun. NULL after an error. */
mr_value *mr_aggregates_partial(const mr_aggregates *aggregates, mr_ctx *ctx, int64_t arrival);

/* Evaluates that row straight into a group's slots, if no member holds elements. An error leaves them spoiled. */
MR_MUST_USE bool mr_aggregates_add(const mr_aggregates *aggregates, mr_ctx *ctx, mr_value *slots);

/* Merges the accumulators with which both arguments start. Each may be a partial or a group's slots. */
void mr_aggregates_merge(const mr_aggregates *aggregates, mr_ctx *ctx, mr_value *earlier, const mr_value *later);

/* Raises an error and returns false if an accumulator has overflowed. */
MR_MUST_USE bool mr_aggregates_check(const mr_aggregates *aggregates, mr_ctx *ctx, mr_value *accumulators);

/* Merges one member's slots. Either side may have no rows. */
void mr_aggregate_merge(const mr_aggregate *member, mr_ctx *ctx, mr_value *earlier, const mr_value *later);
MR_MUST_USE bool mr_aggregate_lift(const mr_aggregate *member, mr_ctx *ctx, const mr_value *args, int64_t arrival,
                                   mr_value *slots);

MR_MUST_USE static inline bool mr_aggregate_result(const mr_aggregate *member, mr_ctx *ctx, mr_value *slots,
                                                   mr_value *out)
{
    const mr_accumulator *accumulator = member->accumulator;
    if (!slots->null && accumulator->result)
        return accumulator->result(&(mr_summary){ member->spec->call, &ctx->eval, slots }, out);
    mr_value_store(out, slots->null ? accumulator->empty : *slots);
    return true;
}
