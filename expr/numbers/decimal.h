/* expr/numbers/decimal.h: decimals of up to 38 digits, as an unscaled integer whose scale the type holds.
 * Each operation gives the exact result rounded half up to the scale of `to`, and false if that does not fit `to`. */
#pragma once

#include "expr/value.h"

MR_MUST_USE bool mr_decimal_rescale(mr_int128 a, int a_scale, const mr_type *to, mr_int128 *out);
MR_MUST_USE bool mr_decimal_add(mr_int128 a, int a_scale, mr_int128 b, int b_scale, const mr_type *to, mr_int128 *out);
MR_MUST_USE bool mr_decimal_multiply(mr_int128 a, int a_scale, mr_int128 b, int b_scale, const mr_type *to,
                                     mr_int128 *out);
MR_MUST_USE bool mr_decimal_divide(mr_int128 a, int a_scale, mr_int128 nonzero, int b_scale, const mr_type *to,
                                   mr_int128 *out);
MR_MUST_USE bool mr_decimal_from_double(double number, const mr_type *to, mr_int128 *out);
MR_MUST_USE bool mr_decimal_parse(mr_bytes text, const mr_type *to, mr_int128 *out); /* -12.50, 1e3: no spaces. */

/* Division that cuts toward zero. The quotient is false above 38 digits. The rest has the larger of the two scales. */
MR_MUST_USE bool mr_decimal_quotient(mr_int128 a, int a_scale, mr_int128 nonzero, int b_scale, mr_int128 *out);
mr_int128 mr_decimal_remainder(mr_int128 a, int a_scale, mr_int128 nonzero, int b_scale);

typedef enum { MR_ROUND_HALF_UP, MR_ROUND_HALF_EVEN, MR_ROUND_FLOOR, MR_ROUND_CEILING } mr_rounding;

/* a / 10^digits, for any count of digits that is not negative. */
mr_int128 mr_decimal_drop_digits(mr_int128 a, int64_t digits, mr_rounding rounding);

/* Why mr_decimal_parse failed: false if the text is no number, or else how many digits it has before the point. */
MR_MUST_USE bool mr_decimal_whole_digits(mr_bytes text, int64_t *digits);

int mr_decimal_digits(mr_int128 a);              /* At least 1. */
mr_int128 mr_decimal_power_of_ten(int exponent); /* 0 to 38. */
double mr_decimal_to_double(mr_int128 a, int scale);
float mr_decimal_to_float(mr_int128 a, int scale);
void mr_decimal_format(mr_buf *out, mr_int128 a, int scale);                /* With no exponent. */
void mr_decimal_format_as_java(mr_buf *out, mr_int128 unscaled, int scale); /* As BigDecimal.toString: 1.50, 1E-8. */
