/* expr/functions/string_build.c: functions that make a new string out of others. */
#include <stdlib.h>
#include <utf8proc.h>

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/casing.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"
#include "expr/types/coerce.h"

enum { EDIT_CELLS_MAX = 1 << 26 };

/* Starts a result whose size is known, once the limits allow it. */
static bool begin(const mr_expr *expr, mr_eval *eval, size_t size, mr_buf *text)
{
    if (!mr_eval_admit(eval, expr, size, 0))
        return false;
    *text = (mr_buf){ .data = mr_arena_alloc(eval->arena, size + 1), .capacity = size + 1, .arena = eval->arena };
    return true;
}

static bool give_text(const mr_buf *text, mr_value *out)
{
    return mr_give(out, MR_TEXT(mr_buf_bytes(text)));
}

/* For a result that can be only a few times larger than the arguments, so that it is safe to build first. */
static bool give_admitted(const mr_expr *expr, mr_eval *eval, mr_bytes text, mr_value *out)
{
    return mr_eval_admit(eval, expr, text.size, 0) && mr_give(out, MR_TEXT(text));
}

static bool change_case(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_admitted(expr, eval,
                         mr_change_case(eval->arena, args[0].bytes, *(const mr_casing *)expr->function->data), out);
}

/* Measures the result, and writes it too if there is a buffer. */
static size_t join(const mr_expr *expr, const mr_value *args, mr_buf *text)
{
    size_t size = 0, written = 0;
    for (uint32_t i = 1; i < expr->arg_count; i++) {
        bool is_array = !args[i].null && expr->args[i]->type->kind == MR_ARRAY;
        const mr_value *parts = is_array ? args[i].list.items : &args[i];
        for (size_t j = 0; j < (is_array ? args[i].list.count : 1); j++) {
            if (parts[j].null)
                continue;
            size_t separator_size = written++ ? args[0].bytes.size : 0;
            size += separator_size + parts[j].bytes.size;
            if (text) {
                mr_buf_append(text, args[0].bytes.data, separator_size);
                mr_buf_append(text, parts[j].bytes.data, parts[j].bytes.size);
            }
        }
    }
    return size;
}

static bool concat_ws(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (args[0].null)
        return mr_give(out, MR_NULL);
    mr_buf text;
    if (!begin(expr, eval, join(expr, args, NULL), &text))
        return false;
    join(expr, args, &text);
    return give_text(&text, out);
}

static bool bind_concat_ws(mr_binder *binder, mr_expr *call)
{
    for (uint32_t i = 1; i < call->arg_count; i++) {
        const mr_type *type = call->args[i]->type;
        bool is_flat_array = type->kind == MR_ARRAY && !mr_type_is_nested(type->element);
        if (!(is_flat_array ? mr_coerce_arg(binder, call, i, mr_type_array(binder->arena, &mr_type_string))
                            : mr_bind_param(binder, call, i, MR_P_STRING)))
            return false;
    }
    return true;
}

/* Appends `size` bytes of `unit` over and over, doubling what is there. */
static void append_repeated(mr_buf *text, mr_bytes unit, size_t size)
{
    char *start = mr_buf_reserve(text, size);
    size_t done = MR_MIN(unit.size, size);
    mr_copy(start, unit.data, done);
    for (; done < size; done *= 2)
        memcpy(start + done, start, MR_MIN(done, size - done));
    text->size += size;
}

static bool repeat(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes unit = expr->arg_count == 2 ? args[0].bytes : MR_BYTES(" ");
    size_t size = unit.size * MR_MAX(args[expr->arg_count - 1].integer, 0);
    mr_buf text;
    if (!begin(expr, eval, size, &text))
        return false;
    append_repeated(&text, unit, size);
    return give_text(&text, out);
}

static size_t unit_count(const mr_expr *expr, mr_bytes text)
{
    return expr->type->kind == MR_BINARY ? text.size : mr_utf8_count(text);
}

static size_t prefix_size(const mr_expr *expr, mr_bytes text, size_t count)
{
    return expr->type->kind == MR_BINARY ? MR_MIN(count, text.size) : mr_utf8_skip(text, 0, count);
}

