/* Exact results can need twice the 38 digits of their operands. So each operation first tries 128 bits, and otherwise
 * works on a sign and a 256-bit magnitude, which holds 77 digits, and rounds once at the end. */
#include "expr/numbers/decimal.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "expr/numbers/real.h"

typedef unsigned __int128 uint128;

enum { LIMBS = 4, LIMB_DIGITS = 19, EXACT_DOUBLE_DIGITS = 22 };

typedef struct {
    uint64_t limbs[LIMBS]; /* Lowest first. */
} wide;

#define TEN_POWERS(x)                                                                                                  \
    (x), (x)*10, (x)*100, (x)*1000, (x)*10000, (x)*100000, (x)*1000000, (x)*10000000, (x)*100000000, (x)*1000000000
#define E10 ((uint128)10000000000)
static const uint128 powers[] = { TEN_POWERS((uint128)1), TEN_POWERS(E10), TEN_POWERS((E10 * E10)),
                                  TEN_POWERS((E10 * E10 * E10)) };

mr_int128 mr_decimal_power_of_ten(int exponent)
{
    return (mr_int128)powers[exponent];
}

static uint128 magnitude(mr_int128 a)
{
    return a < 0 ? -(uint128)a : (uint128)a;
}

static bool is_short(mr_int128 a)
{
    return a == (int64_t)a;
}

int mr_decimal_digits(mr_int128 a)
{
    int digits = 1;
    while (digits <= MR_DECIMAL_DIGITS && magnitude(a) >= powers[digits])
        digits++;
    return digits;
}

static wide widen(uint128 a)
{
    return (wide){ { (uint64_t)a, (uint64_t)(a >> 64) } };
}

static bool is_narrow(const wide *a)
{
    return !a->limbs[2] && !a->limbs[3];
}

static uint128 narrow(const wide *a)
{
    return (uint128)a->limbs[1] << 64 | a->limbs[0];
}

/* False if it overflows. */
static bool wide_multiply(wide *a, uint128 factor)
{
    uint64_t product[LIMBS + 2] = { 0 };
    for (int j = 0; j < 2; j++, factor >>= 64) {
        uint128 carry = 0;
        for (int i = 0; i < LIMBS; i++) {
            carry += (uint128)a->limbs[i] * (uint64_t)factor + product[i + j];
            product[i + j] = (uint64_t)carry;
            carry >>= 64;
        }
        product[LIMBS + j] = (uint64_t)carry;
    }
    memcpy(a->limbs, product, sizeof a->limbs);
    return !product[LIMBS] && !product[LIMBS + 1];
}

static bool wide_shift_up(wide *a, int digits)
{
    for (; digits > 0; digits -= MR_DECIMAL_DIGITS)
        if (!wide_multiply(a, powers[MR_MIN(digits, MR_DECIMAL_DIGITS)]))
            return false;
    return true;
}

/* In two's complement, as are wide_negate and the sum in mr_decimal_add. */
static void wide_add(wide *a, wide b)
{
    uint128 carry = 0;
    for (int i = 0; i < LIMBS; i++) {
        carry += (uint128)a->limbs[i] + b.limbs[i];
        a->limbs[i] = (uint64_t)carry;
        carry >>= 64;
    }
}

static void wide_negate(wide *a)
{
    for (int i = 0; i < LIMBS; i++)
        a->limbs[i] = ~a->limbs[i];
    wide_add(a, widen(1));
}

/* Returns the rest. The divisor is below 2^127. */
static uint128 wide_divide(wide *a, uint128 divisor)
{
    uint128 rest = 0;
    if (is_narrow(a)) {
        rest = narrow(a) % divisor;
        *a = widen(narrow(a) / divisor);
        return rest;
    }
    int step_bits = 64; /* The most bits that can be shifted into the remainder without overflow. */
    while (divisor >> (128 - step_bits))
        step_bits /= 2;
    for (int i = LIMBS - 1; i >= 0; i--) {
        uint128 quotient = 0;
        for (int shift = 64 - step_bits; shift >= 0; shift -= step_bits) {
            rest = rest << step_bits | ((a->limbs[i] >> shift) & (UINT64_MAX >> (64 - step_bits)));
            quotient = quotient << step_bits | rest / divisor;
            rest %= divisor;
        }
        a->limbs[i] = (uint64_t)quotient;
    }
    return rest;
}

