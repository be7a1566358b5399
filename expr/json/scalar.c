/* expr/json/scalar.c: single values to and from the text of a JSON string or a CSV field. */
#include "expr/json/scalar.h"

#include <ctype.h>
#include <math.h>
#include <stdatomic.h>

#include "base/encoding.h"
#include "base/log.h"
#include "expr/convert.h"
#include "expr/json/scan.h"
#include "expr/numbers/decimal.h"
#include "expr/time/cursor.h"
#include "expr/time/informal_date.h"
#include "expr/time/iso8601.h"

#define YEAR_1_US INT64_C(-62135596800000000)
#define YEAR_2000_US INT64_C(946684800000000)
#define YEAR_2050_US INT64_C(2524608000000000)

static const mr_time_pattern *pattern_for(const mr_json_options *options, const mr_type *type)
{
    switch (type->kind) {
    case MR_DATE:
        return options->date_pattern;
    case MR_TIMESTAMP:
        return options->timestamp_pattern;
    case MR_TIMESTAMP_NTZ:
        return options->timestamp_ntz_pattern || !options->strict ? options->timestamp_ntz_pattern
                                                                  : options->timestamp_pattern;
    default:
        return NULL;
    }
}

static const mr_zone *zone_of(const mr_json_options *options)
{
    return options->zone ? options->zone : mr_zone_utc();
}

/* Whether anything but a time of day follows the date. */
static bool names_zone(mr_bytes text)
{
    size_t at = 0;
    while (at < text.size && text.data[at] != 'T' && text.data[at] != ' ')
        at++;
    for (at++; at < text.size; at++)
        if (!isdigit((unsigned char)text.data[at]) && text.data[at] != ':' && text.data[at] != '.')
            return true;
    return false;
}

bool mr_scalar_read_time(const mr_json_options *options, const mr_type *type, mr_bytes text, mr_value *out)
{
    const mr_time_pattern *pattern = pattern_for(options, type);
    out->null = false;
    if (pattern)
        return mr_time_pattern_parse(pattern, text, type, zone_of(options), &out->integer);
    if (type->kind == MR_TIMESTAMP_NTZ && names_zone(mr_trim_blanks(text)))
        return false;
    return mr_time_parse(text, type, zone_of(options), out);
}

bool mr_scalar_read_grouped(const mr_type *type, mr_bytes text, mr_arena *arena, mr_value *out)
{
    char *digits = mr_arena_alloc(arena, text.size);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != ',')
            digits[size++] = text.data[i];
    out->null = false;
    return mr_decimal_parse((mr_bytes){ digits, size }, type, &out->decimal);
}

/* CAST takes "45292" for a year and "12:30" for today. A table wants at least year-month-day. */
static bool starts_with_date(mr_bytes text)
{
    if (text.size > 7 && text.data[4] == '-' && text.data[7] == '-')
        return true;
    size_t at = text.size && (text.data[0] == '+' || text.data[0] == '-');
    for (int dashes = 0; at < text.size; at++) {
        if (text.data[at] == '-' && ++dashes == 2)
            return true;
        if (text.data[at] != '-' && !isdigit((unsigned char)text.data[at]))
            break;
    }
    return false;
}

static bool read_epoch(const mr_json_options *options, mr_bytes text, mr_int128 *us)
{
    static const mr_type billionths = { .kind = MR_DECIMAL, .precision = 30, .scale = 9 };
    int64_t unit = options->timestamp_unit_us ? options->timestamp_unit_us : 1000000;
    mr_int128 count;
    if (!mr_decimal_parse(text, &billionths, &count))
        return false;
    *us = unit == MR_UNIT_NANOSECONDS ? count / 1000000000000 : count * unit / 1000000000;
    return true;
}

/* CAST to DATE ignores whatever follows a space or a T. A table allows only a time there. */
static bool has_stray_ending(mr_bytes text)
{
    return text.size && (memchr(text.data, ' ', text.size) || memchr(text.data, 'T', text.size)) &&
           !mr_time_parse(text, &mr_type_timestamp, mr_zone_utc(), &(mr_value){ 0 });
}