static bool pad(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes, filler = args[2].bytes;
    size_t wanted = MR_MAX(args[1].integer, 0), count = unit_count(expr, text), filler_count = unit_count(expr, filler);
    if (count >= wanted || !filler_count)
        return mr_give(out, MR_TEXT(mr_bytes_slice(text, 0, prefix_size(expr, text, wanted))));
    size_t missing = wanted - count;
    size_t size = missing / filler_count * filler.size + prefix_size(expr, filler, missing % filler_count);
    bool in_front = *(const bool *)expr->function->data;
    mr_buf padded;
    if (!begin(expr, eval, size + text.size, &padded))
        return false;
    append_repeated(&padded, filler, in_front ? size : 0);
    mr_buf_append(&padded, text.data, text.size);
    append_repeated(&padded, filler, in_front ? 0 : size);
    return give_text(&padded, out);
}

static bool bind_pad(mr_binder *binder, mr_expr *call)
{
    const mr_type *type = call->args[0]->type;
    if (call->arg_count == 2)
        mr_append_argument(binder, call, type, MR_TEXT(type->kind == MR_BINARY ? MR_BYTES("\0") : MR_BYTES(" ")));
    call->type = call->args[2]->type->kind == MR_BINARY ? type : &mr_type_string;
    return true;
}

static bool replace(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes, old = args[1].bytes, new = expr->arg_count == 3 ? args[2].bytes : MR_BYTES("");
    size_t count = 0, from = 0;
    for (size_t at = 0; old.size && (at = mr_bytes_find(text, at, old)) != SIZE_MAX; at += old.size)
        count++;
    if (!count)
        return mr_give(out, args[0]);
    mr_buf result;
    if (!begin(expr, eval, text.size - count * old.size + count * new.size, &result))
        return false;
    for (; count; count--) {
        size_t at = mr_bytes_find(text, from, old);
        mr_buf_append(&result, text.data + from, at - from);
        mr_buf_append(&result, new.data, new.size);
        from = at + old.size;
    }
    mr_buf_append(&result, text.data + from, text.size - from);
    return give_text(&result, out);
}

typedef struct {
    int32_t from, to; /* To zero, for a character that is dropped. */
    size_t position;
} mapping;

typedef struct {
    mapping *mappings; /* Sorted, with one for each character. */
    size_t count;
} translation;

static int compare_from(const void *a, const void *b)
{
    return MR_ORDER(((const mapping *)a)->from, ((const mapping *)b)->from);
}

static int compare_from_then_position(const void *a, const void *b)
{
    int order = compare_from(a, b);
    return order ? order : MR_ORDER(((const mapping *)a)->position, ((const mapping *)b)->position);
}

static const translation *make_translation(mr_arena *arena, mr_bytes from, mr_bytes to)
{
    size_t from_count, to_count, kept = 0;
    const int32_t *froms = mr_utf8_decode_all(arena, from, &from_count),
                  *tos = mr_utf8_decode_all(arena, to, &to_count);
    mapping *mappings = MR_ARENA_ARRAY(arena, mapping, from_count);
    for (size_t i = 0; i < from_count; i++)
        mappings[i] = (mapping){ froms[i], i < to_count ? tos[i] : 0, i };
    qsort(mappings, from_count, sizeof *mappings, compare_from_then_position);
    for (size_t i = 0; i < from_count; i++)
        if (!kept || mappings[kept - 1].from != mappings[i].from)
            mappings[kept++] = mappings[i];
    return mr_arena_copy(arena, &(translation){ mappings, kept }, sizeof(translation));
}

static bool translate(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (!expr->data && !mr_eval_admit(eval, expr, 0, args[1].bytes.size))
        return false;
    const translation *table = expr->data ? expr->data : make_translation(eval->arena, args[1].bytes, args[2].bytes);
    mr_buf result = { .arena = eval->arena };
    for (size_t at = 0; at < args[0].bytes.size;) {
        mapping key = { .from = mr_utf8_decode(args[0].bytes, &at) };
        const mapping *found = bsearch(&key, table->mappings, table->count, sizeof key, compare_from);
        if (!found || found->to)
            mr_utf8_append(&result, found ? found->to : key.from);
    }
    return give_admitted(expr, eval, mr_buf_bytes(&result), out);
}

static bool bind_translate(mr_binder *binder, mr_expr *call)
{
    const mr_expr *from = call->args[1], *to = call->args[2];
    if (from->kind == MR_EXPR_CONSTANT && to->kind == MR_EXPR_CONSTANT && !from->constant.null && !to->constant.null)
        call->data = make_translation(binder->arena, from->constant.bytes, to->constant.bytes);
    return true;
}

/* Which argument of mask stands in for a character. Spark sees one past U+FFFF as two, of no category. */
static int mask_index(int32_t c)
{
    utf8proc_category_t category = c < 0 || c > 0xFFFF ? UTF8PROC_CATEGORY_CN : utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_LU   ? 1
           : category == UTF8PROC_CATEGORY_LL ? 2
           : category == UTF8PROC_CATEGORY_ND ? 3
                                              : 4;
}

