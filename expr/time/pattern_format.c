/* expr/time/pattern_format.c: writes a date or a timestamp by a compiled pattern, in the words of the US locale. */
#include <ctype.h>
#include <stdlib.h>

#include "expr/time/cursor.h"
#include "expr/time/pattern.h"

typedef struct {
    const mr_zone *zone;
    int64_t instant_us;
    int32_t offset_s;
    mr_wall_time wall;
    mr_date date;
} moment;

static int64_t field_of(const moment *m, char letter)
{
    int64_t hour = m->wall.day_us / MR_US_PER_HOUR;
    switch (letter) {
    case 'u':
        return m->date.year;
    case 'y':
        return m->date.year > 0 ? m->date.year : 1 - m->date.year;
    case 'G':
        return 1 + (m->date.year > 0);
    case 'Q':
        return (m->date.month + 2) / 3;
    case 'M':
        return m->date.month;
    case 'd':
        return m->date.day;
    case 'D':
        return mr_day_of_year(m->wall.days);
    case 'E':
        return mr_weekday(m->wall.days) + 1;
    case 'F':
        return (m->date.day - 1) % 7 + 1;
    case 'a':
        return 1 + hour / 12;
    case 'H':
        return hour;
    case 'k':
        return hour ? hour : 24;
    case 'K':
        return hour % 12;
    case 'h':
        return (hour + 11) % 12 + 1;
    case 'm':
        return m->wall.day_us / MR_US_PER_MINUTE % 60;
    default:
        return m->wall.day_us / MR_US_PER_SECOND % 60;
    }
}

static void put_number(mr_buf *out, const mr_pattern_step *step, int64_t number)
{
    static const int64_t widest[] = { [4] = 9999, [5] = 99999, [6] = 999999 };
    if (mr_pattern_step_is_year(step) && step->count == 2)
        number = imaxabs(number) % 100;
    if (number < 0 || (step->count >= 4 && number > widest[step->count]))
        mr_buf_byte(out, number < 0 ? '-' : '+');
    mr_put_digits(out, imaxabs(number), step->count);
}

/* One to five letters give +01, +0100, +01:00, and the last two again with any seconds. */
static void put_offset(mr_buf *out, int32_t offset_s, int count, bool zero_is_z)
{
    int size_s = count < 4 ? abs(offset_s) / 60 * 60 : abs(offset_s);
    if (!size_s && zero_is_z) {
        mr_buf_byte(out, 'Z');
        return;
    }
    mr_buf_byte(out, offset_s < 0 && size_s ? '-' : '+');
    mr_put_digits(out, size_s / 3600, 2);
    if (count > 1 || size_s % 3600) {
        mr_buf_text(out, count == 3 || count == 5 ? ":" : "");
        mr_put_digits(out, size_s / 60 % 60, 2);
    }
    if (size_s % 60) {
        mr_buf_text(out, count == 5 ? ":" : "");
        mr_put_digits(out, size_s % 60, 2);
    }
}

static void put_gmt_offset(mr_buf *out, int32_t offset_s, bool full)
{
    mr_buf_text(out, "GMT");
    if (!offset_s)
        return;
    int size_s = abs(offset_s);
    mr_buf_printf(out, "%c%0*d", offset_s < 0 ? '-' : '+', full ? 2 : 1, size_s / 3600);
    if (full || size_s % 3600)
        mr_buf_printf(out, ":%02d", size_s / 60 % 60);
    if (size_s % 60)
        mr_buf_printf(out, ":%02d", size_s % 60);
}

static void put_zone_name(mr_buf *out, const moment *m, bool full)
{
    const char *abbreviation = mr_zone_abbreviation(m->zone, m->instant_us), *id = mr_zone_id(m->zone);
    for (const mr_zone_name *name = mr_zone_names; name->abbreviation; name++) {
        if (name->offset_minutes * 60 == m->offset_s &&
            (strcmp(name->abbreviation, abbreviation) == 0 || strcmp(name->zone, id) == 0)) {
            mr_buf_text(out, full ? name->name : name->abbreviation);
            return;
        }
    }
    if (abbreviation == id || (!full && isalpha((unsigned char)*abbreviation)))
        mr_buf_text(out, abbreviation);
    else
        put_gmt_offset(out, m->offset_s, true);
}

static void put_step(mr_buf *out, const mr_pattern_step *step, const moment *m)
{
    switch (step->kind) {
    case MR_STEP_TEXT:
        mr_buf_append(out, step->text.data, step->text.size);
        break;
    case MR_STEP_NUMBER:
        put_number(out, step, field_of(m, step->letter));
        break;
    case MR_STEP_NAME:
        mr_buf_text(out, step->names[field_of(m, step->letter) - 1]);
        break;
    case MR_STEP_FRACTION:
        mr_put_digits(out, m->wall.day_us % MR_US_PER_SECOND * 1000, 9);
        out->size -= 9 - step->count;
        break;
    case MR_STEP_OFFSET:
        put_offset(out, m->offset_s, step->count, step->zero_is_z);
        break;
    case MR_STEP_GMT_OFFSET:
        put_gmt_offset(out, m->offset_s, step->count == 4);
        break;
    case MR_STEP_ZONE_ID:
        mr_buf_text(out, mr_zone_id(m->zone));
        break;
    case MR_STEP_ZONE_NAME:
        put_zone_name(out, m, step->count == 4);
        break;
    case MR_STEP_OPEN:
    case MR_STEP_CLOSE:
        break;
    }
}

/* An optional section is left out when it asks for a zone, and the value has none. */
static bool asks_for_zone(const mr_time_pattern *pattern, size_t open)
{
    for (size_t i = open + 1; i < pattern->steps[open].close; i++) {
        mr_pattern_step_kind kind = pattern->steps[i].kind;
        if (kind == MR_STEP_OPEN)
            i = pattern->steps[i].close;
        else if (kind >= MR_STEP_OFFSET && kind <= MR_STEP_ZONE_NAME)
            return true;
    }
    return false;
}

void mr_time_pattern_format(const mr_time_pattern *pattern, mr_buf *out, const mr_type *type, int64_t value,
                            const mr_zone *zone)
{
    moment m = { .zone = mr_zone_for(type, zone), .wall = { .days = value } };
    if (type->kind != MR_DATE) {
        m.instant_us = value;
        m.offset_s = mr_zone_offset_s(m.zone, value);
        m.wall = mr_wall_time_at_offset(value, m.offset_s);
    }
    m.date = mr_date_of_days(m.wall.days);
    for (size_t i = 0; i < pattern->count; i++) {
        if (pattern->steps[i].kind == MR_STEP_OPEN && type->kind != MR_TIMESTAMP && asks_for_zone(pattern, i))
            i = pattern->steps[i].close;
        put_step(out, &pattern->steps[i], &m);
    }
}