static bool read_iso8601(const mr_json_options *options, const mr_type *type, mr_bytes text, mr_value *out)
{
    mr_iso8601_time time;
    if (!mr_iso8601_parse(text, &time) || (time.has_offset && type->kind == MR_TIMESTAMP_NTZ))
        return false;
    mr_wall_time wall = mr_wall_time_at_offset(time.wall.days * MR_US_PER_DAY + time.wall.day_us, 0);
    *out = MR_INTEGER(time.wall.days);
    if (type->kind == MR_DATE)
        return true;
    if (!time.has_offset)
        return mr_wall_time_to_instant(mr_zone_for(type, zone_of(options)), wall, &out->integer);
    out->integer = wall.days * MR_US_PER_DAY + wall.day_us - time.offset_s * MR_US_PER_SECOND;
    return true;
}

/* Whether the digits read as yyyyMMdd, with up to three more pairs for a time of day, in the years 1900 to 2199. */
static bool looks_like_date(mr_bytes digits)
{
    if (digits.size < 8 || digits.size > 14 || digits.size % 2 || (digits.data[0] != '2' && digits.data[1] != '9'))
        return false;
    int64_t year, month, day, part;
    if (!mr_cursor_number(&digits, 4, 4, &year) || !mr_cursor_number(&digits, 2, 2, &month) ||
        !mr_cursor_number(&digits, 2, 2, &day))
        return false;
    for (int64_t limit = 24; digits.size; limit = 60)
        if (!mr_cursor_number(&digits, 2, 2, &part) || part >= limit)
            return false;
    return year >= 1900 && year < 2200 && mr_date_is_valid((mr_date){ year, (int)month, (int)day });
}

/* Ten digits are also what a count of seconds has today. They pass as one unless they are text that would lie over a
 * year ahead. */
static bool is_compact_date(const mr_json_options *options, mr_bytes text, mr_int128 us, bool is_number)
{
    if (options->timestamp_unit_us || !looks_like_date(text))
        return false;
    return text.size != 10 || (!is_number && us > mr_wall_clock_us() + 366 * MR_US_PER_DAY);
}

/* Whether a small count looks like a year, yyyyMM, yyMMdd, ddMMyyyy, MMddyyyy or a spreadsheet's day, or like yyyyMMdd
 * with the ".0" that a data frame adds. */
static bool resembles_date(int64_t count)
{
    int64_t last = count % 100, middle = count / 100 % 100, year = count % 10000;
    bool is_month_and_day = middle >= 1 && middle <= 12 && last >= 1 && last <= 31;
    if (count >= 1000000)
        return (year >= 1950 && year < 2100) || (count >= 19000000 && count < 22000000 && is_month_and_day);
    if (count >= 100000)
        return is_month_and_day || (count / 100 >= 1950 && count / 100 < 2100 && last >= 1 && last <= 12);
    return (count >= 1950 && count < 2100) || (count >= 36526 && count < 54789); /* The days are from 2000 to 2049. */
}

static bool is_recent(mr_int128 us)
{
    return us >= YEAR_2000_US && us < YEAR_2050_US;
}

/* A time in 1970 is possible, so it is kept. But a count in a larger unit is the likelier cause. */
static __attribute__((cold)) void doubt_unit(const mr_json_options *options, mr_bytes text, mr_int128 us)
{
    bool is_seconds = !options->timestamp_unit_us || options->timestamp_unit_us == MR_US_PER_SECOND;
    const char *doubt = NULL, *hint = "Check the option 'timestampUnit'.";
    if (!is_seconds && (is_recent(us * 1000) || is_recent(us * 1000000) || is_recent(us * 1000000000)))
        doubt = "In a larger unit, its count would be a recent time.";
    if (!is_seconds && looks_like_date(text)) {
        doubt = "Its digits spell a date.";
        hint = "If they are one, replace 'timestampUnit' with an option like 'timestampFormat' = 'yyyyMMdd'.";
    } else if (!options->timestamp_unit_us && is_recent(us * MR_SECONDS_PER_DAY)) {
        doubt = "As a count of days it would be a recent date.";
        hint = "For days, declare an INT and use date_from_unix_date. For seconds, set 'timestampUnit' = 'seconds'.";
    } else if (!options->timestamp_unit_us && resembles_date((int64_t)(us / MR_US_PER_SECOND))) {
        doubt = "It looks like a year, a date or a spreadsheet's day.";
        hint = "For a date, set an option like 'timestampFormat' = 'ddMMyyyy'. For seconds, set 'timestampUnit' = "
               "'seconds'.";
    }
    if (!doubt || atomic_exchange(&options->unit_warning->is_given, true))
        return;
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_RECORD, MR_NO_SPAN, "a number in table \"%s\" is read as a time in 1970",
                 options->unit_warning->table);
    mr_error_cause(&warning, "%s", doubt);
    mr_error_hint(&warning, "%s", hint);
    mr_log_error(MR_LOG_WARNING, &warning);
}

