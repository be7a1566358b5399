#include "expr/json/logical.h"

#include "base/encoding.h"
#include "base/text.h"
#include "expr/json/scalar.h"
#include "expr/numbers/decimal.h"
#include "expr/time/calendar.h"
#include "expr/time/cursor.h"
#include "expr/time/time_of_day.h"

#define CONNECT "org.apache.kafka.connect.data."
#define DEBEZIUM "io.debezium.time."

enum { SCALE_MAX = 1000 };

static const struct {
    const char *name;
    mr_logical_type type;
} known[] = {
    { CONNECT "Decimal", { MR_LOGICAL_DECIMAL } },
    { CONNECT "Date", { MR_LOGICAL_DATE } },
    { CONNECT "Timestamp", { MR_LOGICAL_TIMESTAMP, 3 } },
    { CONNECT "Time", { MR_LOGICAL_TIME, 3 } },
    { "io.debezium.data.VariableScaleDecimal", { MR_LOGICAL_VARIABLE_DECIMAL } },
    { DEBEZIUM "Date", { MR_LOGICAL_DATE } },
    { DEBEZIUM "Timestamp", { MR_LOGICAL_TIMESTAMP, 3 } },
    { DEBEZIUM "MicroTimestamp", { MR_LOGICAL_TIMESTAMP, 6 } },
    { DEBEZIUM "NanoTimestamp", { MR_LOGICAL_TIMESTAMP, 9 } },
    { DEBEZIUM "Time", { MR_LOGICAL_TIME, 3 } },
    { DEBEZIUM "MicroTime", { MR_LOGICAL_TIME, 6 } },
    { DEBEZIUM "NanoTime", { MR_LOGICAL_TIME, 9 } },
    { DEBEZIUM "MicroDuration", { MR_LOGICAL_TIME, 6 } },
    { DEBEZIUM "NanoDuration", { MR_LOGICAL_TIME, 9 } },
};

/* A scale that is missing or absurd gives one that no value is read with. */
static int32_t scale_in(const mr_json *object)
{
    const mr_json *scale = mr_json_member(object, "scale");
    int64_t number;
    bool is_given = scale && scale->text.data && mr_parse_int(scale->text.data, &number);
    return is_given && number >= -SCALE_MAX && number <= SCALE_MAX ? (int32_t)number : INT32_MAX;
}

mr_logical_type mr_logical_type_named(const mr_json *name, const mr_json *parameters)
{
    mr_logical_type type = { MR_LOGICAL_NONE };
    for (size_t i = 0; name && name->kind == MR_JSON_STRING && i < MR_COUNT(known); i++)
        if (strcmp(name->text.data, known[i].name) == 0)
            type = known[i].type;
    if (type.kind == MR_LOGICAL_DECIMAL)
        type.scale = scale_in(parameters);
    return type;
}

static bool may_be_base64(mr_bytes text)
{
    return text.size && text.size % 4 == 0 && !memchr(text.data, '.', text.size) && text.data[0] != '-';
}

bool mr_logical_applies(mr_logical_type logical, const mr_type *type, const mr_json_token *token)
{
    if (token->kind == MR_JSON_OBJECT && mr_type_is_number(type))
        return true; /* A decimal that tells its own scale. */
    if (logical.kind == MR_LOGICAL_UNKNOWN && mr_type_is_number(type))
        return token->kind == MR_JSON_STRING && may_be_base64(token->text) &&
               !mr_json_non_numeric(token->text, &(double){ 0 });
    if (logical.kind == MR_LOGICAL_DECIMAL || logical.kind == MR_LOGICAL_VARIABLE_DECIMAL)
        return token->kind == (logical.kind == MR_LOGICAL_DECIMAL ? MR_JSON_STRING : MR_JSON_OBJECT) &&
               type->kind != MR_BINARY && type->kind < MR_VARIANT;
    return token->kind == MR_JSON_NUMBER && !mr_type_is_number(type) && type->kind != MR_VARIANT;
}

bool mr_logical_decimal(const mr_type *type, mr_bytes bytes, int64_t scale, mr_arena *arena, mr_value *out)
{
    mr_buf text = { .arena = arena };
    if (scale > SCALE_MAX || scale < -SCALE_MAX || !bytes.size)
        return false;
    mr_int128 unscaled = (signed char)bytes.data[0] < 0 ? -1 : 0, limit = mr_decimal_power_of_ten(MR_DECIMAL_DIGITS);
    for (size_t i = 0; i < bytes.size; i++)
        if (__builtin_mul_overflow(unscaled, 256, &unscaled) ||
            __builtin_add_overflow(unscaled, (uint8_t)bytes.data[i], &unscaled))
            return false;
    if (unscaled >= limit || unscaled <= -limit)
        return false;
    bool is_plain = scale >= 0 && scale <= MR_DECIMAL_DIGITS;
    *out = MR_UNSCALED(0);
    if (is_plain && type->kind == MR_DECIMAL)
        return mr_decimal_rescale(unscaled, (int)scale, type, &out->decimal);
    mr_decimal_format(&text, unscaled, is_plain ? (int)scale : 0);
    if (!is_plain)
        mr_buf_printf(&text, "E%+d", (int)-scale);
    return (mr_type_is_number(type) || type->kind == MR_STRING) &&
           mr_scalar_read_strictly(&(mr_json_options){ .strict = true }, type, mr_buf_bytes(&text), arena, out);
}

