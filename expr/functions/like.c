/* expr/functions/like.c: LIKE and ILIKE. A pattern is cut at each % into segments. The first is tied to the start of
 * the text, the last to its end, and each of the others is taken where it first fits, so nothing is tried twice. */
#include "expr/eval.h"
#include "expr/text/casing.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"

#define ANY_CHARACTER '\xFF' /* Stands for _ in a segment. Valid UTF-8 never holds it. */

typedef struct {
    mr_bytes text;
    size_t fixed_size; /* Before its first ANY_CHARACTER. */
    size_t character_count;
} segment;

typedef struct {
    segment *segments;
    size_t count;
    bool is_plain_ascii; /* If set, the pattern matches malformed text as it would match that text repaired. */
} like_pattern;

static void end_segment(mr_arena *arena, like_pattern *pattern, mr_buf *text)
{
    mr_bytes bytes = mr_buf_bytes(text);
    size_t wild = mr_bytes_find(bytes, 0, (mr_bytes){ &(char){ ANY_CHARACTER }, 1 });
    MR_ARENA_PUSH(arena, pattern->segments, pattern->count,
                  (segment){ bytes, MR_MIN(wild, bytes.size), mr_utf8_count(bytes) });
    pattern->is_plain_ascii &= mr_utf8_is_ascii(bytes);
    *text = (mr_buf){ .arena = arena };
}

static const like_pattern *misplaced_escape(mr_error *err, const char *code)
{
    mr_error_raise(err, MR_FAULT_RECORD, MR_NO_SPAN, code,
                   "in a LIKE pattern, the escape character must be followed by %%, _ or itself");
    return NULL;
}

static bool ignores_case(const mr_expr *call)
{
    return *(const bool *)call->function->data;
}

static const like_pattern *compile(const mr_expr *call, mr_arena *arena, mr_bytes source, mr_error *err)
{
    int32_t escape = call->arg_count == 3 ? mr_utf8_decode(call->args[2]->constant.bytes, &(size_t){ 0 }) : '\\';
    source = ignores_case(call) ? mr_change_case(arena, source, MR_CASE_LOWER) : mr_utf8_repair(arena, source);
    like_pattern *pattern = MR_ARENA_NEW(arena, like_pattern);
    pattern->is_plain_ascii = true;
    mr_buf text = { .arena = arena };
    for (size_t at = 0; at < source.size;) {
        int32_t c = mr_utf8_decode(source, &at);
        if (c == escape) {
            if (at == source.size)
                return misplaced_escape(err, "INVALID_FORMAT.ESC_AT_THE_END");
            c = mr_utf8_decode(source, &at);
            if (c != escape && c != '%' && c != '_')
                return misplaced_escape(err, "INVALID_FORMAT.ESC_IN_THE_MIDDLE");
            mr_utf8_append(&text, c);
        } else if (c == '%') {
            end_segment(arena, pattern, &text);
        } else if (c == '_') {
            mr_buf_byte(&text, ANY_CHARACTER);
        } else {
            mr_utf8_append(&text, c);
        }
    }
    end_segment(arena, pattern, &text);
    return pattern;
}

/* Where the segment ends if it fits at `at`; or SIZE_MAX. */
static size_t fit_at(const segment *s, mr_bytes text, size_t at)
{
    for (size_t i = 0; i < s->text.size; i++) {
        if (at >= text.size || (s->text.data[i] != ANY_CHARACTER && s->text.data[i] != text.data[at]))
            return SIZE_MAX;
        at += s->text.data[i] == ANY_CHARACTER ? mr_utf8_step(text, at) : 1;
    }
    return at;
}

static size_t fit_after(const segment *s, mr_bytes text, size_t at)
{
    mr_bytes fixed = mr_bytes_slice(s->text, 0, s->fixed_size);
    for (; (at = mr_bytes_find(text, at, fixed)) != SIZE_MAX; at += mr_utf8_step(text, at)) {
        size_t end = fixed.size == s->text.size ? at + fixed.size : fit_at(s, text, at);
        if (end != SIZE_MAX || at == text.size)
            return end;
    }
    return SIZE_MAX;
}

static bool fits_end(const segment *s, mr_bytes text, size_t at)
{
    size_t start = text.size;
    for (size_t left = s->character_count; left; left -= (text.data[--start] & 0xC0) != 0x80)
        if (start == at)
            return false;
    return fit_at(s, text, start) == text.size;
}

static bool matches(const like_pattern *pattern, mr_bytes text)
{
    size_t at = fit_at(&pattern->segments[0], text, 0), last = pattern->count - 1;
    if (!last)
        return at == text.size;
    for (size_t i = 1; i < last && at != SIZE_MAX; i++)
        at = fit_after(&pattern->segments[i], text, at);
    return at != SIZE_MAX && fits_end(&pattern->segments[last], text, at);
}

/* A segment that holds _ may be compared at every place. */
static size_t longest_wild_segment(const like_pattern *pattern)
{
    size_t longest = 0;
    for (size_t i = 1; i + 1 < pattern->count; i++)
        if (pattern->segments[i].fixed_size < pattern->segments[i].text.size)
            longest = MR_MAX(longest, pattern->segments[i].text.size);
    return longest;
}

static bool like(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (!expr->data && !mr_eval_admit(eval, expr, 0, args[1].bytes.size))
        return false;
    const like_pattern *pattern = expr->data ? expr->data : compile(expr, eval->arena, args[1].bytes, eval->error);
    if (!pattern) {
        eval->error->where = expr->where;
        return false;
    }
    mr_bytes text = args[0].bytes;
    if (ignores_case(expr))
        text = mr_change_case(eval->arena, text, MR_CASE_LOWER);
    else if (!pattern->is_plain_ascii)
        text = mr_utf8_repair(eval->arena, text);
    if (!pattern->is_plain_ascii && !mr_admit_scans(eval, expr, text.size, longest_wild_segment(pattern)))
        return false;
    return mr_give(out, MR_INTEGER(matches(pattern, text)));
}

static bool bind_like(mr_binder *binder, mr_expr *call)
{
    const mr_expr *text = call->args[0], *source = call->args[1], *escape = call->args[call->arg_count - 1];
    if (call->arg_count == 3 &&
        (escape->kind != MR_EXPR_CONSTANT || escape->constant.null || mr_utf8_count(escape->constant.bytes) != 1))
        return mr_bind_fail(binder, escape->where, "INVALID_ESCAPE_CHAR", "the escape must be one constant character");
    if (source->kind != MR_EXPR_CONSTANT || source->constant.null ||
        (text->kind == MR_EXPR_CONSTANT && text->constant.null))
        return true;
    call->data = compile(call, binder->arena, source->constant.bytes, binder->error);
    if (!call->data) {
        binder->error->fault = MR_FAULT_USAGE;
        binder->error->where = source->where;
    }
    return call->data != NULL;
}

static const mr_function functions[] = {
    { .name = "like",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_boolean,
      .call = like,
      .bind = bind_like,
      .data = &(const bool){ false },
      .usage = "str LIKE pattern [ESCAPE char]",
      .summary = "Whether the whole string fits a pattern in which % is any text and _ is any one character.",
      .example = { "'disk full' LIKE 'd_sk%'", "true" } },
    { .name = "ilike",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_boolean,
      .call = like,
      .bind = bind_like,
      .data = &(const bool){ true },
      .usage = "str ILIKE pattern [ESCAPE char]",
      .summary = "As `LIKE`, in any letter case.",
      .example = { "'Disk FULL' ILIKE '%full'", "true" } },
};

const mr_function_family mr_like_functions = { "Patterns", functions, MR_COUNT(functions) };
