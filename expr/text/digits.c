#include "expr/text/digits.h"

#include <math.h>

#include "expr/numbers/decimal.h"
#include "expr/numbers/real.h"

static void drop_last_zeros(mr_digits *number)
{
    while (number->count && number->digits[number->count - 1] == '0')
        number->count--;
    if (!number->count)
        number->point = 0;
}

mr_digits mr_digits_of(const mr_type *type, const mr_value *number)
{
    mr_int128 unscaled = type->kind == MR_DECIMAL ? number->decimal : number->integer;
    mr_digits result = { .negative = unscaled < 0, .point = -type->scale };
    if (type->kind == MR_FLOAT || type->kind == MR_DOUBLE) {
        mr_real_digits shortest = mr_real_shortest(fabs(number->real), false);
        result = (mr_digits){ .negative = signbit(number->real), .point = shortest.exponent };
        unscaled = shortest.digits;
    }
    unscaled = unscaled < 0 ? -unscaled : unscaled;
    result.count = mr_decimal_digits(unscaled);
    result.point += result.count;
    for (int i = result.count; i--; unscaled /= 10)
        result.digits[i] = (char)('0' + unscaled % 10);
    drop_last_zeros(&result);
    return result;
}

static char digit_at(const mr_digits *number, int index)
{
    return index >= 0 && index < number->count ? number->digits[index] : '0';
}

void mr_digits_round(mr_digits *number, int count, mr_tie tie)
{
    if (count >= number->count)
        return;
    bool up = digit_at(number, count) >= '5';
    if (digit_at(number, count) == '5' && count + 1 == number->count)
        up = tie == MR_TIE_UP || (tie == MR_TIE_EVEN && digit_at(number, count - 1) % 2);
    number->count = MR_MAX(count, 0);
    while (up && number->count && number->digits[number->count - 1] == '9')
        number->count--;
    if (up && !number->count) {
        number->digits[number->count++] = '0';
        number->point++;
    }
    if (up)
        number->digits[number->count - 1]++;
    drop_last_zeros(number);
}

void mr_digits_put_whole(mr_buf *out, const mr_digits *number, int width, int group_size)
{
    for (int place = width; place > 0; place--) {
        mr_buf_byte(out, digit_at(number, number->point - place));
        if (group_size && place > 1 && (place - 1) % group_size == 0)
            mr_buf_byte(out, ',');
    }
}

void mr_digits_put_fraction(mr_buf *out, const mr_digits *number, int width)
{
    for (int place = 0; place < width; place++)
        mr_buf_byte(out, digit_at(number, number->point + place));
}