static void wide_divide_rounding(wide *a, uint128 divisor)
{
    uint128 rest = wide_divide(a, divisor);
    wide_add(a, widen(rest >= divisor - rest));
}

static bool finish(wide a, bool negative, int scale, const mr_type *to, mr_int128 *out)
{
    int excess = scale - to->scale;
    for (; excess > LIMB_DIGITS; excess -= LIMB_DIGITS)
        wide_divide(&a, powers[LIMB_DIGITS]);
    if (excess > 0)
        wide_divide_rounding(&a, powers[excess]);
    if (!wide_shift_up(&a, -excess) || !is_narrow(&a) || narrow(&a) >= powers[to->precision])
        return false;
    *out = negative ? -(mr_int128)narrow(&a) : (mr_int128)narrow(&a);
    return true;
}

bool mr_decimal_rescale(mr_int128 a, int a_scale, const mr_type *to, mr_int128 *out)
{
    int growth = to->scale - a_scale;
    if (growth > 0 && growth < LIMB_DIGITS && is_short(a))
        a = (mr_int128)(int64_t)a * (int64_t)powers[growth];
    else if (growth < 0 && -growth < LIMB_DIGITS && is_short(a))
        a = mr_decimal_drop_digits(a, -growth, MR_ROUND_HALF_UP);
    else if (growth != 0)
        return finish(widen(magnitude(a)), a < 0, a_scale, to, out);
    *out = a;
    return magnitude(a) < powers[to->precision];
}

static wide signed_at_scale(mr_int128 a, int growth)
{
    wide scaled = widen(magnitude(a));
    wide_shift_up(&scaled, growth);
    if (a < 0)
        wide_negate(&scaled);
    return scaled;
}

bool mr_decimal_add(mr_int128 a, int a_scale, mr_int128 b, int b_scale, const mr_type *to, mr_int128 *out)
{
    int scale = MR_MAX(a_scale, b_scale), a_growth = scale - a_scale, b_growth = scale - b_scale;
    mr_int128 sum;
    if (a_scale == b_scale && !__builtin_add_overflow(a, b, &sum))
        return mr_decimal_rescale(sum, scale, to, out);
    if (is_short(a) && is_short(b) && a_growth + b_growth < LIMB_DIGITS)
        return mr_decimal_rescale(a * (int64_t)powers[a_growth] + b * (int64_t)powers[b_growth], scale, to, out);

    wide total = signed_at_scale(a, a_growth);
    wide_add(&total, signed_at_scale(b, b_growth));
    bool negative = total.limbs[LIMBS - 1] >> 63;
    if (negative)
        wide_negate(&total);
    return finish(total, negative, scale, to, out);
}

bool mr_decimal_multiply(mr_int128 a, int a_scale, mr_int128 b, int b_scale, const mr_type *to, mr_int128 *out)
{
    if (is_short(a) && is_short(b))
        return mr_decimal_rescale((mr_int128)(int64_t)a * (int64_t)b, a_scale + b_scale, to, out);
    wide product = widen(magnitude(a));
    wide_multiply(&product, magnitude(b));
    return finish(product, (a < 0) != (b < 0), a_scale + b_scale, to, out);
}

