/* Casts. A CAST node's `index` is its mode, which with the session decides what a value that does not fit becomes:
 * an error (ANSI), null (TRY_CAST), or whatever Java would make of it (legacy). A cast between nested types keeps in
 * `data` a cast for each type of item, bound over a row of that one item. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "expr/convert.h"
#include "expr/eval.h"
#include "expr/node.h"
#include "expr/numbers/decimal.h"
#include "expr/time/cursor.h"
#include "expr/time/time_of_day.h"
#include "expr/types/type_rules.h"
#include "expr/variant/cast.h"

enum { US_DIGITS = 6, US_PER_SECOND = 1000000 };

static const mr_type whole_decimal = { .kind = MR_DECIMAL, .precision = MR_DECIMAL_DIGITS };

/* In months or in microseconds. */
static const int64_t unit_sizes[] = { [MR_YEAR] = 12,         [MR_MONTH] = 1,         [MR_DAY] = MR_US_PER_DAY,
                                      [MR_HOUR] = 3600000000, [MR_MINUTE] = 60000000, [MR_SECOND] = US_PER_SECOND };

static const mr_type *source(const mr_expr *cast)
{
    return cast->args[0]->type;
}

static bool is_legacy(const mr_expr *cast)
{
    return cast->index == MR_CAST_EXPLICIT && !cast->session->ansi;
}

static bool refuse(const mr_expr *cast, mr_eval *eval, const mr_value *value, const char *code, const char *reason,
                   mr_value *out)
{
    bool of_interval = mr_type_is_ansi_interval(cast->type) || mr_type_is_ansi_interval(source(cast));
    if (cast->index == MR_CAST_TRY || (is_legacy(cast) && !of_interval)) /* Casts of intervals have no legacy mode. */
        return mr_give(out, MR_NULL);
    mr_eval_fail(eval, cast, code, "cannot cast %s to %s: %s", mr_eval_quote(eval, source(cast), value),
                 mr_type_sql(eval->arena, cast->type), reason);
    return mr_error_hint(eval->error, "Use try_cast to get NULL for such values.");
}

static bool overflow(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const char *code = cast->type->kind == MR_DECIMAL ? "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION" : "CAST_OVERFLOW";
    return refuse(cast, eval, value, code, "it is out of range", out);
}

static bool malformed(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    return refuse(cast, eval, value, "CAST_INVALID_INPUT", "it is not a valid value of that type", out);
}

static bool eval_unchanged(const mr_expr *cast, mr_eval *eval, mr_value *out)
{
    return mr_expr_eval(cast->args[0], eval, out);
}

static bool to_null(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    return mr_give(out, MR_NULL);
}

