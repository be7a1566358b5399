/* expr/decimal.h: decimals of up to 38 digits, as an unscaled integer whose scale the type holds.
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

mr_int128 mr_decimal_power_of_ten(int exponent); /* 0 to 38. */
double mr_decimal_to_double(mr_int128 a, int scale);
void mr_decimal_format(mr_buf *out, mr_int128 a, int scale); /* With no exponent. */