static bool mask(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (args[0].null)
        return mr_give(out, MR_NULL);
    mr_buf result = { .arena = eval->arena };
    for (size_t at = 0; at < args[0].bytes.size;) {
        int32_t c = mr_utf8_decode(args[0].bytes, &at);
        const mr_value *stand_in = &args[mask_index(c)];
        if (stand_in->null)
            mr_utf8_append(&result, c);
        for (int copies = stand_in->null ? 0 : c > 0xFFFF ? 2 : 1; copies; copies--)
            mr_buf_append(&result, stand_in->bytes.data, stand_in->bytes.size);
    }
    return give_admitted(expr, eval, mr_buf_bytes(&result), out);
}

static bool bind_mask(mr_binder *binder, mr_expr *call)
{
    for (uint32_t i = 0; i < call->arg_count; i++) {
        const mr_expr *arg = call->args[i];
        if (arg->type->kind != MR_STRING && arg->type->kind != MR_VOID)
            return mr_bind_wrong_type(binder, call, i, "a string");
        if (i && !mr_node_need_constant(binder, call, i))
            return false;
        if (i && !arg->constant.null && mr_utf8_count(arg->constant.bytes) != 1)
            return mr_bind_fail(binder, arg->where, "DATATYPE_MISMATCH.INPUT_SIZE_NOT_ONE",
                                "argument %" PRIu32 " of \"mask\" must be one character, or NULL", i + 1);
    }
    while (call->arg_count < 5)
        mr_append_argument(binder, call, &mr_type_string,
                           call->arg_count == 4 ? MR_NULL : MR_TEXT((mr_bytes){ &"Xxn"[call->arg_count - 1], 1 }));
    return true;
}

static bool ascii(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int32_t c = args[0].bytes.size ? mr_utf8_decode(args[0].bytes, &(size_t){ 0 }) : 0;
    return mr_give(out, MR_INTEGER(c == MR_MALFORMED ? MR_REPLACEMENT_CHARACTER : c));
}

static bool chr(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_buf text = { .arena = eval->arena };
    if (args[0].integer >= 0)
        mr_utf8_append(&text, (int32_t)(args[0].integer & 0xFF));
    return give_text(&text, out);
}

/* Only the cells within `limit` of the diagonal are worked out. The result is exact unless it is above `limit`. */
static size_t edit_distance(mr_arena *arena, const int32_t *a, size_t a_count, const int32_t *b, size_t b_count,
                            size_t limit)
{
    uint32_t *row = mr_arena_alloc(arena, (b_count + 1) * sizeof *row);
    for (size_t j = 0; j <= b_count; j++)
        row[j] = (uint32_t)j;
    for (size_t i = 1; i <= a_count; i++) {
        size_t first = i > limit ? i - limit : 1, last = MR_MIN(i + limit, b_count);
        uint32_t diagonal = row[first - 1];
        row[first - 1] = (uint32_t)i;
        for (size_t j = first; j <= last; j++) {
            uint32_t changed = diagonal + (a[i - 1] != b[j - 1]), moved = MR_MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MR_MIN(changed, moved);
        }
    }
    return row[b_count];
}

static bool levenshtein(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    size_t a_count, b_count;
    const int32_t *a = mr_utf8_decode_all(eval->arena, args[0].bytes, &a_count);
    const int32_t *b = mr_utf8_decode_all(eval->arena, args[1].bytes, &b_count);
    int64_t limit = expr->arg_count == 3 ? args[2].integer : INT32_MAX;
    if (imaxabs((int64_t)a_count - (int64_t)b_count) > limit)
        return mr_give(out, MR_INTEGER(-1));
    size_t cells = a_count * MR_MIN(b_count, 2 * (size_t)limit + 1);
    if (cells > EDIT_CELLS_MAX) {
        mr_eval_fail(eval, expr, MR_LIMIT_EXCEEDED,
                     "cannot find the edit distance of strings of %zu and %zu characters", a_count, b_count);
        return mr_error_hint(eval->error, "Give \"levenshtein\" a small threshold as its third argument.");
    }
    if (!mr_eval_admit(eval, expr, cells, 0))
        return false;
    int64_t distance = (int64_t)edit_distance(eval->arena, a, a_count, b, b_count, limit);
    return mr_give(out, MR_INTEGER(distance <= limit ? distance : -1));
}

