/* Whether a step emitted what its script expects. The sink's types say how exactly two values must agree. */
#include <math.h>
#include <stdlib.h>

#include "cli/test/script.h"
#include "expr/time/time.h"

#define RELATIVE_TOLERANCE 1e-9

enum { ROWS_SHOWN_MAX = 20 };

/* A number's sign and significant digits, and the power of ten of its first: 12.50 and 1.25e1 give the same. */
static const char *canonical_number(mr_arena *arena, const char *text)
{
    mr_buf digits = { .arena = arena };
    size_t mantissa = strcspn(text, "eE");
    int64_t power = text[mantissa] ? MR_MAX(MR_MIN(strtoll(text + mantissa + 1, NULL, 10), INT32_MAX), INT32_MIN) : 0;
    power += (int64_t)strcspn(text, ".eE") - (*text == '-');
    for (size_t i = 0; i < mantissa; i++) {
        if (text[i] == '0' && digits.size == 0)
            power--;
        else if (text[i] >= '0')
            mr_buf_byte(&digits, text[i]);
    }
    while (digits.size && digits.data[digits.size - 1] == '0')
        digits.size--;
    return digits.size ? mr_arena_format(arena, "%d %s %" PRId64, *text == '-', mr_buf_string(&digits), power) : "0";
}

static bool same_number(mr_arena *arena, const mr_type *type, const char *expected, const char *got)
{
    if (!type || !mr_type_is_real(type))
        return strcmp(canonical_number(arena, expected), canonical_number(arena, got)) == 0;
    double a = strtod(expected, NULL), b = strtod(got, NULL);
    return a == b || (isfinite(a) && fabs(a - b) <= RELATIVE_TOLERANCE * fmax(fabs(a), fabs(b)));
}

static bool same_time(const mr_type *type, mr_bytes expected, mr_bytes got)
{
    mr_value a, b;
    return type && mr_type_is_datetime(type) && type->kind != MR_DATE &&
           mr_time_parse(expected, type, mr_zone_utc(), &a) && mr_time_parse(got, type, mr_zone_utc(), &b) &&
           a.integer == b.integer;
}

static const mr_type *member_type(const mr_type *type, const char *name)
{
    if (!type || type->kind != MR_STRUCT)
        return type ? type->element : NULL;
    int index = mr_type_field_index(type, name);
    return index < 0 ? NULL : type->fields[index].type;
}

static bool same_value(mr_arena *arena, const mr_type *type, const mr_json *expected, const mr_json *got);

/* A struct's null field is left out, though a script may list it. A row's _metadata counts only if it is expected. */
static bool is_needed(const mr_type *type, const mr_json *member, const mr_json *expected)
{
    if (!type || type->kind != MR_STRUCT)
        return true;
    return member->kind != MR_JSON_NULL &&
           (strcmp(member->name.data, "_metadata") != 0 || mr_json_member(expected, "_metadata"));
}

static bool has_member(mr_arena *arena, const mr_type *type, const mr_json *object, size_t likely,
                       const mr_json *member)
{
    for (size_t i = 0; i < object->count; i++) {
        const mr_json *other = &object->items[(likely + i) % object->count];
        if (mr_bytes_equal(other->name, member->name) &&
            same_value(arena, member_type(type, member->name.data), member, other))
            return true;
    }
    return false;
}

static bool same_object(mr_arena *arena, const mr_type *type, const mr_json *expected, const mr_json *got)
{
    for (size_t i = 0; i < expected->count; i++)
        if (is_needed(type, &expected->items[i], expected) && !has_member(arena, type, got, i, &expected->items[i]))
            return false;
    for (size_t i = 0; i < got->count; i++)
        if (is_needed(type, &got->items[i], expected) && !mr_json_member(expected, got->items[i].name.data))
            return false;
    for (size_t i = 0; i < expected->count; i++)
        if (!is_needed(type, &expected->items[i], expected) && mr_json_member(got, expected->items[i].name.data))
            return false;
    return true;
}

/* `type` is NULL inside a VARIANT. */
static bool same_value(mr_arena *arena, const mr_type *type, const mr_json *expected, const mr_json *got)
{
    if (expected->kind != got->kind)
        return false;
    switch (got->kind) {
    case MR_JSON_NULL:
        return true;
    case MR_JSON_NUMBER:
        return mr_bytes_equal(expected->text, got->text) ||
               same_number(arena, type, expected->text.data, got->text.data);
    case MR_JSON_OBJECT:
        return same_object(arena, type, expected, got);
    case MR_JSON_ARRAY:
        for (size_t i = 0; expected->count == got->count && i < got->count; i++)
            if (!same_value(arena, type ? type->element : NULL, &expected->items[i], &got->items[i]))
                return false;
        return expected->count == got->count;
    default:
        return mr_bytes_equal(expected->text, got->text) || same_time(type, expected->text, got->text);
    }
}

typedef struct {
    mr_buf text;
    uint32_t count;
} differences;

static void add_difference(differences *found, const char *label, const char *sink, mr_bytes row)
{
    if (found->count++ < ROWS_SHOWN_MAX)
        mr_buf_printf(&found->text, "    %-10s %s: %.*s\n", label, sink, (int)row.size, row.data);
}

/* Crosses off the emitted row that matches, by clearing its place in `rows`. */
static bool cross_off(mr_arena *arena, const mr_script_step *step, const mr_json **rows, const char *sink,
                      const mr_json *expected)
{
    mr_arena_mark mark = mr_arena_here(arena);
    for (uint32_t i = 0; i < step->emitted_count; i++) {
        bool matches = rows[i] && strcasecmp(step->emitted[i].sink, sink) == 0 &&
                       same_value(arena, step->emitted[i].schema, expected, rows[i]);
        mr_arena_rewind(arena, mark);
        if (matches) {
            rows[i] = NULL;
            return true;
        }
    }
    return false;
}

bool mr_step_check(mr_script *script, const mr_script_step *step, mr_buf *report)
{
    mr_arena *arena = &script->arena;
    differences found = { 0 };
    const mr_json **rows = MR_ARENA_ARRAY(arena, const mr_json *, step->emitted_count);
    for (uint32_t i = 0; i < step->emitted_count; i++) {
        mr_error ignored;
        if (!(rows[i] = mr_json_parse(arena, step->emitted[i].json, &ignored)))
            add_difference(&found, "not JSON", step->emitted[i].sink, step->emitted[i].json);
    }
    for (size_t sink = 0; step->expect && sink < step->expect->count; sink++) {
        const mr_json *list = &step->expect->items[sink];
        for (size_t i = 0; i < list->count; i++)
            if (!cross_off(arena, step, rows, list->name.data, &list->items[i]))
                add_difference(&found, "missing", list->name.data, list->items[i].raw);
    }
    for (uint32_t i = 0; i < step->emitted_count; i++)
        if (rows[i])
            add_difference(&found, "unexpected", step->emitted[i].sink, step->emitted[i].json);
    if (found.count > ROWS_SHOWN_MAX)
        mr_buf_printf(&found.text, "    and %u more\n", found.count - ROWS_SHOWN_MAX);
    if ((int64_t)step->rejects != step->expected_rejects)
        mr_buf_printf(&found.text, "    rejected %" PRIu64 ", expected %" PRId64 "\n", step->rejects,
                      step->expected_rejects);

    bool same = found.text.size == 0;
    if (!same)
        mr_buf_printf(report, "  %s:%u: the step did not do what is expected\n%s", script->path, step->line,
                      mr_buf_string(&found.text));
    mr_buf_free(&found.text);
    return same;
}
