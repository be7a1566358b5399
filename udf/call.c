#include "udf/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "expr/numbers/decimal.h"

void *millrace_alloc(millrace_call *call, size_t size)
{
    return mr_arena_alloc(call->arena, size);
}

void **millrace_data(millrace_call *call)
{
    return call->data;
}

bool millrace_fail(millrace_call *call, const char *format, ...)
{
    if (call->failed)
        return false;
    char reason[sizeof call->error->what];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    call->failed = true;
    const mr_table *declared = &call->routine->declared;
    return mr_error_set(call->error, MR_FAULT_RECORD, declared->where, "%s \"%s\" failed: %s",
                        call->routine->kind == MR_ROUTINE_SINK ? "the handler of table" : "function", declared->name,
                        reason);
}

bool mr_call_succeeded(millrace_call *call, bool returned)
{
    return (returned || millrace_fail(call, "it gave no reason")) && !call->failed;
}

static bool fits(millrace_call *call, const mr_type *type, const mr_value *value)
{
    switch (value->null ? MR_VOID : type->kind) {
    case MR_BOOLEAN:
        return value->integer == 0 || value->integer == 1;
    case MR_TINYINT:
    case MR_SMALLINT:
    case MR_INT:
        return mr_type_wrap(type, value->integer) == value->integer;
    case MR_DATE:
    case MR_YEAR_MONTH:
        return mr_type_wrap(&mr_type_int, value->integer) == value->integer;
    case MR_FLOAT:
        call->has_unrounded_float |= value->real != (float)value->real;
        return true;
    case MR_DECIMAL:
        return value->decimal < mr_decimal_power_of_ten(type->precision) &&
               value->decimal > -mr_decimal_power_of_ten(type->precision);
    case MR_STRING:
    case MR_BINARY:
        return value->bytes.size <= MR_VALUE_BYTES_MAX;
    case MR_STRUCT:
        return value->list.count == type->field_count;
    case MR_ARRAY:
    case MR_MAP:
        return value->list.count <= MR_VALUE_ITEMS_MAX;
    default:
        return true;
    }
}

bool mr_call_check_value(millrace_call *call, const mr_type *type, const mr_value *value)
{
    if (!fits(call, type, value))
        return millrace_fail(call, "it gave a value that does not fit %s", mr_type_sql(call->arena, type));
    bool is_map = type->kind == MR_MAP;
    for (size_t i = 0; !value->null && mr_type_is_nested(type) && i < value->list.count << is_map; i++) {
        if (is_map && i % 2 == 0 && value->list.items[i].null)
            return millrace_fail(call, "it gave a map with a null key");
        if (!mr_call_check_value(call, mr_type_item(type, i), &value->list.items[i]))
            return false;
    }
    return true;
}

static void round_floats(const mr_type *type, mr_value *value)
{
    if (value->null)
        return;
    if (type->kind == MR_FLOAT)
        value->real = (float)value->real;
    for (size_t i = 0; mr_type_is_nested(type) && i < value->list.count << (type->kind == MR_MAP); i++)
        round_floats(mr_type_item(type, i), (mr_value *)&value->list.items[i]);
}

mr_value mr_call_copy_value(const millrace_call *call, const mr_type *type, const mr_value *value)
{
    mr_value copy = mr_value_copy(type, value, call->arena);
    if (MR_UNLIKELY(call->has_unrounded_float))
        round_floats(type, &copy);
    return copy;
}

void millrace_emit(millrace_call *call, const millrace_value *row)
{
    const mr_type *type = call->routine->gives;
    mr_routine_kind kind = call->routine->kind;
    if (kind != MR_ROUTINE_TABLE && !call->ctx) {
        millrace_fail(call, "only a table function and a processor's handlers can emit rows");
        return;
    }
    mr_value whole = MR_LIST((const mr_value *)row, type->field_count);
    if (call->emitted_count == MR_VALUE_ITEMS_MAX)
        millrace_fail(call, "one call cannot emit more than %d rows", MR_VALUE_ITEMS_MAX);
    if (!call->failed && mr_call_check_value(call, type, &whole))
        MR_ARENA_PUSH(call->arena, call->emitted, call->emitted_count, mr_call_copy_value(call, type, &whole));
}