static bool read_decimal(const mr_type *type, mr_bytes base64, int32_t scale, mr_arena *arena, mr_value *out)
{
    mr_buf bytes = { .arena = arena };
    return mr_base64_decode(&bytes, base64) && mr_logical_decimal(type, mr_buf_bytes(&bytes), scale, arena, out);
}

static bool read_variable_decimal(const mr_type *type, mr_json_scan *scan, const mr_json_token *token, mr_value *out)
{
    mr_error malformed;
    if (!mr_json_skip_children(scan, token))
        return false;
    const mr_json *object =
        mr_json_parse(scan->arena, (mr_bytes){ token->text.data, scan->at - token->text.data }, &malformed);
    const mr_json *value = mr_json_member(object, "value");
    return value && value->kind == MR_JSON_STRING &&
           read_decimal(type, value->text, scale_in(object), scan->arena, out);
}

/* A database's time with no zone is counted as if it were in UTC, so TIMESTAMP_NTZ gets it back unchanged. */
static bool give_time(const mr_type *type, int64_t us, mr_arena *arena, mr_value *out)
{
    mr_buf text = { .arena = arena };
    *out = MR_INTEGER(type->kind == MR_DATE ? mr_floor_div(us, MR_US_PER_DAY) : us);
    if (type->kind != MR_STRING)
        return mr_type_is_datetime(type);
    mr_time_format(&text, &mr_type_timestamp_ntz, out, mr_zone_utc());
    *(char *)memchr(text.data, ' ', text.size) = 'T';
    mr_buf_byte(&text, 'Z');
    *out = MR_TEXT(mr_buf_bytes(&text));
    return true;
}

static bool give_date(const mr_json_options *options, const mr_type *type, int64_t days, mr_arena *arena, mr_value *out)
{
    mr_buf text = { .arena = arena };
    *out = MR_INTEGER(days);
    if (days != (int32_t)days)
        return false;
    if (type->kind == MR_TIMESTAMP || type->kind == MR_TIMESTAMP_NTZ)
        return mr_wall_time_to_instant(mr_zone_for(type, options->zone ? options->zone : mr_zone_utc()),
                                       (mr_wall_time){ days }, &out->integer);
    if (type->kind != MR_STRING)
        return type->kind == MR_DATE;
    mr_time_format_iso(&text, &mr_type_date, days, mr_zone_utc());
    *out = MR_TEXT(mr_buf_bytes(&text));
    return true;
}

static bool give_time_of_day(const mr_type *type, int64_t us, mr_arena *arena, mr_value *out)
{
    mr_buf text = { .arena = arena };
    *out = MR_INTEGER(us);
    if (type->kind == MR_TIME) {
        out->integer = mr_time_of_day_truncate(type, us);
        return us >= 0 && us < MR_US_PER_DAY;
    }
    if (type->kind != MR_STRING)
        return type->kind == MR_DAY_TIME && type->last_unit == MR_SECOND;
    uint64_t size_us = us < 0 ? -(uint64_t)us : (uint64_t)us, seconds = size_us / MR_US_PER_SECOND;
    mr_buf_printf(&text, "%s%02" PRIu64 ":%02" PRIu64 ":%02" PRIu64, us < 0 ? "-" : "", seconds / 3600,
                  seconds / 60 % 60, seconds % 60);
    mr_put_fraction(&text, size_us % MR_US_PER_SECOND);
    *out = MR_TEXT(mr_buf_bytes(&text));
    return true;
}

bool mr_logical_read(mr_logical_type logical, const mr_json_options *options, const mr_type *type, mr_json_scan *scan,
                     const mr_json_token *token, mr_value *out)
{
    if (token->kind == MR_JSON_OBJECT)
        return read_variable_decimal(type, scan, token, out);
    if (logical.kind == MR_LOGICAL_DECIMAL)
        return read_decimal(type, token->text, logical.scale, scan->arena, out);
    int64_t count;
    if (logical.kind == MR_LOGICAL_UNKNOWN || !mr_json_token_integer(token, &count))
        return false;
    if (logical.kind == MR_LOGICAL_DATE)
        return give_date(options, type, count, scan->arena, out);
    int64_t us = logical.scale == 9 ? mr_floor_div(count, 1000) : count;
    if (logical.scale < 6 && __builtin_mul_overflow(count, logical.scale ? MR_US_PER_MS : MR_US_PER_SECOND, &us))
        return false;
    return (logical.kind == MR_LOGICAL_TIME ? give_time_of_day : give_time)(type, us, scan->arena, out);
}