static const mr_function functions[] = {
    { .name = "lower",
      .aliases = MR_ALIASES("lcase"),
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_string,
      .call = change_case,
      .data = &(const mr_casing){ MR_CASE_LOWER },
      .usage = "lower(str)",
      .summary = "In small letters.",
      .example = { "lower('ÉTÉ')", "été" } },
    { .name = "upper",
      .aliases = MR_ALIASES("ucase"),
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_string,
      .call = change_case,
      .data = &(const mr_casing){ MR_CASE_UPPER },
      .usage = "upper(str)",
      .summary = "In capitals.",
      .example = { "upper('straße')", "STRASSE" } },
    { .name = "initcap",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_string,
      .call = change_case,
      .data = &(const mr_casing){ MR_CASE_TITLE },
      .usage = "initcap(str)",
      .summary = "In small letters, with a capital at the start and after each space.",
      .example = { "initcap('disk FULL')", "Disk Full" } },
    { .name = "concat_ws",
      .params = MR_PARAMS(MR_P_STRING, MR_P_ANY),
      .optional = 1,
      .result = &mr_type_string,
      .call = concat_ws,
      .bind = bind_concat_ws,
      .flags = MR_FN_VARIADIC | MR_FN_TAKES_NULLS,
      .usage = "concat_ws(separator, x…)",
      .summary = "Joins strings and arrays of strings, leaving out nulls.",
      .example = { "concat_ws('-', 'a', NULL, array('b', 'c'))", "a-b-c" } },
    { .name = "repeat",
      .params = MR_PARAMS(MR_P_STRING, MR_P_INT),
      .result = &mr_type_string,
      .call = repeat,
      .usage = "repeat(str, n)",
      .summary = "Joins n copies of a string.",
      .example = { "repeat('ab', 2)", "abab" } },
    { .name = "space",
      .params = MR_PARAMS(MR_P_INT),
      .result = &mr_type_string,
      .call = repeat,
      .usage = "space(n)",
      .summary = "A string of n spaces.",
      .example = { "length(space(2))", "2" } },
    { .name = "lpad",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_INT, MR_P_STRING_OR_BINARY),
      .optional = 1,
      .call = pad,
      .bind = bind_pad,
      .data = &(const bool){ true },
      .usage = "lpad(str, n[, filler])",
      .summary = "Fills the start up to n characters, or cuts the string to n.",
      .example = { "lpad('7', 3, '0')", "007" } },
    { .name = "rpad",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_INT, MR_P_STRING_OR_BINARY),
      .optional = 1,
      .call = pad,
      .bind = bind_pad,
      .data = &(const bool){ false },
      .usage = "rpad(str, n[, filler])",
      .summary = "Fills the end up to n characters, or cuts the string to n.",
      .example = { "rpad('7', 3, '0')", "700" } },
    { .name = "replace",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = replace,
      .usage = "replace(str, old[, new])",
      .summary = "Replaces or removes each occurrence of a text.",
      .example = { "replace('a.b.c', '.', '::')", "a::b::c" } },
    { .name = "translate",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING),
      .result = &mr_type_string,
      .call = translate,
      .bind = bind_translate,
      .usage = "translate(str, from, to)",
      .summary = "Swaps each character of `from` for the one at its place in `to`, or drops it if there is none.",
      .example = { "translate('1,234.5', '.,', ',')", "1234,5" } },
    { .name = "mask",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .optional = 4,
      .result = &mr_type_string,
      .call = mask,
      .bind = bind_mask,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "mask(str[, upper, lower, digit, other])",
      .summary = "Hides each kind of character behind the one given for it. NULL keeps that kind.",
      .example = { "mask('Card 41')", "Xxxx nn" } },
    { .name = "ascii",
      .params = MR_PARAMS(MR_P_STRING),
      .result = &mr_type_int,
      .call = ascii,
      .usage = "ascii(str)",
      .summary = "The code point of the first character; or 0.",
      .example = { "ascii('A')", "65" } },
    { .name = "chr",
      .aliases = MR_ALIASES("char"),
      .params = MR_PARAMS(MR_P_BIGINT),
      .result = &mr_type_string,
      .call = chr,
      .usage = "chr(n)",
      .summary = "The character whose code point is n modulo 256.",
      .example = { "chr(65)", "A" } },
    { .name = "levenshtein",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .optional = 1,
      .result = &mr_type_int,
      .call = levenshtein,
      .usage = "levenshtein(a, b[, threshold])",
      .summary = "The fewest edits of one character that turn a into b; or -1 above the threshold.",
      .example = { "levenshtein('mill', 'hills')", "2" } },
};

const mr_function_family mr_string_build_functions = { "Strings", functions, MR_COUNT(functions) };
