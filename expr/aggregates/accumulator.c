/* What the `bind` hooks of aggregate functions share. */
#include "expr/aggregates/accumulator.h"

#include "expr/node.h"

mr_accumulator *mr_accumulator_attach(mr_binder *binder, mr_expr *call, const mr_type *const *slots, uint32_t count)
{
    mr_accumulator *accumulator = MR_ARENA_NEW(binder->arena, mr_accumulator);
    accumulator->arity = 1;
    accumulator->slots = mr_arena_copy(binder->arena, slots, count * sizeof *slots);
    accumulator->slot_count = count;
    accumulator->empty = MR_NULL;
    call->data = accumulator;
    return accumulator;
}

bool mr_accumulator_setting(mr_binder *binder, const mr_expr *call, uint32_t index, mr_value *out)
{
    if (!mr_node_need_constant(binder, call, index))
        return false;
    *out = call->args[index]->constant;
    return !out->null || mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.UNEXPECTED_NULL",
                                      "argument %" PRIu32 " of \"%s\" cannot be null", index + 1, call->function->name);
}

const mr_type *mr_accumulator_widest_interval(const mr_type *type)
{
    if (type->kind == MR_YEAR_MONTH)
        return &mr_type_year_month;
    return type->kind == MR_DAY_TIME ? &mr_type_day_time : NULL;
}

bool mr_accumulator_amount(mr_binder *binder, mr_expr *call)
{
    if (call->args[0]->type->kind == MR_TIMESTAMP) {
        call->args[0] = mr_bind_cast(binder, call->args[0], &mr_type_double, MR_CAST_EXPLICIT, call->where);
        return call->args[0];
    }
    return mr_accumulator_widest_interval(call->args[0]->type) || mr_bind_param(binder, call, 0, MR_P_NUMBER);
}
