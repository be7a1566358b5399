#include "rt/ops/aggregate/aggregates.h"

#include "expr/eval.h"

uint32_t mr_schema_add(mr_arena *arena, mr_type *schema, const mr_type *type)
{
    mr_field *fields = (mr_field *)schema->fields;
    MR_ARENA_PUSH(arena, fields, schema->field_count, (mr_field){ "", type });
    schema->kind = MR_STRUCT;
    schema->fields = fields;
    return schema->field_count - 1;
}

static void add_slots(mr_arena *arena, mr_type *schema, const mr_accumulator *accumulator)
{
    for (uint32_t i = 0; i < accumulator->slot_count; i++)
        mr_schema_add(arena, schema, accumulator->slots[i]);
}

static mr_aggregate describe(mr_arena *arena, const mr_aggregate_call *spec)
{
    const mr_accumulator *accumulator = mr_accumulator_of(spec->call);
    bool distinct = accumulator->distinct || (spec->distinct && !accumulator->ignores_repeats);
    mr_type *tuple = MR_ARENA_NEW(arena, mr_type);
    tuple->kind = MR_STRUCT;
    for (uint32_t i = 0; i < accumulator->arity; i++)
        mr_schema_add(arena, tuple, spec->call->args[i]->type);
    bool takes_one_value =
        accumulator->slot_count == 1 && !accumulator->takes_nulls &&
        (accumulator->counts ? accumulator->arity <= 1 : accumulator->arity == 1 && !accumulator->lift);
    return (mr_aggregate){ spec,
                           accumulator,
                           distinct ? MR_HOLDS_BAG : accumulator->holds,
                           distinct,
                           accumulator->arity == 1 ? spec->call->args[0]->type : tuple,
                           .takes_one_value = takes_one_value };
}

static bool count_same_values(const mr_aggregate *a, const mr_aggregate *b)
{
    return a->accumulator->counts && a->distinct && b->distinct && mr_expr_equal(a->spec->call, b->spec->call) &&
           !mr_expr_calls_any(a->spec->call, MR_FN_VOLATILE | MR_FN_USERS);
}

void mr_aggregates_init(mr_aggregates *aggregates, mr_arena *arena, const mr_aggregate_call *calls, uint32_t count)
{
    *aggregates = (mr_aggregates){ .members = MR_ARENA_ARRAY(arena, mr_aggregate, count), .count = count };
    for (uint32_t i = 0; i < count; i++) {
        mr_aggregate *member = &aggregates->members[i];
        *member = describe(arena, &calls[i]);
        member->number = i;
        for (mr_aggregate *first = aggregates->members; first < member && !member->first_alike; first++)
            if (count_same_values(member, first))
                member->first_alike = first->first_alike = first;
        if (member->holds)
            continue;
        member->slot = member->partial = aggregates->accumulators.field_count;
        add_slots(arena, &aggregates->accumulators, member->accumulator);
        add_slots(arena, &aggregates->partial, member->accumulator);
        add_slots(arena, &aggregates->slots, member->accumulator);
    }
    for (mr_aggregate *member = aggregates->members; member < aggregates->members + count; member++) {
        if (!member->holds)
            continue;
        MR_ARENA_PUSH(arena, aggregates->holders, aggregates->holder_count, member);
        member->partial = mr_schema_add(arena, &aggregates->partial, member->element);
        mr_schema_add(arena, &aggregates->partial, &mr_type_bigint);
        member->slot = mr_schema_add(arena, &aggregates->slots, &mr_type_bigint);
        mr_schema_add(arena, &aggregates->slots, &mr_type_boolean);
        add_slots(arena, &aggregates->slots, member->accumulator);
    }
}

bool mr_aggregate_lift(const mr_aggregate *member, mr_ctx *ctx, const mr_value *args, int64_t arrival, mr_value *slots)
{
    if (!member->accumulator->lift)
        return mr_give(slots, *args);
    return member->accumulator->lift(&(mr_summary){ member->spec->call, &ctx->eval, slots }, args, arrival);
}

static bool evaluate_element(const mr_aggregate *member, mr_ctx *ctx, const mr_value *args, mr_value *partial)
{
    const mr_expr *call = member->spec->call;
    uint32_t arity = member->accumulator->arity, weight_arg = member->accumulator->weight_arg;
    mr_value weight = MR_INTEGER(1);
    if (weight_arg && !mr_accumulator_weight(call, &ctx->eval, &weight))
        return false;
    if (weight.integer == 0)
        return true;
    partial[MR_PARTIAL_ELEMENT] = arity == 1 ? *args : MR_LIST(args, arity);
    partial[MR_PARTIAL_WEIGHT] = weight;
    return true;
}

