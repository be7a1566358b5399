/* expr/functions/format_number.c: a number to so many places, or by a pattern of Java's DecimalFormat. */
#include <math.h>
#include <stdio.h>

#include "expr/eval.h"
#include "expr/text/digits.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"

enum { PATTERN_SIZE_MAX = 1000, PER_MILLE = 0x2030, CURRENCY = 0xA4, DOUBLE_PLACES_MAX = 340 };

typedef struct {
    mr_buf prefix, suffix;
    int whole_least, whole_most, fraction_least, fraction_most;
    int group_size, exponent_digits;
    int shift; /* Of the point, by a percent or per-mille sign. */
    bool has_point;
} layout;

typedef struct {
    layout positive;
    mr_bytes negative_prefix, negative_suffix;
    bool always_point;
} number_pattern;

/* Takes one of # 0 , and the point. False if it cannot stand there. */
static bool add_place(layout *l, int32_t c, bool *grouping)
{
    if (c == ',' || c == '.') {
        if (l->has_point)
            return false;
        l->has_point = c == '.';
        *grouping |= c == ',';
        l->group_size = c == ',' ? 0 : l->group_size;
        return true;
    }
    if (l->has_point) {
        l->fraction_least += c == '0';
        return ++l->fraction_most == l->fraction_least || c == '#';
    }
    l->whole_most++;
    l->whole_least += c == '0';
    l->group_size += *grouping;
    return c == '0' || !l->whole_least;
}

static bool add_symbol(layout *l, mr_buf *affix, int32_t c)
{
    bool shifts = c == '%' || c == PER_MILLE;
    if (shifts && l->shift)
        return false;
    l->shift += shifts ? 2 + (c == PER_MILLE) : 0;
    mr_utf8_append(affix, c == CURRENCY ? '$' : c);
    return true;
}

static bool accept(mr_bytes text, size_t *at, char wanted)
{
    bool found = *at < text.size && text.data[*at] == wanted;
    *at += found;
    return found;
}

/* Reads up to a semicolon or the end. */
static bool read_layout(mr_arena *arena, mr_bytes text, size_t *at, layout *l)
{
    *l = (layout){ .prefix.arena = arena, .suffix.arena = arena };
    bool quoted = false, grouping = false, valid = true;
    mr_buf *affix = &l->prefix;
    while (valid && *at < text.size && (quoted || !accept(text, at, ';'))) {
        int32_t c = mr_utf8_decode(text, at);
        if (c == '\'' && !accept(text, at, '\'')) {
            quoted = !quoted;
        } else if (quoted) {
            mr_utf8_append(affix, c);
        } else if (c == '#' || c == '0' || c == ',' || c == '.') {
            affix = &l->suffix;
            valid = add_place(l, c, &grouping);
            if (accept(text, at, 'E')) {
                while (accept(text, at, '0'))
                    l->exponent_digits++;
                valid &= l->exponent_digits > 0;
            }
        } else {
            valid = add_symbol(l, affix, c);
        }
    }
    return valid && !quoted && (!grouping || l->group_size);
}

static const void *compile(mr_arena *arena, mr_bytes text, mr_error *err)
{
    text = text.size ? text : MR_BYTES("#,##0");
    number_pattern *pattern = MR_ARENA_NEW(arena, number_pattern);
    layout *l = &pattern->positive, negative = { 0 };
    size_t at = 0;
    if (text.size > PATTERN_SIZE_MAX || !read_layout(arena, text, &at, l) ||
        (at < text.size && !read_layout(arena, text, &at, &negative)) || at < text.size) {
        mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_FORMAT", "cannot use \"%.*s\" as a number pattern",
                       (int)MR_MIN(text.size, 100), text.data);
        mr_error_hint(err, "Write it as in '#,##0.0#': each 0 is nearer to the point than any #.");
        return NULL;
    }
    /* With a point and no 0, the place next to the point counts as one. */
    if (l->has_point && !l->whole_least && !l->fraction_least) {
        l->whole_least = l->whole_most > 0;
        l->fraction_least = !l->whole_most && l->fraction_most;
    }
    pattern->always_point = l->has_point && (!l->whole_most || !l->fraction_most);
    pattern->negative_prefix = mr_buf_bytes(&negative.prefix);
    pattern->negative_suffix = mr_buf_bytes(&negative.suffix);
    if (!negative.prefix.arena || (mr_bytes_equal(pattern->negative_prefix, mr_buf_bytes(&l->prefix)) &&
                                   mr_bytes_equal(pattern->negative_suffix, mr_buf_bytes(&l->suffix)))) {
        pattern->negative_prefix = mr_bytes_of(mr_arena_format(arena, "-%s", mr_buf_string(&l->prefix)));
        pattern->negative_suffix = mr_buf_bytes(&l->suffix);
    }
    return pattern;
}

/* Half to even. But a double whose digits end in 5 is seldom just halfway, and its exact value decides. */
static void round_number(mr_digits *number, int count, double real)
{
    mr_tie tie = MR_TIE_EVEN;
    if (real != 0 && count >= 0 && count + 1 == number->count && number->digits[count] == '5') {
        char exact[64];
        snprintf(exact, sizeof exact, "%.45e", fabs(real));
        exact[1] = exact[0];
        const char *rest = exact + 1 + count;
        tie = *rest < '5' ? MR_TIE_DOWN : rest[1 + strspn(rest + 1, "0")] == 'e' ? MR_TIE_EVEN : MR_TIE_UP;
    }
    mr_digits_round(number, count, tie);
}