static bool to_string(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    mr_buf text = { .arena = eval->arena };
    (is_legacy(cast) ? mr_value_format_legacy : mr_value_format)(&text, source(cast), value, cast->session->zone);
    return mr_eval_admit(eval, cast, text.size, 0) && mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool from_string(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    if (mr_value_parse(value->bytes, cast->type, cast->session->zone, out))
        return true;
    int64_t digits;
    if (mr_type_is_ansi_interval(cast->type))
        return refuse(cast, eval, value,
                      cast->type->kind == MR_DAY_TIME ? "INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING_WITH_NOTICE"
                                                      : "INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING",
                      "it does not have the form of that interval", out);
    if (cast->type->kind == MR_CALENDAR)
        return mr_give(out, MR_NULL);
    if (cast->type->kind != MR_DECIMAL || !mr_decimal_whole_digits(mr_trim_blanks(value->bytes), &digits))
        return malformed(cast, eval, value, out);
    if (digits > MR_DECIMAL_DIGITS)
        return refuse(cast, eval, value, "NUMERIC_OUT_OF_SUPPORTED_RANGE", "it has too many digits", out);
    return overflow(cast, eval, value, out);
}

/* Legacy mode cuts off a fraction. */
static bool legacy_string_to_integer(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    mr_bytes text = mr_trim_blanks(value->bytes);
    size_t end = text.size;
    while (end && isdigit((unsigned char)text.data[end - 1]))
        end--;
    if (end && text.data[end - 1] == '.') {
        text.size = end - 1;
        if (!text.size || (text.size == 1 && (text.data[0] == '-' || text.data[0] == '+')))
            return mr_give(out, MR_INTEGER(0));
        if (!isdigit((unsigned char)text.data[text.size - 1]))
            return mr_give(out, MR_NULL);
    }
    return mr_value_parse(text, cast->type, NULL, out) || mr_give(out, MR_NULL);
}

static bool to_boolean(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    if (mr_type_is_real(source(cast)))
        return mr_give(out, MR_INTEGER(value->real != 0));
    return mr_give(out, MR_INTEGER(source(cast)->kind == MR_DECIMAL ? value->decimal != 0 : value->integer != 0));
}

static bool integer_to_binary(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    size_t size = (size_t)1 << (source(cast)->kind - MR_TINYINT);
    char *bytes = mr_arena_alloc(eval->arena, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(value->integer >> 8 * (size - 1 - i));
    return mr_give(out, MR_TEXT((mr_bytes){ bytes, size }));
}

static bool give_integer(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_int128 number, mr_value *out)
{
    int64_t wrapped = mr_type_wrap(cast->type, (int64_t)number);
    if (wrapped == number || (is_legacy(cast) && mr_type_is_number(source(cast))))
        return mr_give(out, MR_INTEGER(wrapped));
    return overflow(cast, eval, value, out);
}

static bool integer_to_integer(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    return give_integer(cast, eval, value, value->integer, out);
}

static bool real_to_integer(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    int64_t number = mr_real_to_bigint(value->real);
    if (!is_legacy(cast) && !(fabs(value->real) <= 0x1p63))
        return overflow(cast, eval, value, out);
    if (is_legacy(cast) && cast->type->kind != MR_BIGINT)
        number = MR_MAX(MR_MIN(number, INT32_MAX), INT32_MIN);
    return give_integer(cast, eval, value, number, out);
}

static bool other_to_integer(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const mr_type *from = source(cast);
    if (from->kind == MR_DECIMAL)
        return give_integer(cast, eval, value, value->decimal / mr_decimal_power_of_ten(from->scale), out);
    if (from->kind == MR_TIMESTAMP || from->kind == MR_TIME)
        return give_integer(cast, eval, value, mr_floor_div(value->integer, US_PER_SECOND), out);
    return give_integer(cast, eval, value, value->integer / unit_sizes[from->last_unit], out);
}

static bool to_double(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const mr_type *from = source(cast);
    if (from->kind == MR_DECIMAL)
        return mr_give(out, MR_REAL(mr_decimal_to_double(value->decimal, from->scale)));
    double number = (double)value->integer;
    return mr_give(out, MR_REAL(from->kind == MR_TIMESTAMP ? number / US_PER_SECOND : number));
}

static inline bool integer_to_double(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    return mr_give(out, MR_REAL((double)value->integer));
}

/* Every division of integers makes this cast, so it has an evaluator that saves a call. */
MR_UNARY_EVALUATOR(eval_integer_to_double, integer_to_double)

static bool to_float(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    switch (source(cast)->kind) {
    case MR_DECIMAL:
        return mr_give(out, MR_REAL(mr_decimal_to_float(value->decimal, source(cast)->scale)));
    case MR_DOUBLE:
        return mr_give(out, MR_REAL((float)value->real));
    case MR_TIMESTAMP:
        return mr_give(out, MR_REAL((float)((double)value->integer / US_PER_SECOND)));
    default:
        return mr_give(out, MR_REAL((float)value->integer));
    }
}

static bool exact_to_decimal(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const mr_type *from = source(cast);
    mr_int128 unscaled = from->kind == MR_DECIMAL ? value->decimal : value->integer;
    int scale = from->scale;
    if (from->kind == MR_TIME || (from->kind == MR_DAY_TIME && from->last_unit == MR_SECOND))
        scale = US_DIGITS;
    else if (mr_type_is_ansi_interval(from))
        unscaled /= unit_sizes[from->last_unit];
    out->null = false;
    return mr_decimal_rescale(unscaled, scale, cast->type, &out->decimal) || overflow(cast, eval, value, out);
}

static bool real_to_decimal(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    double number = source(cast)->kind == MR_TIMESTAMP ? (double)value->integer / US_PER_SECOND : value->real;
    out->null = !isfinite(number);
    return out->null || mr_decimal_from_double(number, cast->type, &out->decimal) || overflow(cast, eval, value, out);
}

static bool number_to_timestamp(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const mr_type *from = source(cast);
    int64_t us;
    if (from->kind == MR_DECIMAL) {
        mr_int128 unit = mr_decimal_power_of_ten(abs(from->scale - US_DIGITS));
        us = (int64_t)(from->scale > US_DIGITS ? (uint64_t)(value->decimal / unit)
                                               : (uint64_t)value->decimal * (uint64_t)unit);
    } else if (mr_type_is_real(from)) {
        if (!isfinite(value->real))
            return malformed(cast, eval, value, out);
        if (!is_legacy(cast) && fabs(value->real * US_PER_SECOND) > 0x1p63)
            return overflow(cast, eval, value, out);
        us = mr_real_to_bigint(value->real * US_PER_SECOND);
    } else if (__builtin_mul_overflow(value->integer, US_PER_SECOND, &us)) {
        us = value->integer < 0 ? INT64_MIN : INT64_MAX;
    }
    return mr_give(out, MR_INTEGER(us));
}

/* By way of the local time. */
static bool between_datetimes(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const mr_zone *zone = cast->session->zone;
    int64_t local_us = value->integer;
    if (source(cast)->kind == MR_TIMESTAMP)
        local_us = mr_zone_to_local(zone, value->integer);
    else if (source(cast)->kind == MR_DATE && __builtin_mul_overflow(value->integer, MR_US_PER_DAY, &local_us))
        return overflow(cast, eval, value, out);
    if (cast->type->kind == MR_DATE)
        return mr_give(out, MR_INTEGER(mr_floor_div(local_us, MR_US_PER_DAY)));
    return mr_give(out, MR_INTEGER(cast->type->kind == MR_TIMESTAMP ? mr_zone_to_instant(zone, local_us) : local_us));
}

static bool between_times(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    return mr_give(out, MR_INTEGER(mr_time_of_day_truncate(cast->type, value->integer)));
}

static bool to_interval(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    const mr_type *from = source(cast), *to = cast->type;
    int64_t unit = unit_sizes[to->last_unit];
    if (from->kind == to->kind)
        return mr_give(out, MR_INTEGER(value->integer - (to->last_unit == MR_SECOND ? 0 : value->integer % unit)));
    mr_int128 size, count = from->kind == MR_DECIMAL ? value->decimal : value->integer;
    if (!mr_decimal_multiply(count, from->scale, unit, 0, &whole_decimal, &size) ||
        size != (to->kind == MR_YEAR_MONTH ? (int32_t)size : (int64_t)size))
        return overflow(cast, eval, value, out);
    return mr_give(out, MR_INTEGER((int64_t)size));
}

static bool each_item(const mr_expr *cast, mr_eval *eval, const mr_value *value, mr_value *out)
{
    mr_expr *const *casts = cast->data;
    mr_kind kind = cast->type->kind;
    size_t count = value->list.count * (kind == MR_MAP ? 2 : 1);
    size_t period = kind == MR_STRUCT ? count : kind == MR_MAP ? 2 : 1;
    mr_value *items = mr_values_alloc(eval->arena, count);
    for (size_t i = 0; i < count; i++) {
        if (!mr_eval_on(casts[i % period], eval, &value->list.items[i], &items[i]))
            return false;
        if (kind == MR_MAP && i % 2 == 0 && items[i].null)
            return refuse(cast, eval, value, "NULL_MAP_KEY", "a key would be null", out);
    }
    return mr_give(out, MR_LIST(items, value->list.count));
}

static mr_call_fn *choose_to_number(const mr_type *from, const mr_type *to)
{
    if (mr_type_is_integer(to)) {
        if (from->kind <= MR_BIGINT)
            return from->kind <= to->kind ? NULL : integer_to_integer;
        return mr_type_is_real(from) ? real_to_integer : other_to_integer;
    }
    if (to->kind == MR_DECIMAL)
        return mr_type_is_real(from) || from->kind == MR_TIMESTAMP ? real_to_decimal : exact_to_decimal;
    if (from->kind == MR_FLOAT)
        return NULL;
    return to->kind == MR_FLOAT ? to_float : to_double;
}

/* NULL if the value stays as it is. */
static mr_call_fn *choose(const mr_expr *cast)
{
    const mr_type *from = source(cast), *to = cast->type;
    if (from->kind == MR_VOID || mr_type_same_shape(from, to))
        return NULL;
    if (from->kind == MR_VARIANT || to->kind == MR_VARIANT)
        return from->kind == MR_VARIANT ? mr_variant_cast_from : mr_variant_cast_to;
    if (to->kind == MR_STRING)
        return from->kind == MR_BINARY ? NULL : to_string;
    if (to->kind == MR_BINARY)
        return from->kind == MR_STRING ? NULL : integer_to_binary;
    if (from->kind == MR_STRING)
        return is_legacy(cast) && mr_type_is_integer(to) ? legacy_string_to_integer : from_string;
    if (mr_type_is_datetime(from) && mr_type_is_datetime(to))
        return between_datetimes;
    if (to->kind == MR_TIME)
        return between_times;
    if (from->kind == MR_DATE)
        return to_null;
    if (mr_type_is_number(to))
        return choose_to_number(from, to);
    if (to->kind == MR_TIMESTAMP)
        return from->kind == MR_BOOLEAN ? NULL : number_to_timestamp;
    return to->kind == MR_BOOLEAN ? to_boolean : mr_type_is_nested(to) ? each_item : to_interval;
}

static bool bind_items(mr_binder *binder, mr_expr *cast, mr_cast_mode mode)
{
    uint32_t count = cast->type->kind == MR_STRUCT ? cast->type->field_count : cast->type->kind == MR_MAP ? 2 : 1;
    mr_expr **casts = MR_ARENA_ARRAY(binder->arena, mr_expr *, count);
    cast->data = casts;
    for (uint32_t i = 0; i < count; i++) {
        mr_expr *item = mr_bind_column(binder, 0, "item", mr_type_item(source(cast), i), cast->where);
        if (!(casts[i] = mr_bind_cast(binder, item, mr_type_item(cast->type, i), mode, cast->where)))
            return false;
    }
    return true;
}

static bool check_allowed(mr_binder *binder, const mr_type *from, const mr_type *to, mr_cast_mode mode, mr_span where)
{
    if (mr_type_can_cast(from, to, mode, binder->session->ansi))
        return true;
    const char *from_sql = mr_type_sql(binder->arena, from), *to_sql = mr_type_sql(binder->arena, to);
    if (mode == MR_CAST_STORE) {
        mr_bind_fail(binder, where, "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST", "cannot store %s as %s", from_sql,
                     to_sql);
        return mr_type_can_cast(from, to, MR_CAST_EXPLICIT, binder->session->ansi) &&
               mr_error_hint(binder->error, "Write the CAST to %s, if that is what you mean.", to_sql);
    }
    const char *code = "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION", *hint = "";
    if ((from->kind == MR_DATE && mr_type_is_number(to)) || (to->kind == MR_DATE && mr_type_is_number(from))) {
        code = "DATATYPE_MISMATCH.CAST_WITH_FUNC_SUGGESTION";
        hint = "unix_date and date_from_unix_date convert between dates and days since 1970.";
    } else if (mode != MR_CAST_TRY && mr_type_can_cast(from, to, mode, false)) {
        code = "DATATYPE_MISMATCH.CAST_WITH_CONF_SUGGESTION";
        hint = "This cast needs SET spark.sql.ansi.enabled = false.";
    }
    mr_bind_fail(binder, where, code, "cannot cast %s to %s", from_sql, to_sql);
    return mr_error_hint(binder->error, "%s", hint);
}

/* The arguments already have the types of the parameters, so nothing is coerced and nothing can fail. */
static mr_expr *call_builtin(mr_binder *binder, const char *name, mr_expr **args, uint32_t count, mr_span where)
{
    mr_expr *call = mr_node_begin_call(binder, mr_function_find(name), args, count, where);
    bool is_bound = !call->function->bind || call->function->bind(binder, call);
    MR_ASSERT(is_bound);
    return mr_node_finish(binder, call);
}

static bool is_word(mr_bytes text, const char *word)
{
    text = mr_trim_blanks(text);
    return mr_cursor_word(&text, word) && !text.size;
}

/* These follow the clock, as current_date does: a value fixed at start-up would go stale in a stream. */
static mr_expr *bind_moving_time(mr_binder *binder, mr_bytes text, mr_span where)
{
    if (is_word(text, "now"))
        return call_builtin(binder, "current_timestamp", NULL, 0, where);
    static const char *const days[] = { "yesterday", "today", "tomorrow" };
    for (int i = 0; i < (int)MR_COUNT(days); i++)
        if (is_word(text, days[i])) {
            mr_expr *args[] = { call_builtin(binder, "current_date", NULL, 0, where),
                                mr_bind_constant(binder, &mr_type_int, MR_INTEGER(i - 1), where) };
            return call_builtin(binder, "date_add", args, MR_COUNT(args), where);
        }
    return NULL;
}

mr_expr *mr_bind_named_time(mr_binder *binder, const mr_type *type, mr_bytes text, mr_span where)
{
    if (is_word(text, "epoch"))
        return mr_bind_constant(binder, type, MR_INTEGER(0), where);
    return mr_bind_cast(binder, bind_moving_time(binder, text, where), type, MR_CAST_EXPLICIT, where);
}

/* The letter case of a field's name shows in output, so a cast that changes only that still counts. */
static bool is_same_type(mr_arena *arena, const mr_type *a, const mr_type *b)
{
    return a == b || (mr_type_equal(a, b) &&
                      (!mr_type_is_nested(a) || strcmp(mr_type_name(arena, a), mr_type_name(arena, b)) == 0));
}

mr_expr *mr_bind_cast(mr_binder *binder, mr_expr *expr, const mr_type *to, mr_cast_mode mode, mr_span where)
{
    if (!expr || !to)
        return NULL;
    bool is_written = mode == MR_CAST_EXPLICIT || mode == MR_CAST_TRY;
    if (is_same_type(binder->arena, expr->type, to)) {
        if (is_written && expr->literal) {
            expr = mr_arena_copy(binder->arena, expr, sizeof *expr);
            expr->literal = false;
        }
        return expr;
    }
    if (!check_allowed(binder, expr->type, to, mode, where))
        return NULL;
    if (expr->kind == MR_EXPR_CONSTANT && expr->type->kind == MR_STRING && !expr->constant.null &&
        to->kind >= MR_DATE && to->kind <= MR_TIMESTAMP_NTZ) {
        mr_expr *named = mr_bind_named_time(binder, to, expr->constant.bytes, where);
        if (named)
            return named;
    }
    mr_expr *cast = mr_node_begin(binder, MR_EXPR_CAST, to, &expr, 1, where);
    cast->index = mode == MR_CAST_TRY || (mode == MR_CAST_STORE && !binder->session->ansi) ? mode : MR_CAST_EXPLICIT;
    cast->call = choose(cast);
    if (!cast->call)
        cast->eval = eval_unchanged;
    if (cast->call == to_double && mr_type_is_integer(expr->type))
        cast->eval = eval_integer_to_double;
    if (cast->call == mr_variant_cast_from)
        cast->data = mr_variant_reader_create(binder, to, mode == MR_CAST_TRY || !binder->session->ansi, where);
    if (cast->call == each_item && !bind_items(binder, cast, mode))
        return NULL;
    return mr_node_finish(binder, cast);
}
