#include <strings.h>

#include "base/text.h"
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/types/coerce.h"

static bool eval_field(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value scratch;
    const mr_value *of = mr_eval_operand(expr->args[0], eval, &scratch);
    return of && mr_give(out, of->null ? MR_NULL : of->list.items[expr->index]);
}

static bool field_of_each(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const mr_value *structs = args[0].list.items;
    mr_value *fields = mr_values_alloc(eval->arena, args[0].list.count);
    for (size_t i = 0; i < args[0].list.count; i++)
        fields[i] = structs[i].null ? MR_NULL : structs[i].list.items[expr->index];
    return mr_give(out, MR_LIST(fields, args[0].list.count));
}

mr_expr *mr_bind_field_at(mr_binder *binder, mr_expr *of, uint32_t index, mr_span where)
{
    if (!of)
        return NULL;
    mr_expr *field = mr_node_begin(binder, MR_EXPR_FIELD, NULL, &of, 1, where);
    field->index = index;
    if (of->type->kind == MR_ARRAY) {
        field->type = mr_type_array(binder->arena, of->type->element->fields[index].type);
        field->call = field_of_each;
    } else {
        field->type = of->type->fields[index].type;
        field->eval = eval_field;
    }
    return mr_node_finish(binder, field);
}

static bool find_field(mr_binder *binder, const mr_type *type, const char *name, mr_span where, uint32_t *index)
{
    uint32_t matches = 0;
    for (uint32_t i = 0; i < type->field_count; i++)
        if (strcasecmp(type->fields[i].name, name) == 0 && !matches++)
            *index = i;
    if (matches)
        return matches == 1 || mr_bind_fail(binder, where, "AMBIGUOUS_REFERENCE_TO_FIELDS",
                                            "this struct has %" PRIu32 " fields named \"%s\"", matches, name);
    mr_nearest nearest = { .wanted = name };
    for (uint32_t i = 0; i < type->field_count; i++)
        mr_nearest_offer(&nearest, type->fields[i].name);
    mr_bind_fail(binder, where, "FIELD_NOT_FOUND", "this struct has no field \"%s\"", name);
    if (nearest.best)
        return mr_error_hint(binder->error, "Did you mean \"%s\"?", nearest.best);
    return mr_error_cause(binder->error, "Its type is %s.", mr_type_sql(binder->arena, type));
}

mr_expr *mr_bind_field(mr_binder *binder, mr_expr *of, const char *name, mr_span where)
{
    if (!of)
        return NULL;
    const mr_type *type = of->type->kind == MR_ARRAY ? of->type->element : of->type;
    uint32_t index = 0;
    if (type->kind == MR_STRUCT)
        return find_field(binder, type, name, where, &index) ? mr_bind_field_at(binder, of, index, where) : NULL;
    if (of->type->kind == MR_MAP) {
        mr_bytes key = mr_bytes_of(mr_arena_string(binder->arena, mr_bytes_of(name)));
        return MR_BIND(binder, "[]", where, of, mr_bind_constant(binder, &mr_type_string, MR_TEXT(key), where));
    }
    mr_bind_fail(binder, where,
                 of->type->kind == MR_ARRAY ? "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE"
                                            : "INVALID_EXTRACT_BASE_FIELD_TYPE",
                 "cannot take field \"%s\" from a value of type %s", name, mr_type_sql(binder->arena, of->type));
    if (type->kind == MR_VARIANT)
        mr_error_hint(binder->error, "Write a colon before the path into a variant, as in v:%s.", name);
    return NULL;
}

bool mr_bind_wrong_type(mr_binder *binder, const mr_expr *call, uint32_t index, const char *wanted)
{
    const mr_expr *arg = call->args[index];
    return mr_bind_fail(binder, arg->where.end ? arg->where : call->where, "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                        "argument %" PRIu32 " of \"%s\" must be %s, but is %s", index + 1, call->function->name, wanted,
                        arg->kind == MR_EXPR_LAMBDA ? "a lambda" : mr_type_sql(binder->arena, arg->type));
}