/* Evaluates one call for a row that has passed the call's filter. */
static bool evaluate_member(const mr_aggregate *member, mr_ctx *ctx, int64_t arrival, mr_value *partial)
{
    const mr_aggregate_call *spec = member->spec;
    mr_value *args = mr_values_alloc(&ctx->arena, member->accumulator->arity);
    for (uint32_t i = 0; i < member->accumulator->arity; i++) {
        if (!mr_expr_eval(spec->call->args[i], &ctx->eval, &args[i]))
            return false;
        if (args[i].null && (!member->accumulator->takes_nulls || spec->ignore_nulls))
            return true;
    }
    return member->holds ? evaluate_element(member, ctx, args, partial)
                         : mr_aggregate_lift(member, ctx, args, arrival, partial);
}

static inline bool test_filter(const mr_aggregate *member, mr_ctx *ctx, bool *passes)
{
    mr_value verdict;
    if (!mr_expr_eval(member->spec->filter, &ctx->eval, &verdict))
        return false;
    *passes = !verdict.null && verdict.integer;
    return true;
}

mr_value *mr_aggregates_partial(const mr_aggregates *aggregates, mr_ctx *ctx, int64_t arrival)
{
    mr_value *partial = mr_nulls(ctx, aggregates->partial.field_count);
    const mr_aggregate *end = aggregates->members + aggregates->count;
    for (const mr_aggregate *member = aggregates->members; member < end; member++) {
        bool passes = true;
        if ((member->spec->filter && !test_filter(member, ctx, &passes)) ||
            (passes && !evaluate_member(member, ctx, arrival, partial + member->partial)))
            return NULL;
    }
    return partial;
}

void mr_aggregate_merge(const mr_aggregate *member, mr_ctx *ctx, mr_value *earlier, const mr_value *later)
{
    if (later->null)
        return;
    if (earlier->null)
        memcpy(earlier, later, member->accumulator->slot_count * sizeof *later);
    else
        member->accumulator->merge(&(mr_summary){ member->spec->call, &ctx->eval, earlier }, later);
}

void mr_aggregates_merge(const mr_aggregates *aggregates, mr_ctx *ctx, mr_value *earlier, const mr_value *later)
{
    for (const mr_aggregate *member = aggregates->members; member < aggregates->members + aggregates->count; member++)
        if (!member->holds)
            mr_aggregate_merge(member, ctx, earlier + member->slot, later + member->slot);
}

bool mr_aggregates_add(const mr_aggregates *aggregates, mr_ctx *ctx, mr_value *slots)
{
    const mr_aggregate *end = aggregates->members + aggregates->count;
    for (const mr_aggregate *member = aggregates->members; member < end; member++) {
        const mr_accumulator *accumulator = member->accumulator;
        const mr_expr *call = member->spec->call;
        mr_value *own = slots + member->slot, scratch;
        bool passes = true;
        if (member->spec->filter && !test_filter(member, ctx, &passes))
            return false;
        if (!passes)
            continue;
        if (!member->takes_one_value) {
            mr_value *partial = mr_nulls(ctx, accumulator->slot_count);
            if (!evaluate_member(member, ctx, 0, partial))
                return false;
            mr_aggregate_merge(member, ctx, own, partial);
            continue;
        }
        const mr_value *value =
            accumulator->arity ? mr_eval_operand(call->args[0], &ctx->eval, &scratch) : &accumulator->empty;
        if (MR_UNLIKELY(!value))
            return false;
        if (value->null)
            continue;
        if (accumulator->counts)
            mr_value_store(own, MR_INTEGER(own->null ? 1 : own->integer + 1));
        else if (own->null)
            mr_value_store(own, *value);
        else
            accumulator->merge(&(mr_summary){ call, &ctx->eval, own }, value);
    }
    return true;
}

bool mr_aggregates_check(const mr_aggregates *aggregates, mr_ctx *ctx, mr_value *accumulators)
{
    mr_value unused;
    for (const mr_aggregate *member = aggregates->members; member < aggregates->members + aggregates->count; member++)
        if (!member->holds && member->accumulator->overflows &&
            !mr_aggregate_result(member, ctx, accumulators + member->slot, &unused))
            return false;
    return true;
}
