/* Numeric literals: the suffix, the point and the exponent choose the type. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "expr/bind.h"
#include "expr/convert.h"
#include "expr/numbers/decimal.h"

static mr_expr *bind_decimal(mr_binder *binder, mr_bytes text, mr_span where)
{
    const char *digits = mr_arena_string(binder->arena, text), *point = strchr(digits, '.');
    const char *exponent = digits + strcspn(digits, "eE");
    int64_t whole = 0, scale = 0;
    bool valid = mr_decimal_whole_digits(text, &whole);
    if (valid)
        scale = MR_MAX((point ? exponent - point - 1 : 0) - (*exponent ? strtoll(exponent + 1, NULL, 10) : 0), 0);
    int64_t precision = MR_MAX(MR_MAX(whole, 0) + scale, 1);
    mr_value value = MR_UNSCALED(0);
    if (valid && precision <= MR_DECIMAL_DIGITS) {
        const mr_type *type = mr_type_decimal(binder->arena, (int)precision, (int)scale);
        if (mr_decimal_parse(text, type, &value.decimal))
            return mr_bind_constant(binder, type, value, where);
    }
    mr_bind_fail(binder, where, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "a decimal cannot have more than %d digits",
                 MR_DECIMAL_DIGITS);
    mr_error_hint(binder->error, "End the number with D to make it a DOUBLE.");
    return NULL;
}

static mr_expr *bind_as(mr_binder *binder, mr_bytes text, const mr_type *type, mr_span where)
{
    mr_value value;
    if (mr_value_parse(text, type, NULL, &value) && !(mr_type_is_real(type) && isinf(value.real)))
        return mr_bind_constant(binder, type, value, where);
    mr_bind_fail(binder, where, "INVALID_NUMERIC_LITERAL_RANGE", "this number is outside the range of %s",
                 mr_type_sql(binder->arena, type));
    return NULL;
}

mr_expr *mr_bind_number(mr_binder *binder, mr_bytes text, mr_span where)
{
    static const char suffixes[] = "YSLFD";
    static const mr_type *const types[] = { &mr_type_tinyint, &mr_type_smallint, &mr_type_bigint, &mr_type_float,
                                            &mr_type_double };
    if (text.size > 2 && strncasecmp(text.data + text.size - 2, "BD", 2) == 0)
        return bind_decimal(binder, (mr_bytes){ text.data, text.size - 2 }, where);
    const char *suffix = memchr(suffixes, toupper((unsigned char)text.data[text.size - 1]), MR_COUNT(types));
    if (suffix)
        return bind_as(binder, (mr_bytes){ text.data, text.size - 1 }, types[suffix - suffixes], where);
    if (memchr(text.data, 'e', text.size) || memchr(text.data, 'E', text.size))
        return bind_as(binder, text, &mr_type_double, where);
    mr_value value;
    if (!mr_value_parse(text, &mr_type_bigint, NULL, &value))
        return bind_decimal(binder, text, where);
    return mr_bind_constant(binder, value.integer == (int32_t)value.integer ? &mr_type_int : &mr_type_bigint, value,
                            where);
}