bool mr_bind_param(mr_binder *binder, mr_expr *call, uint32_t index, mr_param param)
{
    static const char *const wanted[] = {
        [MR_P_ANY] = "a value",
        [MR_P_BOOLEAN] = "a boolean",
        [MR_P_INT] = "an integer",
        [MR_P_BIGINT] = "an integer",
        [MR_P_DOUBLE] = "a number",
        [MR_P_INTEGER] = "an integer",
        [MR_P_NUMBER] = "a number",
        [MR_P_STRING] = "a string",
        [MR_P_BINARY] = "binary",
        [MR_P_STRING_OR_BINARY] = "a string or binary",
        [MR_P_DATE] = "a date",
        [MR_P_TIMESTAMP] = "a timestamp",
        [MR_P_ANY_TIMESTAMP] = "a timestamp",
        [MR_P_TIME] = "a time of day",
        [MR_P_VARIANT] = "a variant",
        [MR_P_ARRAY] = "an array",
        [MR_P_MAP] = "a map",
        [MR_P_STRUCT] = "a struct",
        [MR_P_LAMBDA] = "a lambda, such as x -> x + 1",
    };
    mr_expr *arg = call->args[index];
    if (param == MR_P_LAMBDA &&
        arg->kind != MR_EXPR_LAMBDA) /* Any expression is a lambda that ignores its variables. */
        return (call->args[index] = mr_bind_lambda(binder, NULL, 0, arg, arg->where)) != NULL;
    const mr_type *to = mr_type_for_param(binder, arg->type, param);
    if (!to || (arg->kind == MR_EXPR_LAMBDA) != (param == MR_P_LAMBDA))
        return mr_bind_wrong_type(binder, call, index, wanted[param]);
    return to == arg->type || mr_coerce_arg(binder, call, index, to);
}

static bool bind_params(mr_binder *binder, mr_expr *call)
{
    const mr_function *function = call->function;
    uint32_t most = 0;
    while (function->params && function->params[most] != MR_P_END)
        most++;
    uint32_t least = most - function->optional;
    bool variadic = function->flags & MR_FN_VARIADIC;
    if (call->arg_count < least || (call->arg_count > most && !variadic)) {
        const char *format = variadic            ? "at least %u"
                             : least == most     ? "%u"
                             : least + 1 == most ? "%u or %u"
                                                 : "%u to %u";
        return mr_node_wrong_count(binder, call, mr_arena_format(binder->arena, format, least, most));
    }
    for (uint32_t i = 0; most && i < call->arg_count; i++)
        if (!mr_bind_param(binder, call, i, function->params[MR_MIN(i, most - 1)]))
            return false;
    return true;
}

mr_expr *mr_bind_call(mr_binder *binder, const char *name, mr_expr **args, uint32_t count, mr_span where)
{
    for (uint32_t i = 0; i < count; i++)
        if (!args[i])
            return NULL;
    const mr_function *function = mr_function_find(name);
    if (!function) {
        mr_function_unknown(name, where, binder->error);
        return NULL;
    }
    return mr_bind_function(binder, function, args, count, where);
}

mr_expr *mr_bind_function(mr_binder *binder, const mr_function *function, mr_expr **args, uint32_t count, mr_span where)
{
    mr_expr *call = mr_node_begin_call(binder, function, args, count, where);
    if (!bind_params(binder, call) || (function->bind && !function->bind(binder, call)) ||
        !mr_bind_check_options(binder, call))
        return NULL;
    return mr_node_finish(binder, call);
}

const mr_type *mr_bind_common_type(mr_binder *binder, const mr_type *a, const mr_type *b)
{
    return mr_type_widen(binder, a, b, MR_WIDEN_STRINGS);
}

const mr_type *mr_bind_unify(mr_binder *binder, mr_expr **exprs, uint32_t count, mr_span where)
{
    return mr_coerce_unify(binder, exprs, count, MR_WIDEN_STRINGS, where);
}