static bool take_count(const mr_json_options *options, mr_bytes text, mr_int128 us, bool is_number, mr_value *out)
{
    if (us < YEAR_1_US || us >= MR_YEAR_10000_US || is_compact_date(options, text, us, is_number))
        return false;
    if (MR_UNLIKELY(us >= 0 && us < 365 * MR_US_PER_DAY) && options->unit_warning && !options->unit_warning->is_given)
        doubt_unit(options, text, us);
    *out = MR_INTEGER((int64_t)us);
    return true;
}

bool mr_scalar_read_timestamp_number(const mr_json_options *options, const mr_type *type, mr_bytes text, mr_value *out)
{
    mr_int128 us;
    if (pattern_for(options, type))
        return mr_scalar_read_time(options, type, text, out);
    return read_epoch(options, text, &us) && take_count(options, text, us, true, out);
}

static bool read_time_strictly(const mr_json_options *options, const mr_type *type, mr_bytes text, mr_value *out)
{
    bool is_date = type->kind == MR_DATE;
    if (pattern_for(options, type))
        return mr_scalar_read_time(options, type, text, out);
    if (starts_with_date(text) && !(is_date && has_stray_ending(text)) && mr_scalar_read_time(options, type, text, out))
        return true;
    mr_int128 us;
    if (!is_date && read_epoch(options, text, &us))
        return take_count(options, text, us, false, out);
    /* Seven digits are more likely a count, or a date that has lost a zero, than a year and its day. */
    return (mr_cursor_count_digits(text, 8) != 7 || text.size > 7) && read_iso8601(options, type, text, out);
}

/* 7.0 and 7e2 are whole numbers too. */
static bool read_integer_strictly(const mr_type *type, mr_bytes text, mr_value *out)
{
    static const mr_type exact = { .kind = MR_DECIMAL, .precision = 38, .scale = 19 };
    if (mr_value_parse(text, type, NULL, out))
        return true;
    mr_int128 scaled, one = mr_decimal_power_of_ten(exact.scale);
    if (!mr_decimal_parse(text, &exact, &scaled) || scaled % one)
        return false;
    *out = MR_INTEGER((int64_t)(scaled / one));
    return out->integer == scaled / one && mr_integer_fits(out->integer, type);
}

static bool read_real_strictly(const mr_type *type, mr_bytes text, mr_value *out)
{
    if (!mr_value_parse(text, type, NULL, out))
        return false;
    /* Digits must not overflow, and Java's suffixes, as in "5d", are more likely units. */
    return isfinite(out->real) == (text.data[text.size - 1] <= '9');
}

static bool is_utf8(mr_bytes text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        size = text.data[at] & 0x80 ? mr_json_character_size(text.data + at, text.data + text.size) : 1;
        if (!size)
            return false;
    }
    return true;
}

