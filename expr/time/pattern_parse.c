/* expr/time/pattern_parse.c: reads a date or a timestamp by a compiled pattern: strictly, but in any letter case.
 * The steps collect fields, which are then checked against each other. Missing ones come from 1970-01-01 00:00. */
#include <ctype.h>

#include "expr/time/cursor.h"
#include "expr/time/pattern.h"

typedef enum {
    YEAR,
    ERA,
    MONTH,
    DAY,
    DAY_OF_YEAR,
    HALF_DAY,
    HOUR,
    HOUR_FROM_1,
    HOUR_OF_HALF,
    HOUR_OF_HALF_FROM_1,
    MINUTE,
    SECOND,
    MICROSECOND,
    OFFSET,
    FIELD_COUNT,
} field;

static const uint8_t field_of_letter[128] = {
    ['u'] = YEAR,
    ['y'] = YEAR,
    ['G'] = ERA,
    ['M'] = MONTH,
    ['d'] = DAY,
    ['D'] = DAY_OF_YEAR,
    ['a'] = HALF_DAY,
    ['H'] = HOUR,
    ['k'] = HOUR_FROM_1,
    ['K'] = HOUR_OF_HALF,
    ['h'] = HOUR_OF_HALF_FROM_1,
    ['m'] = MINUTE,
    ['s'] = SECOND,
};

typedef struct {
    mr_bytes rest;
    uint32_t seen; /* A bit for each field. */
    int32_t values[FIELD_COUNT];
    const mr_zone *zone;
} reading;

static bool has(const reading *r, field f)
{
    return r->seen >> f & 1;
}

/* A field may be given twice, if both agree. */
static bool set(reading *r, field f, int64_t value)
{
    if (value != (int32_t)value || (has(r, f) && r->values[f] != value))
        return false;
    r->seen |= 1U << f;
    r->values[f] = (int32_t)value;
    return true;
}

static bool is_within(const reading *r, field f, int least, int most)
{
    return !has(r, f) || (r->values[f] >= least && r->values[f] <= most);
}

static bool read_text(reading *r, mr_bytes text)
{
    if (text.size > r->rest.size)
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != r->rest.data[i] &&
            tolower((unsigned char)text.data[i]) != tolower((unsigned char)r->rest.data[i]))
            return false;
    mr_cursor_skip(&r->rest, text.size);
    return true;
}

static bool read_number(reading *r, const mr_pattern_step *step)
{
    bool is_year = mr_pattern_step_is_year(step);
    bool plus = step->count >= 4 && mr_cursor_char(&r->rest, '+');
    bool minus = !plus && is_year && step->count != 2 && mr_cursor_char(&r->rest, '-');
    size_t digits = mr_cursor_count_digits(r->rest, step->digits_max + step->reserved);
    digits = digits > step->count + step->reserved ? digits - step->reserved : step->count;
    int64_t number;
    if (!mr_cursor_number(&r->rest, digits, digits, &number) || (minus && !number))
        return false;
    /* A year that is wider than its letters has a sign, and only such a year has a plus. */
    if (step->count >= 4 && !minus && plus != (digits > step->count))
        return false;
    if (is_year && step->count == 2)
        number += 2000;
    return set(r, field_of_letter[(int)step->letter], minus ? -number : number);
}

static bool read_name(reading *r, const mr_pattern_step *step)
{
    for (int i = 0; step->names[i]; i++)
        if (mr_cursor_word(&r->rest, step->names[i]))
            return set(r, field_of_letter[(int)step->letter], i + (step->letter == 'M'));
    return false;
}

/* The minutes or the seconds of an offset. Consumes nothing unless they are there. */
static bool scan_offset_part(mr_bytes *rest, bool colon, int64_t *part)
{
    mr_bytes ahead = *rest;
    int64_t number;
    if ((colon && !mr_cursor_char(&ahead, ':')) || !mr_cursor_number(&ahead, 2, 2, &number) || number > 59)
        return false;
    *part = number;
    *rest = ahead;
    return true;
}

static bool has_sign(mr_bytes rest)
{
    return rest.size && (rest.data[0] == '+' || rest.data[0] == '-');
}

static bool scan_offset(mr_bytes *rest, size_t hour_digits, bool colon, bool needs_minutes, bool takes_seconds,
                        int64_t *offset_s)
{
    if (!has_sign(*rest))
        return false;
    int sign = mr_cursor_sign(rest);
    int64_t hours, minutes = 0, seconds = 0;
    if (!mr_cursor_number(rest, hour_digits, 2, &hours))
        return false;
    bool has_minutes = scan_offset_part(rest, colon, &minutes);
    if (has_minutes && takes_seconds)
        scan_offset_part(rest, colon, &seconds);
    *offset_s = sign * (hours * 3600 + minutes * 60 + seconds);
    return has_minutes || !needs_minutes;
}

static bool read_offset(reading *r, const mr_pattern_step *step)
{
    int64_t offset_s = 0;
    int count = step->count;
    if (step->kind == MR_STEP_GMT_OFFSET) {
        if (!mr_cursor_word(&r->rest, "GMT") ||
            (has_sign(r->rest) && !scan_offset(&r->rest, count == 4 ? 2 : 1, true, count == 4, true, &offset_s)))
            return false;
    } else if (!(step->zero_is_z && mr_cursor_word(&r->rest, "Z")) &&
               !scan_offset(&r->rest, 2, count == 3 || count == 5, count > 1, count > 3, &offset_s)) {
        return false;
    }
    return set(r, OFFSET, offset_s);
}