bool mr_decimal_divide(mr_int128 a, int a_scale, mr_int128 nonzero, int b_scale, const mr_type *to, mr_int128 *out)
{
    int scale = MR_MAX(to->scale, a_scale - b_scale);
    wide quotient = widen(magnitude(a));
    if (!wide_shift_up(&quotient, scale - a_scale + b_scale))
        return false;
    if (scale == to->scale)
        wide_divide_rounding(&quotient, magnitude(nonzero));
    else
        wide_divide(&quotient, magnitude(nonzero));
    return finish(quotient, (a < 0) != (nonzero < 0), scale, to, out);
}

static uint128 divide_aligned(mr_int128 a, int a_scale, mr_int128 b, int b_scale, wide *quotient)
{
    wide divisor = widen(magnitude(b));
    *quotient = widen(magnitude(a));
    wide_shift_up(quotient, b_scale - a_scale);
    wide_shift_up(&divisor, a_scale - b_scale);
    if (is_narrow(&divisor) && narrow(&divisor) < powers[MR_DECIMAL_DIGITS])
        return wide_divide(quotient, narrow(&divisor));
    *quotient = widen(0);
    return magnitude(a);
}

bool mr_decimal_quotient(mr_int128 a, int a_scale, mr_int128 nonzero, int b_scale, mr_int128 *out)
{
    static const mr_type whole = { .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS };
    wide quotient;
    divide_aligned(a, a_scale, nonzero, b_scale, &quotient);
    return finish(quotient, (a < 0) != (nonzero < 0), 0, &whole, out);
}

mr_int128 mr_decimal_remainder(mr_int128 a, int a_scale, mr_int128 nonzero, int b_scale)
{
    wide quotient;
    mr_int128 rest = (mr_int128)divide_aligned(a, a_scale, nonzero, b_scale, &quotient);
    return a < 0 ? -rest : rest;
}

mr_int128 mr_decimal_drop_digits(mr_int128 a, int64_t digits, mr_rounding rounding)
{
    uint128 unit = digits > MR_DECIMAL_DIGITS ? ~(uint128)0 : powers[digits], size = magnitude(a);
    uint128 kept = (size | unit) >> 64 ? size / unit : (uint64_t)size / (uint64_t)unit, rest = size - kept * unit;
    if (rounding == MR_ROUND_HALF_UP)
        kept += rest >= unit - rest;
    else if (rounding == MR_ROUND_HALF_EVEN)
        kept += rest > unit - rest || (rest == unit - rest && kept % 2);
    else
        kept += rest && (a < 0) == (rounding == MR_ROUND_FLOOR);
    return a < 0 ? -(mr_int128)kept : (mr_int128)kept;
}

bool mr_decimal_from_double(double number, const mr_type *to, mr_int128 *out)
{
    if (!isfinite(number))
        return false;
    mr_real_digits real = mr_real_shortest(number, false);
    return mr_decimal_rescale(real.digits, -real.exponent, to, out);
}

/* A number's text from its first digit that is not 0, and how many digits from there stand before the point. */
typedef struct {
    const char *first, *end;
    int64_t whole_digits;
    bool negative;
} numeral;

static bool scan_sign(const char **at, const char *end)
{
    bool negative = *at < end && **at == '-';
    *at += negative || (*at < end && **at == '+');
    return negative;
}

static bool scan_exponent(const char *at, const char *end, int64_t *exponent)
{
    if (tolower((unsigned char)*at++) != 'e')
        return false;
    bool negative = scan_sign(&at, end);
    const char *first = at;
    for (; at < end && isdigit((unsigned char)*at) && *exponent <= INT32_MAX; at++)
        *exponent = *exponent * 10 + (*at - '0');
    bool valid = at == end && at > first && *exponent <= INT32_MAX;
    *exponent = negative ? -*exponent : *exponent;
    return valid;
}

