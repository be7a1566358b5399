#include "expr/time/time_of_day.h"

#include "expr/convert.h"
#include "expr/numbers/decimal.h"
#include "expr/text/utf8.h"
#include "expr/time/cursor.h"

int64_t mr_time_of_day_truncate(const mr_type *type, int64_t day_us)
{
    return day_us - day_us % (int64_t)mr_decimal_power_of_ten(MR_TIME_DIGITS - type->precision);
}

bool mr_time_of_day_parse(mr_bytes text, const mr_type *type, int64_t *day_us)
{
    int64_t hour, minute = 0, second = 0, us = 0;
    bool is_marked = mr_cursor_char(&text, 'T');
    if (!mr_cursor_number(&text, 1, 2, &hour))
        return false;
    bool has_minute = mr_cursor_char(&text, ':');
    if (has_minute ? !mr_cursor_number(&text, 1, 2, &minute) : !is_marked)
        return false;
    if (has_minute && mr_cursor_char(&text, ':')) {
        if (!mr_cursor_number(&text, 1, 2, &second))
            return false;
        if (mr_cursor_char(&text, '.'))
            mr_cursor_fraction(&text, SIZE_MAX, &us);
    }
    text = mr_trim_blanks(text);
    if (text.size) {
        if (!mr_bytes_among(text, "AM|PM") || hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + (mr_bytes_among(text, "PM") ? 12 : 0);
    }
    *day_us = mr_time_of_day_truncate(type, ((hour * 60 + minute) * 60 + second) * MR_US_PER_SECOND + us);
    return hour < 24 && minute < 60 && second < 60;
}

void mr_time_of_day_format(mr_buf *out, int64_t day_us)
{
    mr_put_digits(out, day_us / MR_US_PER_HOUR, 2);
    mr_buf_byte(out, ':');
    mr_put_digits(out, day_us / MR_US_PER_MINUTE % 60, 2);
    mr_buf_byte(out, ':');
    mr_put_digits(out, day_us / MR_US_PER_SECOND % 60, 2);
    mr_put_fraction(out, day_us % MR_US_PER_SECOND);
}