bool mr_scalar_read_strictly(const mr_json_options *options, const mr_type *type, mr_bytes text, mr_arena *arena,
                             mr_value *out)
{
    mr_buf bytes = { .arena = arena };
    switch (type->kind) {
    case MR_STRING:
        *out = MR_TEXT(text);
        return is_utf8(text);
    case MR_BINARY:
        if (!mr_base64_decode(&bytes, text))
            return false;
        *out = MR_TEXT(mr_buf_bytes(&bytes));
        return true;
    case MR_TINYINT ... MR_BIGINT:
        return read_integer_strictly(type, mr_trim_blanks(text), out);
    case MR_FLOAT:
    case MR_DOUBLE:
        return read_real_strictly(type, mr_trim_blanks(text), out);
    case MR_DATE ... MR_TIMESTAMP_NTZ:
        return read_time_strictly(options, type, mr_trim_blanks(text), out) ||
               (!pattern_for(options, type) && mr_informal_date_to_iso(mr_trim_blanks(text), &bytes) &&
                read_time_strictly(options, type, mr_buf_bytes(&bytes), out));
    default:
        return mr_value_parse(text, type, zone_of(options), out);
    }
}

static bool looks_like_base64(mr_bytes text)
{
    bool has_letter = false;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = text.data[i];
        if (!isalnum(byte) && byte != '+' && byte != '/' && !(byte == '=' && i + 2 >= text.size))
            return false;
        has_letter |= !isdigit(byte);
    }
    return has_letter && text.size % 4 == 0;
}

const char *mr_scalar_hint(const mr_json_options *options, const mr_type *type, mr_bytes text)
{
    mr_int128 us;
    bool timestamp = type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ;
    if (type->kind == MR_STRING)
        return "A table of files takes an option like 'encoding' = 'windows-1252'.";
    if (pattern_for(options, type))
        return timestamp ? "It does not match the table's timestampFormat."
                         : "It does not match the table's dateFormat.";
    if (timestamp && looks_like_date(text))
        return "Its digits spell a date. Set an option like 'timestampFormat' = 'yyyyMMdd' or 'yyyyMMddHHmmss'; or "
               "'timestampUnit' = 'seconds', if it does count from 1970.";
    if (timestamp && read_epoch(options, text, &us))
        return "As a count since 1970 it falls outside the years 1 to 9999. Set the option 'timestampUnit' to "
               "'milliseconds', 'microseconds' or 'nanoseconds'.";
    if (type->kind == MR_TIMESTAMP_NTZ && read_time_strictly(options, &mr_type_timestamp, text, &(mr_value){ 0 }))
        return "Declare a time that has a zone as TIMESTAMP.";
    if (timestamp)
        return "For times not written as 2024-12-31T23:59:00, set an option like 'timestampFormat' = 'dd/MM/yyyy "
               "HH:mm'.";
    if (type->kind == MR_DATE && text.size <= 6 && mr_value_parse(text, &mr_type_int, NULL, &(mr_value){ 0 }))
        return "It looks like a count of days, which Kafka Connect and Debezium start at 1970 and spreadsheets at "
               "1900. "
               "Declare an INT, and use date_from_unix_date(n) or date_add('1899-12-30', n). If it spells a date, set "
               "an option like 'dateFormat' = 'yyMMdd'.";
    if (type->kind == MR_DATE)
        return "For dates not written as 2024-12-31, set an option like 'dateFormat' = 'dd/MM/yyyy'.";
    if (mr_type_is_number(type) && text.size && memchr(text.data, ',', text.size))
        return "It has a comma. Numbers take a decimal point and no grouping; otherwise declare a STRING and convert "
               "it.";
    if ((type->kind == MR_DECIMAL || mr_type_is_real(type)) && looks_like_base64(text))
        return "It looks like a decimal in Base64, as Kafka Connect and Debezium write one in JSON. Declare a DECIMAL "
               "with the source's scale, and set the option 'decimalFormat' = 'base64'.";
    return NULL;
}

void mr_scalar_write_time(const mr_json_options *options, const mr_type *type, const mr_value *value, mr_buf *out)
{
    const mr_time_pattern *pattern = pattern_for(options, type);
    if (pattern)
        mr_time_pattern_format(pattern, out, type, value->integer, zone_of(options));
    else if (type->kind <= MR_TIMESTAMP_NTZ)
        mr_time_format_iso(out, type, value->integer, zone_of(options));
    else
        mr_time_format(out, type, value, zone_of(options));
}
