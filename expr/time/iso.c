/* expr/time/iso.c: dates and timestamps as casts and JSON have them, which is ISO 8601 with Spark's liberties. */
#include "expr/convert.h"
#include "expr/time/calendar.h"
#include "expr/time/interval.h"
#include "expr/time/scan.h"

/* [±]yyyy[-m[-d]]. Only a date that has its day may be followed by anything: a T or a space. */
static inline bool scan_date(mr_bytes *rest, size_t year_digits_max, int64_t *days)
{
    int sign = mr_scan_sign(rest);
    int64_t year, month = 1, day = 1;
    if (!mr_scan_number(rest, 4, year_digits_max, &year) ||
        (rest->size && !(mr_scan_char(rest, '-') && mr_scan_number(rest, 1, 2, &month))) ||
        (rest->size && !(mr_scan_char(rest, '-') && mr_scan_number(rest, 1, 2, &day))) ||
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
    if (!mr_scan_number(&rest, 1, 2, &hour) ||
        (rest.size && !(mr_scan_char(&rest, ':') && mr_scan_number(&rest, 1, 2, &minute))) ||
        (rest.size && !(mr_scan_char(&rest, ':') && mr_scan_number(&rest, 1, 2, &second))))
        return false;
    if (mr_scan_char(&rest, '.'))
        mr_scan_fraction(&rest, SIZE_MAX, &us);
    if (rest.size)
        *zone = rest.size == 1 && rest.data[0] == 'Z' ? mr_zone_utc() : mr_zone_find(mr_trim_blanks(rest));
    *day_us = ((hour * 60 + minute) * 60 + second) * MR_US_PER_SECOND + us;
    return *zone && hour < 24 && minute < 60 && second < 60;
}

/* Spark reads a time with no date as being today. */
static bool parse_time_today(mr_bytes rest, const mr_zone *zone, int64_t *instant_us)
{
    mr_wall_time wall;
    if ((!mr_scan_char(&rest, 'T') && !memchr(rest.data, ':', rest.size)) || !parse_time(rest, &wall.day_us, &zone))
        return false;
    wall.days = mr_wall_time_at(zone, mr_clock_now_us(&(mr_clock){ 0 })).days;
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
    case MR_CALENDAR:
        return mr_interval_parse(text, out);
    default:
        return !mr_interval_parse_as(text, type, &out->integer);
    }
}

/* Three numbers of two digits each, as 12:00:59 and the end of 2024-01-31 are. */
static inline void put_three_pairs(mr_buf *out, unsigned first, unsigned second, unsigned third, char separator)
{
    const char text[] = { '0' + first / 10,  '0' + first % 10, separator,        '0' + second / 10,
                          '0' + second % 10, separator,        '0' + third / 10, '0' + third % 10 };
    mr_buf_append(out, text, sizeof text);
}

static void put_date(mr_buf *out, int64_t days)
{
    mr_date date = mr_date_of_days(days);
    if (date.year < 0 || date.year > 9999)
        mr_buf_byte(out, date.year < 0 ? '-' : '+');
    uint64_t year = imaxabs(date.year);
    mr_put_digits(out, year / 100, 2);
    put_three_pairs(out, year % 100, date.month, date.day, '-');
}

static void put_to_the_second(mr_buf *out, mr_wall_time wall, char separator)
{
    unsigned day_s = wall.day_us / MR_US_PER_SECOND;
    put_date(out, wall.days);
    mr_buf_byte(out, separator);
    put_three_pairs(out, day_s / 3600, day_s / 60 % 60, day_s % 60, ':');
}

void mr_time_format(mr_buf *out, const mr_type *type, const mr_value *value, const mr_zone *zone)
{
    if (type->kind == MR_DATE) {
        put_date(out, value->integer);
    } else if (type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ) {
        mr_wall_time wall = mr_wall_time_at(mr_zone_for(type, zone), value->integer);
        put_to_the_second(out, wall, ' ');
        mr_put_fraction(out, wall.day_us % MR_US_PER_SECOND);
    } else {
        mr_interval_format(out, type, value);
    }
}

void mr_time_format_iso(mr_buf *out, const mr_type *type, int64_t value, const mr_zone *zone)
{
    if (type->kind == MR_DATE) {
        put_date(out, value);
        return;
    }
    int32_t offset_s = mr_zone_offset_s(mr_zone_for(type, zone), value);
    mr_wall_time wall = mr_wall_time_at_offset(value, offset_s);
    put_to_the_second(out, wall, 'T');
    mr_buf_byte(out, '.');
    mr_put_digits(out, wall.day_us % MR_US_PER_SECOND / MR_US_PER_MS, 3);
    if (type->kind == MR_TIMESTAMP)
        mr_zone_format_offset(out, offset_s / 60 * 60);
}