static bool scan_numeral(mr_bytes text, numeral *number)
{
    if (!text.size)
        return false;
    const char *at = text.data, *end = at + text.size;
    *number = (numeral){ .negative = scan_sign(&at, end) };
    bool after_point = false, has_digit = false;
    for (; at < end && (isdigit((unsigned char)*at) || (*at == '.' && !after_point)); at++) {
        if (*at == '.') {
            after_point = true;
            continue;
        }
        has_digit = true;
        if (!number->first && *at != '0')
            number->first = at;
        number->whole_digits += number->first ? !after_point : -after_point;
    }
    number->end = at;
    int64_t exponent = 0;
    if (!has_digit || (at < end && !scan_exponent(at, end, &exponent)))
        return false;
    number->whole_digits = number->first ? number->whole_digits + exponent : 0;
    number->first = number->first ? number->first : at;
    return true;
}

static int next_digit(numeral *number)
{
    number->first += number->first < number->end && *number->first == '.';
    return number->first < number->end ? *number->first++ - '0' : 0;
}

bool mr_decimal_parse(mr_bytes text, const mr_type *to, mr_int128 *out)
{
    numeral number;
    if (!scan_numeral(text, &number) || number.whole_digits + to->scale > to->precision)
        return false;
    int64_t wanted = number.whole_digits + to->scale;
    mr_int128 unscaled = 0;
    for (int64_t i = 0; i < wanted; i++)
        unscaled = unscaled * 10 + next_digit(&number);
    unscaled += wanted >= 0 && next_digit(&number) >= 5;
    *out = number.negative ? -unscaled : unscaled;
    return (uint128)unscaled < powers[to->precision];
}

bool mr_decimal_whole_digits(mr_bytes text, int64_t *digits)
{
    numeral number = { 0 };
    bool valid = scan_numeral(text, &number);
    *digits = number.whole_digits;
    return valid;
}

/* Writes backward from `end`, and returns where it stopped. */
static char *write_digits(char *end, mr_int128 a, int scale)
{
    uint128 rest = magnitude(a);
    int place = 0;
    do {
        if (place == scale && scale > 0)
            *--end = '.';
        uint128 tens = rest >> 64 ? rest / 10 : (uint64_t)rest / 10;
        *--end = (char)('0' + (int)(rest - tens * 10));
        rest = tens;
    } while (place++ < scale || rest);
    if (a < 0)
        *--end = '-';
    return end;
}

void mr_decimal_format(mr_buf *out, mr_int128 a, int scale)
{
    char text[2 * MR_DECIMAL_DIGITS + 8], *end = text + sizeof text;
    const char *start = write_digits(end, a, scale);
    mr_buf_append(out, start, (size_t)(end - start));
}

static double real_by_text(mr_int128 a, int scale, bool single)
{
    char text[64], *exponent = text + 48;
    const char *start = write_digits(exponent, a, 0), *end = exponent + snprintf(exponent, 16, "e%d", -scale);
    double number;
    mr_real_parse(start, (size_t)(end - start), single, &number);
    return number;
}

double mr_decimal_to_double(mr_int128 a, int scale)
{
    /* Both are exact as doubles, so the one division rounds correctly. */
    if (magnitude(a) >> 53 == 0 && scale >= 0 && scale <= EXACT_DOUBLE_DIGITS)
        return (double)(int64_t)a / (scale < LIMB_DIGITS ? (double)(int64_t)powers[scale] : (double)powers[scale]);
    return real_by_text(a, scale, false);
}

float mr_decimal_to_float(mr_int128 a, int scale)
{
    return (float)real_by_text(a, scale, true);
}

void mr_decimal_format_as_java(mr_buf *out, mr_int128 unscaled, int scale)
{
    mr_int128 magnitude = unscaled < 0 ? -unscaled : unscaled;
    if (scale <= 6 || magnitude >= mr_decimal_power_of_ten(scale - 6)) {
        mr_decimal_format(out, unscaled, scale);
        return;
    }
    int fraction_digits = 0;
    while (magnitude >= mr_decimal_power_of_ten(fraction_digits + 1))
        fraction_digits++;
    mr_decimal_format(out, unscaled, fraction_digits);
    mr_buf_printf(out, "E%d", fraction_digits - scale);
}
