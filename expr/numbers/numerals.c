#include "expr/numbers/numerals.h"

#include <math.h>

#include "expr/numbers/real.h"

#define E8 UINT64_C(100000000)
#define FIVE_POWERS(x) (x), (x)*10, (x)*100, (x)*1000, (x)*10000
#define TEN_PAIRS(x) x "0" x "1" x "2" x "3" x "4" x "5" x "6" x "7" x "8" x "9"

const uint64_t mr_powers_of_ten[] = { FIVE_POWERS(UINT64_C(1)), FIVE_POWERS(UINT64_C(100000)), FIVE_POWERS(E8 * 100),
                                      FIVE_POWERS(E8 * 10000000) };

const char mr_digit_pairs[200] = TEN_PAIRS("0") TEN_PAIRS("1") TEN_PAIRS("2") TEN_PAIRS("3") TEN_PAIRS("4")
    TEN_PAIRS("5") TEN_PAIRS("6") TEN_PAIRS("7") TEN_PAIRS("8") TEN_PAIRS("9");

char *mr_put_long_unsigned(char *at, uint64_t number)
{
    return mr_put_split(mr_put_unsigned(at, number / E8), mr_split_digits((uint32_t)(number % E8)), 0);
}

char *mr_put_decimal(char *at, int64_t unscaled, unsigned scale)
{
    uint64_t magnitude = unscaled < 0 ? -(uint64_t)unscaled : (uint64_t)unscaled, digits;
    *at = '-';
    at += unscaled < 0;
    if (magnitude < E8) {
        digits = mr_split_digits((uint32_t)magnitude);
        at = mr_put_split(at, digits, mr_leading_zeros(digits, scale + 1));
    } else {
        digits = mr_split_digits((uint32_t)(magnitude % E8));
        at = mr_put_split(mr_put_unsigned(at, magnitude / E8), digits, 0);
    }
    if (!scale)
        return at;
    at -= scale;
    *at = '.';
    return mr_put_split(at + 1, digits, 8 - scale);
}

/* Most doubles were once short decimals. No two decimals of 15 digits give the same double, so one that reads back as
 * the number is the shortest, once its last zeros are gone. NULL if there is none with 8 digits after the point. */
static char *put_short_double(char *at, double magnitude)
{
    if (!(magnitude >= 1e-3 && magnitude < 1e7))
        return NULL;
    int64_t scaled = (int64_t)(magnitude * 1e8 + 0.5); /* NOLINT(bugprone-incorrect-roundings): it is checked. */
    if ((double)scaled / 1e8 != magnitude)
        return NULL;
    uint64_t fraction = mr_split_digits((uint32_t)((uint64_t)scaled % E8));
    at = mr_put_unsigned(at, (uint64_t)scaled / E8);
    *at = '.';
    return mr_put_split(at + 1, fraction, 0) - __builtin_clzll(fraction | 1) / 8;
}

/* With at least one digit on each side of the point, which has at most 7 digits before it or 2 zeros after it. */
static char *put_pointed(char *at, const char *digits, int count, int before_point)
{
    memset(at, '0', 16);
    if (before_point <= 0) {
        at[1] = '.';
        return mempcpy(at + 2 - before_point, digits, count);
    }
    memcpy(at, digits, MR_MIN(count, before_point));
    at += before_point;
    *at++ = '.';
    return count > before_point ? mempcpy(at, digits + before_point, count - before_point) : at + 1;
}

char *mr_put_real(char *at, double finite, bool single)
{
    *at = '-';
    at += signbit(finite) != 0;
    char *end = single ? NULL : put_short_double(at, fabs(finite));
    if (end)
        return end;
    mr_real_digits real = mr_real_shortest(fabs(finite), single);
    char digits[MR_NUMERAL_ROOM];
    int count = (int)(mr_put_unsigned(digits, (uint64_t)real.digits) - digits), before_point = count + real.exponent;
    if (before_point > -3 && before_point <= 7)
        return put_pointed(at, digits, count, before_point);
    at = put_pointed(at, digits, count, 1);
    *at = 'E';
    return mr_put_integer(at + 1, before_point - 1);
}
