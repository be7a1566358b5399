#include "expr/time/interval.h"

#include "expr/convert.h"
#include "expr/time/calendar.h"
#include "expr/time/cursor.h"

#define BAD_FORMAT(why) "INVALID_INTERVAL_FORMAT." why

static const struct {
    const char *name;
    int64_t size;      /* In months or microseconds. */
    int64_t limit;     /* After a larger unit, it stays below this. */
    size_t digits_max; /* As the first unit. */
    char separator;    /* What comes before it. */
} fields[] = {
    [MR_YEAR] = { "YEAR", 12, 0, 18, 0 },
    [MR_MONTH] = { "MONTH", 1, 12, 18, '-' },
    [MR_DAY] = { "DAY", MR_US_PER_DAY, 0, 9, 0 },
    [MR_HOUR] = { "HOUR", MR_US_PER_HOUR, 24, 10, ' ' },
    [MR_MINUTE] = { "MINUTE", MR_US_PER_MINUTE, 60, 12, ':' },
    [MR_SECOND] = { "SECOND", MR_US_PER_SECOND, 60, 13, ':' },
};

typedef struct {
    const char *name;
    mr_interval_unit unit;
    int64_t months, days, us;
} unit_word;

static const unit_word unit_words[] = {
    { "year", MR_YEAR, .months = 12 },
    { "month", MR_MONTH, .months = 1 },
    { "week", MR_DAY, .days = 7 },
    { "day", MR_DAY, .days = 1 },
    { "hour", MR_HOUR, .us = MR_US_PER_HOUR },
    { "minute", MR_MINUTE, .us = MR_US_PER_MINUTE },
    { "second", MR_SECOND, .us = MR_US_PER_SECOND },
    { "millisecond", MR_SECOND, .us = MR_US_PER_MS },
    { "microsecond", MR_SECOND, .us = 1 },
};

static const unit_word *scan_unit_word(mr_bytes *rest)
{
    for (size_t i = 0; i < MR_COUNT(unit_words); i++) {
        if (mr_cursor_word(rest, unit_words[i].name)) {
            mr_cursor_word(rest, "s");
            return !rest->size || mr_cursor_spaces(rest) ? &unit_words[i] : NULL;
        }
    }
    return NULL;
}

/* Adds one "-1.5 seconds" to the sum. */
static const char *scan_term(mr_bytes *rest, mr_value *sum, unsigned *units)
{
    int sign = mr_cursor_sign(rest);
    mr_cursor_spaces(rest);
    size_t size_before = rest->size;
    mr_int128 count = 0;
    for (int64_t digit; mr_cursor_number(rest, 1, 1, &digit);)
        if ((count = count * 10 + digit) > INT64_MAX)
            return BAD_FORMAT("ARITHMETIC_EXCEPTION");
    int64_t fraction_us = 0;
    bool has_digits = rest->size < size_before, has_point = mr_cursor_char(rest, '.');
    size_t fraction_digits = has_point ? mr_cursor_fraction(rest, SIZE_MAX, &fraction_us) : 0;
    if (fraction_digits > 9)
        return BAD_FORMAT("INVALID_PRECISION");
    if ((!has_digits && !fraction_digits) || !mr_cursor_spaces(rest))
        return BAD_FORMAT("INVALID_VALUE");
    const unit_word *word = scan_unit_word(rest);
    if (!word)
        return BAD_FORMAT("INVALID_UNIT");
    if (fraction_digits && word->us != MR_US_PER_SECOND)
        return BAD_FORMAT("INVALID_FRACTION");
    *units |= 1U << word->unit;
    if (__builtin_add_overflow(sum->calendar.months, sign * count * word->months, &sum->calendar.months) ||
        __builtin_add_overflow(sum->calendar.days, sign * count * word->days, &sum->calendar.days) ||
        __builtin_add_overflow(sum->calendar.us, sign * (count * word->us + fraction_us), &sum->calendar.us))
        return BAD_FORMAT("ARITHMETIC_EXCEPTION");
    return NULL;
}

const char *mr_interval_parse_units(mr_bytes text, mr_value *out, unsigned *units)
{
    mr_bytes rest = mr_trim_blanks(text);
    if (mr_cursor_word(&rest, "interval") && !mr_cursor_spaces(&rest))
        return BAD_FORMAT("INVALID_PREFIX");
    *out = (mr_value){ .calendar = { 0 } };
    const char *problem;
    do
        problem = scan_term(&rest, out, units);
    while (!problem && rest.size);
    return problem;
}

bool mr_interval_parse(mr_bytes text, mr_value *out)
{
    unsigned units = 0;
    return !mr_interval_parse_units(text, out, &units);
}