static void put_places(mr_buf *out, const number_pattern *pattern, const mr_digits *number, int whole, int fraction)
{
    const layout *l = &pattern->positive;
    fraction = MR_MAX(fraction, number->count - number->point);
    mr_digits_put_whole(out, number, whole || fraction ? whole : 1, l->exponent_digits ? 0 : l->group_size);
    if (fraction || pattern->always_point)
        mr_buf_byte(out, '.');
    mr_digits_put_fraction(out, number, fraction);
}

/* With a # before the point, the exponent is a multiple of the count of places there. */
static void put_scientific(mr_buf *out, const number_pattern *pattern, mr_digits number, double real)
{
    const layout *l = &pattern->positive;
    round_number(&number, l->whole_most + l->fraction_most, real);
    bool stepped = l->whole_most > 1 && l->whole_most > l->whole_least;
    int whole = stepped ? (number.count ? (int)mr_floor_mod(number.point - 1, l->whole_most) + 1 : 1) : l->whole_least;
    int exponent = number.count ? number.point - whole : 0;
    number.point = whole;
    put_places(out, pattern, &number, whole, MR_MAX(l->whole_least + l->fraction_least - whole, 0));
    mr_buf_printf(out, "E%s%0*d", exponent < 0 ? "-" : "", l->exponent_digits, exponent < 0 ? -exponent : exponent);
}

static void put_number(mr_buf *out, const number_pattern *pattern, const mr_type *type, mr_value value)
{
    const layout *l = &pattern->positive;
    bool is_real = type->kind == MR_FLOAT || type->kind == MR_DOUBLE;
    double real = is_real ? value.real * (l->shift == 3 ? 1000 : l->shift ? 100 : 1) : 0;
    if (isnan(real)) {
        mr_buf_text(out, "NaN");
        return;
    }
    mr_digits number = mr_digits_of(type, is_real ? &MR_REAL(isinf(real) ? copysign(1, real) : real) : &value);
    number.point += is_real || !number.count ? 0 : l->shift;
    mr_bytes prefix = number.negative ? pattern->negative_prefix : mr_buf_bytes(&l->prefix);
    mr_bytes suffix = number.negative ? pattern->negative_suffix : mr_buf_bytes(&l->suffix);
    mr_buf_append(out, prefix.data, prefix.size);
    if (isinf(real)) {
        mr_buf_text(out, "∞");
    } else if (l->exponent_digits) {
        put_scientific(out, pattern, number, real);
    } else {
        round_number(&number, number.point + l->fraction_most, real);
        put_places(out, pattern, &number, MR_MAX(number.point, l->whole_least),
                   type->kind == MR_DECIMAL ? l->fraction_least : MR_MIN(l->fraction_least, DOUBLE_PLACES_MAX));
    }
    mr_buf_append(out, suffix.data, suffix.size);
}

static bool give_formatted(const mr_expr *expr, mr_eval *eval, const number_pattern *pattern, mr_value number,
                           mr_value *out)
{
    mr_buf text = { .arena = eval->arena };
    put_number(&text, pattern, expr->args[0]->type, number);
    return mr_give(out, MR_TEXT(mr_buf_bytes(&text)));
}

static bool by_pattern(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const number_pattern *pattern = mr_prepared(expr, eval, args[1].bytes, compile);
    return pattern && give_formatted(expr, eval, pattern, args[0], out);
}

static bool by_places(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int places = (int)args[1].integer;
    if (places < 0)
        return mr_give(out, MR_NULL);
    number_pattern pattern = { { .whole_least = 1, .fraction_least = places, .fraction_most = places, .group_size = 3 },
                               .negative_prefix = MR_BYTES("-") };
    return mr_eval_admit(eval, expr, places, 0) && give_formatted(expr, eval, &pattern, args[0], out);
}

static bool bind_format_number(mr_binder *binder, mr_expr *call)
{
    const mr_type *number = call->args[0]->type;
    mr_kind format = call->args[1]->type->kind;
    if (!mr_type_is_number(number) && number->kind != MR_VOID)
        return mr_bind_wrong_type(binder, call, 0, "a number");
    if (format != MR_STRING)
        return format == MR_INT || format == MR_VOID || mr_bind_wrong_type(binder, call, 1, "an INT or a string");
    call->call = by_pattern;
    return mr_prepare_constant(binder, call, 1, compile);
}

static const mr_function functions[] = {
    { .name = "format_number",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY),
      .result = &mr_type_string,
      .call = by_places,
      .bind = bind_format_number,
      .usage = "format_number(x, places or pattern)",
      .summary =
          "Writes a number with commas and so many places, or by a pattern such as '#,##0.0#'. Halves round to even.",
      .example = { "format_number(1234.567, 2)", "1,234.57" } },
};

const mr_function_family mr_format_number_functions = { "Strings", functions, MR_COUNT(functions) };
