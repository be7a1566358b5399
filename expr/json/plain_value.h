/* expr/json/plain_value.h: scalars that are spelt as most writers spell them, straight into values.
 *
 * As in plain.h, a reader returns the value's end or NULL. After NULL, `out` is as it was. A value that is read here is
 * the one that decode.c would make of its token, whether strict or lenient; tests/fuzz/json_agreement.h checks that. */
#pragma once

#include "expr/json/scalar.h"
#include "expr/json/shape.h"
#include "expr/numbers/real.h"

const char *mr_json_plain_time(const char *at, const char *end, mr_kind kind, const mr_json_options *options,
                               int64_t *out);

MR_INLINE bool mr_json_plain_decimal(const mr_json_number *number, const mr_type *type, mr_int128 *out)
{
    size_t missing = type->scale - number->scale; /* It wraps if there are too many. */
    if (missing >= MR_WORD_DIGITS_MAX || number->digits + missing > type->precision)
        return false;
    *out = (mr_int128)number->unscaled * (int64_t)mr_powers_of_ten[missing];
    return true;
}

/* The sign of a zero depends on its spelling, so that is left to the scanner. */
MR_INLINE const char *mr_json_plain_real(const char *at, const char *end, bool single, double *out)
{
    mr_json_number number;
    const char *next = mr_json_plain_number(at, end, &number);
    if (!next || (number.negative && !number.unscaled))
        return NULL;
    if (!mr_json_exact_real(number.unscaled, number.scale, single, out))
        MR_ASSERT(mr_real_parse(at, next - at, single, out));
    return next;
}

MR_INLINE const char *mr_json_plain_scalar(const char *at, const char *end, const mr_json_shape *shape,
                                           const mr_json_options *options, mr_value *out)
{
    const char *next;
    mr_json_number number;
    switch (shape->plain_kind) {
    case MR_STRING:
        if (!(next = mr_json_plain_string(at, end)))
            return NULL;
        out->bytes = (mr_bytes){ at + 1, next - at - 2 };
        break;
    case MR_BOOLEAN:
        if (!(next = mr_json_plain_word(at, end, MR_BYTES("true"))) &&
            !(next = mr_json_plain_word(at, end, MR_BYTES("false"))))
            return NULL;
        out->integer = *at == 't';
        break;
    case MR_TINYINT ... MR_BIGINT:
        if (!(next = mr_json_plain_number(at, end, &number)) || number.scale ||
            (shape->plain_kind != MR_BIGINT && !mr_integer_fits(number.unscaled, shape->type)))
            return NULL;
        out->integer = number.unscaled;
        break;
    case MR_FLOAT:
    case MR_DOUBLE:
        if (!(next = mr_json_plain_real(at, end, shape->plain_kind == MR_FLOAT, &out->real)))
            return NULL;
        break;
    case MR_DECIMAL:
        if (!(next = mr_json_plain_number(at, end, &number)) ||
            !mr_json_plain_decimal(&number, shape->type, &out->decimal))
            return NULL;
        break;
    case MR_DATE ... MR_TIMESTAMP_NTZ:
        if (!(next = mr_json_plain_time(at, end, shape->plain_kind, options, &out->integer)))
            return NULL;
        break;
    default:
        return NULL;
    }
    out->null = false;
    return next;
}
