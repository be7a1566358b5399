/* expr/time/iso.c: dates and timestamps as casts and JSON have them, which is ISO 8601 with Spark's liberties. */
#include "expr/time/iso.h"

#include <stdlib.h>

#include "expr/convert.h"
#include "expr/numbers/numerals.h"
#include "expr/time/calendar.h"
#include "expr/time/cursor.h"
#include "expr/time/interval.h"
#include "expr/time/time_of_day.h"

/* [±]yyyy[-m[-d]]. Only a date that has its day may be followed by anything: a T or a space. */
static inline bool scan_date(mr_bytes *rest, size_t year_digits_max, int64_t *days)
{
    int sign = mr_cursor_sign(rest);
    int64_t year, month = 1, day = 1;
    if (!mr_cursor_number(rest, 4, year_digits_max, &year) ||
        (rest->size && !(mr_cursor_char(rest, '-') && mr_cursor_number(rest, 1, 2, &month))) ||
        (rest->size && !(mr_cursor_char(rest, '-') && mr_cursor_number(rest, 1, 2, &day))) ||
        (rest->size && rest->data[0] != 'T' && rest->data[0] != ' '))
        return false;
    mr_date date = { sign * year, (int)month, (int)day };
    if (!mr_date_is_valid(date))
        return false;
    *days = mr_date_to_days(date);
    return true;
}

/* h[:m[:s[.fraction][zone]]] */
static inline bool parse_time(mr_bytes rest, int64_t *day_us, const mr_zone **zone)
{
    int64_t hour, minute = 0, second = 0, us = 0;
    if (!mr_cursor_number(&rest, 1, 2, &hour) ||
        (rest.size && !(mr_cursor_char(&rest, ':') && mr_cursor_number(&rest, 1, 2, &minute))) ||
        (rest.size && !(mr_cursor_char(&rest, ':') && mr_cursor_number(&rest, 1, 2, &second))))
        return false;
    if (mr_cursor_char(&rest, '.'))
        mr_cursor_fraction(&rest, SIZE_MAX, &us);
    if (rest.size)
        *zone = rest.size == 1 && rest.data[0] == 'Z' ? mr_zone_utc() : mr_zone_find(mr_trim_blanks(rest));
    *day_us = ((hour * 60 + minute) * 60 + second) * MR_US_PER_SECOND + us;
    return *zone && hour < 24 && minute < 60 && second < 60;
}

/* Spark reads a time with no date as being today. */
static bool parse_time_today(mr_bytes rest, const mr_zone *zone, int64_t *instant_us)
{
    mr_wall_time wall;
    if ((!mr_cursor_char(&rest, 'T') && !memchr(rest.data, ':', rest.size)) || !parse_time(rest, &wall.day_us, &zone))
        return false;
    wall.days = mr_wall_time_at(zone, mr_wall_clock_us()).days;
    return mr_wall_time_to_instant(zone, wall, instant_us);
}

static bool parse_timestamp(mr_bytes text, const mr_type *type, const mr_zone *zone, int64_t *instant_us)
{
    mr_wall_time wall = { 0 };
    mr_bytes rest = text;
    if (!scan_date(&rest, 6, &wall.days))
        return type->kind == MR_TIMESTAMP && text.size && parse_time_today(text, zone, instant_us);
    if (rest.size && !parse_time((mr_bytes){ rest.data + 1, rest.size - 1 }, &wall.day_us, &zone))
        return false;
    return mr_wall_time_to_instant(mr_zone_for(type, zone), wall, instant_us);
}

bool mr_time_parse(mr_bytes text, const mr_type *type, const mr_zone *zone, mr_value *out)
{
    text = mr_trim_blanks(text);
    *out = MR_INTEGER(0);
    switch (type->kind) {
    case MR_DATE:
        return scan_date(&text, 7, &out->integer) && out->integer == (int32_t)out->integer;
    case MR_TIMESTAMP:
    case MR_TIMESTAMP_NTZ:
        return parse_timestamp(text, type, zone, &out->integer);
    case MR_TIME:
        return mr_time_of_day_parse(text, type, &out->integer);
    case MR_CALENDAR:
        return mr_interval_parse(text, out);
    default:
        return !mr_interval_parse_as(text, type, &out->integer);
    }
}