static const char *unmatched(mr_interval_unit first)
{
    return first >= MR_DAY ? BAD_FORMAT("UNMATCHED_FORMAT_STRING_WITH_NOTICE") : BAD_FORMAT("UNMATCHED_FORMAT_STRING");
}

const char *mr_interval_parse_range(mr_bytes text, bool negate, mr_interval_unit first, mr_interval_unit last,
                                    int64_t *out)
{
    mr_bytes rest = mr_trim_blanks(text);
    int sign = mr_cursor_sign(&rest) * (negate ? -1 : 1);
    mr_int128 total = 0;
    bool in_range = true;
    for (mr_interval_unit unit = first; unit <= last; unit++) {
        int64_t count;
        if ((unit > first && !mr_cursor_char(&rest, fields[unit].separator)) ||
            !mr_cursor_number(&rest, 1, unit == first || unit == MR_MONTH ? fields[unit].digits_max : 2, &count))
            return unmatched(first);
        in_range &= unit == first || count < fields[unit].limit;
        total += (mr_int128)count * fields[unit].size;
    }
    int64_t fraction_us = 0;
    if ((last == MR_SECOND && mr_cursor_char(&rest, '.') && !mr_cursor_fraction(&rest, 9, &fraction_us)) || rest.size)
        return unmatched(first);
    total = sign * (total + fraction_us);
    *out = first >= MR_DAY ? (int64_t)total : (int32_t)total;
    return in_range && *out == total ? NULL : BAD_FORMAT("INTERVAL_PARSING");
}

static bool scan_spaced_word(mr_bytes *rest, const char *word)
{
    return mr_cursor_spaces(rest) && mr_cursor_word(rest, word);
}

const char *mr_interval_parse_as(mr_bytes text, const mr_type *type, int64_t *out)
{
    mr_interval_unit first = type->first_unit, last = type->last_unit;
    mr_bytes rest = mr_trim_blanks(text);
    if (!mr_cursor_word(&rest, "interval") || !mr_cursor_spaces(&rest))
        return mr_interval_parse_range(text, false, first, last, out);
    bool negate = mr_cursor_sign(&rest) < 0;
    const char *end = mr_cursor_char(&rest, '\'') ? memchr(rest.data, '\'', rest.size) : NULL;
    if (!end)
        return unmatched(first);
    mr_bytes quoted = { rest.data, end - rest.data };
    mr_cursor_skip(&rest, quoted.size + 1);
    if (!scan_spaced_word(&rest, fields[first].name) ||
        (last > first && !(scan_spaced_word(&rest, "to") && scan_spaced_word(&rest, fields[last].name))) || rest.size)
        return unmatched(first);
    return mr_interval_parse_range(quoted, negate, first, last, out);
}

static void format_calendar(mr_buf *out, const mr_value *value)
{
    int64_t us = value->calendar.us, minute_us = us % MR_US_PER_MINUTE;
    const int64_t counts[] = { value->calendar.months / 12, value->calendar.months % 12, value->calendar.days,
                               us / MR_US_PER_HOUR, us / MR_US_PER_MINUTE % 60 };
    static const char *const names[] = { "years", "months", "days", "hours", "minutes" };
    const char *space = "";
    for (size_t i = 0; i < MR_COUNT(counts); i++) {
        if (counts[i]) {
            mr_buf_printf(out, "%s%" PRId64 " %s", space, counts[i], names[i]);
            space = " ";
        }
    }
    if (minute_us || !*space) {
        mr_buf_printf(out, "%s%s%jd", space, minute_us < 0 ? "-" : "", imaxabs(minute_us) / MR_US_PER_SECOND);
        mr_put_fraction(out, imaxabs(minute_us) % MR_US_PER_SECOND);
        mr_buf_text(out, " seconds");
    }
}

void mr_interval_format(mr_buf *out, const mr_type *type, const mr_value *value)
{
    if (type->kind == MR_CALENDAR) {
        format_calendar(out, value);
        return;
    }
    mr_buf_text(out, value->integer < 0 ? "INTERVAL '-" : "INTERVAL '");
    uint64_t rest = value->integer < 0 ? -(uint64_t)value->integer : (uint64_t)value->integer;
    for (mr_interval_unit unit = type->first_unit; unit <= type->last_unit; unit++) {
        if (unit > type->first_unit)
            mr_buf_byte(out, fields[unit].separator);
        mr_put_digits(out, rest / fields[unit].size, unit > MR_DAY ? 2 : 1);
        rest %= fields[unit].size;
    }
    if (type->last_unit == MR_SECOND)
        mr_put_fraction(out, rest);
    mr_buf_printf(out, "' %s", fields[type->first_unit].name);
    if (type->last_unit > type->first_unit)
        mr_buf_printf(out, " TO %s", fields[type->last_unit].name);
}
