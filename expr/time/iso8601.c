#include "expr/time/iso8601.h"

#include "expr/time/cursor.h"

#define MINUS_SIGN "\xE2\x88\x92"

enum { OFFSET_MAX_S = 18 * 3600, FRACTION_DIGITS_MAX = 18 };

static int64_t first_monday(int64_t year)
{
    int64_t fourth = mr_date_to_days((mr_date){ year, 1, 4 });
    return fourth - mr_weekday(fourth);
}

static bool scan_date(mr_bytes *rest, int64_t *days)
{
    int64_t year, part, day;
    if (!mr_cursor_number(rest, 4, 4, &year))
        return false;
    bool is_extended = mr_cursor_char(rest, '-');
    bool counts_weeks = mr_cursor_word(rest, "W");
    if (!counts_weeks && mr_cursor_count_digits(*rest, 4) == 3 && mr_cursor_number(rest, 3, 3, &day)) {
        *days = mr_date_to_days((mr_date){ year, 1, 1 }) + day - 1;
        return mr_date_of_days(*days).year == year;
    }
    size_t day_digits = counts_weeks ? 1 : 2;
    if (!mr_cursor_number(rest, 2, 2, &part) || mr_cursor_char(rest, '-') != is_extended ||
        !mr_cursor_number(rest, day_digits, day_digits, &day))
        return false;
    if (counts_weeks) {
        *days = first_monday(year) + (part - 1) * 7 + day - 1;
        return part >= 1 && day >= 1 && day <= 7 && *days < first_monday(year + 1);
    }
    mr_date date = { year, (int)part, (int)day };
    *days = mr_date_to_days(date);
    return mr_date_is_valid(date);
}

/* hh[:mm[:ss]] or hh[mm[ss]]. Returns the length of the last part's unit in seconds, or 0 if it is malformed. */
static int64_t scan_clock(mr_bytes *rest, int64_t *seconds)
{
    int64_t part, unit_s = 3600;
    if (!mr_cursor_number(rest, 2, 2, &part))
        return 0;
    *seconds = part * unit_s;
    bool is_extended = rest->size && rest->data[0] == ':';
    while (unit_s > 1 && (is_extended ? mr_cursor_char(rest, ':') : mr_cursor_count_digits(*rest, 1))) {
        unit_s /= 60;
        if (!mr_cursor_number(rest, 2, 2, &part) || part > 59 + (unit_s == 1))
            return 0;
        *seconds += MR_MIN(part, 59) * unit_s;
    }
    return unit_s;
}

static bool scan_time(mr_bytes *rest, int64_t *day_us)
{
    int64_t seconds, unit_s = scan_clock(rest, &seconds), digits;
    if (!unit_s)
        return false;
    *day_us = seconds * MR_US_PER_SECOND;
    if (mr_cursor_char(rest, '.') || mr_cursor_char(rest, ',')) {
        size_t count = mr_cursor_count_digits(*rest, FRACTION_DIGITS_MAX);
        if (!mr_cursor_number(rest, 1, count, &digits))
            return false;
        mr_cursor_skip(rest, mr_cursor_count_digits(*rest, SIZE_MAX));
        mr_int128 us = (mr_int128)digits * unit_s * MR_US_PER_SECOND;
        while (count--)
            us /= 10;
        *day_us += (int64_t)us;
    }
    return *day_us <= MR_US_PER_DAY;
}

static bool scan_offset(mr_bytes *rest, int32_t *offset_s)
{
    int64_t seconds = 0;
    if (!mr_cursor_word(rest, "Z")) {
        bool is_west = mr_cursor_char(rest, '-') || mr_cursor_word(rest, MINUS_SIGN);
        if ((!is_west && !mr_cursor_char(rest, '+')) || !scan_clock(rest, &seconds) || seconds > OFFSET_MAX_S)
            return false;
        seconds = is_west ? -seconds : seconds;
    }
    *offset_s = (int32_t)seconds;
    if (rest->size > 2 && rest->data[0] == '[' && rest->data[rest->size - 1] == ']')
        mr_cursor_skip(rest, rest->size);
    return true;
}

bool mr_iso8601_parse(mr_bytes rest, mr_iso8601_time *out)
{
    *out = (mr_iso8601_time){ 0 };
    if (!scan_date(&rest, &out->wall.days))
        return false;
    if (!rest.size)
        return true;
    if (!(mr_cursor_word(&rest, "T") || mr_cursor_char(&rest, ' ')) || !scan_time(&rest, &out->wall.day_us))
        return false;
    mr_cursor_char(&rest, ' ');
    out->has_offset = rest.size;
    return !rest.size || (scan_offset(&rest, &out->offset_s) && !rest.size);
}