/* Three numbers of two digits each, as 12:00:59 and the end of 2024-01-31 are. */
static inline char *put_three_pairs(char *at, unsigned first, unsigned second, unsigned third, char separator)
{
    at[2] = at[5] = separator;
    mr_put_pair(at, first);
    mr_put_pair(at + 3, second);
    return mr_put_pair(at + 6, third);
}

static inline char *put_date(char *at, int64_t days)
{
    mr_date date = mr_date_of_days(days);
    uint64_t year = date.year;
    if (MR_UNLIKELY(year > 9999)) {
        *at++ = date.year < 0 ? '-' : '+';
        year = imaxabs(date.year);
    }
    at = MR_LIKELY(year <= 9999) ? mr_put_pair(at, (unsigned)year / 100) : mr_put_unsigned(at, year / 100);
    return put_three_pairs(at, year % 100, date.month, date.day, '-');
}

/* Writes the time to the second, and gives the microseconds that are left. */
static inline __attribute__((always_inline)) char *put_to_the_second(char *at, int64_t instant_us, int32_t offset_s,
                                                                     char separator, unsigned *us)
{
    mr_wall_time wall = offset_s || instant_us < 0
                            ? mr_wall_time_at_offset(instant_us, offset_s)
                            : (mr_wall_time){ instant_us / MR_US_PER_DAY, instant_us % MR_US_PER_DAY };
    unsigned day_s = (uint64_t)wall.day_us / MR_US_PER_SECOND, day_minutes = day_s / 60;
    *us = (uint64_t)wall.day_us % MR_US_PER_SECOND;
    at = put_date(at, wall.days);
    *at = separator;
    return put_three_pairs(at + 1, day_minutes / 60, day_minutes % 60, day_s % 60, ':');
}

void mr_time_format(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone)
{
    if (type->kind == MR_DATE) {
        mr_time_format_iso(out, type, value->integer, zone);
    } else if (type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ) {
        unsigned us;
        char *end = put_to_the_second(mr_buf_reserve(out, MR_TIME_ISO_ROOM), value->integer,
                                      mr_zone_offset_s(mr_zone_for(type, zone), value->integer), ' ', &us);
        out->size = end - out->data;
        mr_put_fraction(out, us);
    } else if (type->kind == MR_TIME) {
        mr_time_of_day_format(out, value->integer);
    } else {
        mr_interval_format(out, type, value);
    }
}

char *mr_time_put_iso(char *at, mr_kind kind, int64_t value, const mr_zone *zone)
{
    if (kind == MR_DATE)
        return put_date(at, value);
    unsigned us;
    int32_t offset_s = kind == MR_TIMESTAMP ? mr_zone_offset_s(zone, value) : 0;
    at = put_to_the_second(at, value, offset_s, 'T', &us);
    unsigned ms = us / MR_US_PER_MS;
    at[0] = '.';
    at[1] = (char)('0' + ms / 100);
    at = mr_put_pair(at + 2, ms % 100);
    if (kind != MR_TIMESTAMP)
        return at;
    if (offset_s > -60 && offset_s < 60) {
        *at = 'Z';
        return at + 1;
    }
    unsigned minutes = abs(offset_s) / 60;
    at[0] = offset_s < 0 ? '-' : '+';
    at[3] = ':';
    mr_put_pair(at + 1, minutes / 60);
    return mr_put_pair(at + 4, minutes % 60);
}

void mr_time_format_iso(mr_buf *out, const mr_type *type, int64_t value, const mr_zone *zone)
{
    char *end = mr_time_put_iso(mr_buf_reserve(out, MR_TIME_ISO_ROOM), type->kind, value, zone);
    out->size = end - out->data;
}
