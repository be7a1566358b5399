#include "expr/types/coerce.h"

#include "expr/numbers/decimal.h"

static bool is_stringy(const mr_type *type)
{
    return type->kind == MR_STRING || (type->kind == MR_ARRAY && is_stringy(type->element));
}

const mr_type *mr_coerce_unify(mr_binder *binder, mr_expr **exprs, uint32_t count, mr_widening widening, mr_span where)
{
    const mr_type *common = &mr_type_void;
    for (uint32_t i = 0; i < count; i++) {
        if (!exprs[i])
            return NULL;
        /* In legacy mode, types that have no common type can still meet in STRING, so a string is considered first. */
        if (!binder->session->ansi && is_stringy(exprs[i]->type))
            common = exprs[i]->type;
    }
    for (uint32_t i = 0; i < count; i++) {
        const mr_type *wider = mr_type_widen(binder, common, exprs[i]->type, widening);
        if (!wider) {
            mr_bind_fail(binder, where, "DATATYPE_MISMATCH.DATA_DIFF_TYPES", "cannot mix %s and %s here",
                         mr_type_sql(binder->arena, common), mr_type_sql(binder->arena, exprs[i]->type));
            mr_error_hint(binder->error, "CAST the values to one type.");
            return NULL;
        }
        common = wider;
    }
    for (uint32_t i = 0; i < count; i++)
        if (!(exprs[i] = mr_bind_cast(binder, exprs[i], common, MR_CAST_IMPLICIT, exprs[i]->where)))
            return NULL;
    return common;
}

bool mr_coerce_arg(mr_binder *binder, mr_expr *call, uint32_t index, const mr_type *to)
{
    mr_expr *cast = mr_bind_cast(binder, call->args[index], to, MR_CAST_IMPLICIT, call->args[index]->where);
    if (cast)
        call->args[index] = cast;
    return cast != NULL;
}

bool mr_coerce_fail_operands(mr_binder *binder, const mr_expr *call)
{
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    bool agree =
        mr_type_same_shape(a, b) || (MR_MIN(a->kind, b->kind) == MR_VOID && MR_MAX(a->kind, b->kind) == MR_STRING);
    return mr_bind_fail(binder, call->where,
                        agree ? "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE" : "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
                        "cannot apply \"%s\" to %s and %s", call->function->name, mr_type_sql(binder->arena, a),
                        mr_type_sql(binder->arena, b));
}

bool mr_coerce_check_order(mr_binder *binder, const mr_expr *call, const mr_type *type)
{
    return mr_type_is_orderable(type) || mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
                                                      "\"%s\" cannot compare values of type %s", call->function->name,
                                                      mr_type_sql(binder->arena, type));
}

static const mr_type *decimal_operand_type(mr_arena *arena, const mr_expr *operand)
{
    bool by_digits = operand->literal && !operand->constant.null && operand->type->kind >= MR_SMALLINT &&
                     operand->type->kind <= MR_BIGINT;
    return by_digits ? mr_type_decimal(arena, mr_decimal_digits(operand->constant.integer), 0)
                     : mr_type_as_decimal(arena, operand->type);
}

bool mr_coerce_operands(mr_binder *binder, mr_expr *call)
{
    const mr_type *a = call->args[0]->type, *b = call->args[1]->type;
    if ((a->kind == MR_DECIMAL || b->kind == MR_DECIMAL) && mr_type_is_exact_number(a) && mr_type_is_exact_number(b))
        return mr_coerce_arg(binder, call, 0, decimal_operand_type(binder->arena, call->args[0])) &&
               mr_coerce_arg(binder, call, 1, decimal_operand_type(binder->arena, call->args[1]));
    if (mr_type_same_shape(a, b))
        return true;
    const mr_type *common = mr_type_widen(binder, a, b, mr_type_is_nested(a) ? MR_WIDEN_LOSSLESS : MR_WIDEN_STRINGS);
    if (!common)
        return mr_coerce_fail_operands(binder, call);
    return mr_coerce_arg(binder, call, 0, common) && mr_coerce_arg(binder, call, 1, common);
}