/* The size of the longest id at the front of the text. */
static size_t match_zone_id(mr_bytes text, const mr_zone **zone)
{
    mr_bytes rest = text;
    int64_t offset_s;
    bool prefixed = mr_cursor_word(&rest, "UTC") || mr_cursor_word(&rest, "GMT") || mr_cursor_word(&rest, "UT");
    mr_bytes ahead = rest;
    if (scan_offset(&ahead, 2, true, true, true, &offset_s))
        rest = ahead;
    else if (!prefixed && !has_sign(rest))
        while (rest.size && (isalnum((unsigned char)*rest.data) || (*rest.data && strchr("/_+-", *rest.data))))
            mr_cursor_skip(&rest, 1);
    mr_bytes id = { text.data, text.size - rest.size };
    *zone = mr_zone_find(id);
    /* Patterns do not take Java's three-letter stand-ins, which are found under another id. */
    return *zone && (id.size != 3 || mr_bytes_equal(id, mr_bytes_of(mr_zone_id(*zone)))) ? id.size : 0;
}

static bool read_zone(reading *r, const mr_pattern_step *step)
{
    size_t size = match_zone_id(r->rest, &r->zone);
    for (const mr_zone_name *name = mr_zone_names; step->kind == MR_STEP_ZONE_NAME && name->abbreviation; name++) {
        mr_bytes ahead = r->rest;
        if (mr_cursor_word(&ahead, step->count == 4 ? name->name : name->abbreviation) &&
            r->rest.size - ahead.size > size) {
            size = r->rest.size - ahead.size;
            r->zone = mr_zone_find(mr_bytes_of(name->zone));
        }
    }
    mr_cursor_skip(&r->rest, size);
    return size && r->zone;
}

static bool read_step(reading *r, const mr_pattern_step *step)
{
    int64_t us;
    switch (step->kind) {
    case MR_STEP_TEXT:
        return read_text(r, step->text);
    case MR_STEP_NUMBER:
        return read_number(r, step);
    case MR_STEP_NAME:
        return read_name(r, step);
    case MR_STEP_FRACTION:
        return mr_cursor_fraction(&r->rest, step->count, &us) && set(r, MICROSECOND, us);
    case MR_STEP_OFFSET:
    case MR_STEP_GMT_OFFSET:
        return read_offset(r, step);
    default:
        return read_zone(r, step);
    }
}

static bool read_steps(reading *r, const mr_pattern_step *steps, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        if (steps[i].kind == MR_STEP_OPEN) {
            reading before = *r;
            if (!read_steps(r, steps, i + 1, steps[i].close))
                *r = before;
            i = steps[i].close;
        } else if (!read_step(r, &steps[i])) {
            return false;
        }
    }
    return true;
}

static bool resolve_date(reading *r, int64_t *days)
{
    mr_date date = { r->values[YEAR], r->values[MONTH], r->values[DAY] };
    if (has(r, ERA) && has(r, YEAR)) {
        if (date.year < 1)
            return false;
        date.year = r->values[ERA] ? date.year : 1 - date.year;
    }
    if (!has(r, DAY_OF_YEAR)) {
        if (!mr_date_is_valid(date))
            return false;
        *days = mr_date_to_days(date);
        return true;
    }
    *days = mr_date_to_days((mr_date){ date.year, 1, 1 }) + r->values[DAY_OF_YEAR] - 1;
    mr_date found = mr_date_of_days(*days);
    return found.year == date.year && set(r, MONTH, found.month) && set(r, DAY, found.day);
}

static bool resolve_time(reading *r, int64_t *day_us)
{
    const int32_t *values = r->values;
    if (!is_within(r, HOUR, 0, 23) || !is_within(r, HOUR_FROM_1, 1, 24) || !is_within(r, HOUR_OF_HALF, 0, 11) ||
        !is_within(r, HOUR_OF_HALF_FROM_1, 1, 12) || !is_within(r, MINUTE, 0, 59) || !is_within(r, SECOND, 0, 59) ||
        (has(r, HOUR_FROM_1) && !set(r, HOUR, values[HOUR_FROM_1] % 24)) ||
        (has(r, HOUR_OF_HALF_FROM_1) && !set(r, HOUR_OF_HALF, values[HOUR_OF_HALF_FROM_1] % 12)) ||
        (has(r, HOUR) && !(set(r, HALF_DAY, values[HOUR] / 12) && set(r, HOUR_OF_HALF, values[HOUR] % 12))))
        return false;
    int hour = values[HALF_DAY] * 12 + values[HOUR_OF_HALF];
    *day_us = ((hour * 60 + values[MINUTE]) * 60 + values[SECOND]) * MR_US_PER_SECOND + values[MICROSECOND];
    return true;
}

bool mr_time_pattern_parse(const mr_time_pattern *pattern, mr_bytes text, const mr_type *type, const mr_zone *zone,
                           int64_t *out)
{
    reading r = { .rest = text, .values = { [YEAR] = 1970, [MONTH] = 1, [DAY] = 1 } };
    mr_wall_time wall;
    if (!read_steps(&r, pattern->steps, 0, pattern->count) || r.rest.size || !resolve_date(&r, &wall.days) ||
        !resolve_time(&r, &wall.day_us) || !is_within(&r, OFFSET, -18 * 3600, 18 * 3600))
        return false;
    if (type->kind == MR_DATE) {
        *out = wall.days;
        return wall.days == (int32_t)wall.days;
    }
    if (type->kind == MR_TIMESTAMP && !r.zone && has(&r, OFFSET)) {
        wall.day_us -= r.values[OFFSET] * MR_US_PER_SECOND;
        r.zone = mr_zone_utc();
    }
    return mr_wall_time_to_instant(mr_zone_for(type, r.zone ? r.zone : zone), wall, out);
}
