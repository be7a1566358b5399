#include "expr/text/prepared.h"

bool mr_prepare_constant(mr_binder *binder, mr_expr *call, uint32_t index, mr_prepare_fn *prepare)
{
    for (uint32_t i = 0; i < call->arg_count; i++)
        if (call->args[i]->kind == MR_EXPR_CONSTANT && call->args[i]->constant.null)
            return true;
    const mr_expr *arg = call->args[index];
    if (arg->kind != MR_EXPR_CONSTANT)
        return true;
    call->data = prepare(binder->arena, arg->constant.bytes, binder->error);
    if (!call->data)
        binder->error->where = arg->where;
    return call->data != NULL;
}

bool mr_admit_scans(mr_eval *eval, const mr_expr *call, size_t text_size, size_t needle_size)
{
    enum { COMPARISONS_FOR_ONE = 4, FREE_NEEDLE_SIZE = 16 };
    size_t cost = needle_size > FREE_NEEDLE_SIZE ? text_size * needle_size / COMPARISONS_FOR_ONE : 0;
    for (size_t part; (part = MR_MIN(cost, MR_VALUE_BYTES_MAX)); cost -= part)
        if (!mr_eval_admit(eval, call, part, 0))
            return false;
    return true;
}

void mr_append_argument(mr_binder *binder, mr_expr *call, const mr_type *type, mr_value value)
{
    mr_expr **args = MR_ARENA_ARRAY(binder->arena, mr_expr *, call->arg_count + 1);
    mr_copy(args, call->args, call->arg_count * sizeof *args);
    args[call->arg_count++] = mr_bind_constant(binder, type, value, call->where);
    call->args = args;
}
