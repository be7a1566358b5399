/* rt/ops/join_rows.h: what both kinds of join do to a row: test it, key it, store it, and pair it with another.
 * A function that returns false has left an error in the evaluator. */
#pragma once

#include "expr/encode.h"
#include "sql/join_plan.h"

/* Tests the conjuncts on the evaluator's current row. */
MR_MUST_USE static inline bool mr_join_test(const mr_conjuncts *conjuncts, mr_eval *eval, bool *passes)
{
    *passes = true;
    for (uint32_t i = 0; i < conjuncts->count && *passes; i++) {
        mr_value verdict;
        if (!mr_expr_eval(conjuncts->exprs[i], eval, &verdict))
            return false;
        *passes = !verdict.null && verdict.integer;
    }
    return true;
}

typedef enum {
    MR_JOIN_KEY_USABLE,
    MR_JOIN_KEY_NULL,     /* The key has a null, so it matches nothing. */
    MR_JOIN_KEY_FILTERED, /* The row fails its side's filter, and has no key. */
} mr_join_key;

/* Starts the evaluator on the row, and appends the row's key. */
MR_MUST_USE static inline bool mr_join_append_key(const mr_join_plan *join, const mr_join_side *side,
                                                  const mr_value *row, mr_eval *eval, mr_buf *key, mr_join_key *kind)
{
    bool passes;
    mr_eval_begin(eval, row);
    if (!mr_join_test(&side->filter, eval, &passes))
        return false;
    *kind = passes ? MR_JOIN_KEY_USABLE : MR_JOIN_KEY_FILTERED;
    for (uint32_t i = 0; passes && i < join->key_count; i++) {
        mr_value value;
        if (!mr_expr_eval(side->keys[i], eval, &value))
            return false;
        if (value.null && !join->null_safe[i])
            *kind = MR_JOIN_KEY_NULL;
        mr_key_append(key, side->keys[i]->type, &value);
    }
    return true;
}

static inline void mr_join_clear(const mr_join_side *side, mr_value *pair)
{
    for (uint32_t i = 0; i < side->column_count; i++)
        pair[side->first_column + i] = MR_NULL;
}

/* Allocates a pair: both sides' columns, and one more for MR_JOIN_MARK. This side's columns come from `row`, unless
 * that is NULL. The rest are null. */
static inline mr_value *mr_join_pair(const mr_join_plan *join, uint32_t side, const mr_value *row, mr_arena *arena)
{
    const mr_join_side *own = &join->sides[side], *other = &join->sides[1 - side];
    mr_value *pair = mr_values_alloc(arena, own->column_count + other->column_count + 1);
    mr_join_clear(other, pair);
    if (row)
        mr_copy(pair + own->first_column, row, own->column_count * sizeof *row);
    else
        mr_join_clear(own, pair);
    return pair;
}

/* Unpacks a side's stored columns into the pair. They borrow from `packed` and the arena. Returns the unread bytes. */
static inline mr_bytes mr_join_unpack(const mr_join_side *side, mr_bytes packed, mr_value *pair, mr_arena *arena)
{
    if (side->stored_count)
        mr_unpack_listed(&packed, side->schema, side->stored, side->stored_count, arena, pair + side->first_column);
    return packed;
}
