/* expr/functions/string_search.c: measuring strings, finding one in another, and cutting them. Nothing here copies. */
#include "expr/eval.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"

static bool is_binary(const mr_expr *expr)
{
    return expr->args[0]->type->kind == MR_BINARY;
}

static bool length(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(is_binary(expr) ? args[0].bytes.size : mr_utf8_count(args[0].bytes)));
}

static bool octet_length(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(args[0].bytes.size));
}

static bool bit_length(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER((int32_t)(args[0].bytes.size * 8)));
}

static bool cut(const mr_expr *expr, mr_bytes text, int64_t position, int64_t count, mr_value *out)
{
    return mr_give(out, MR_TEXT(mr_substring(text, is_binary(expr), position, count)));
}

static bool substring(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return cut(expr, args[0].bytes, args[1].integer, expr->arg_count == 3 ? args[2].integer : INT32_MAX, out);
}

static bool left(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return cut(expr, args[0].bytes, 1, args[1].integer, out);
}

static bool right(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return cut(expr, args[0].bytes, -args[1].integer, args[1].integer, out);
}

static bool bind_same_type(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    return true;
}

/* How often `needle` occurs, with each search starting `stride` bytes after the last find. */
static int64_t count_finds(mr_bytes text, mr_bytes needle, size_t stride)
{
    int64_t count = 0;
    for (size_t at = 0; (at = mr_bytes_find(text, at, needle)) != SIZE_MAX; at += stride)
        count++;
    return count;
}

/* Where the find with this number, from 1, starts; or SIZE_MAX. */
static size_t nth_find(mr_bytes text, mr_bytes needle, size_t stride, int64_t number)
{
    size_t at = number > 0 ? mr_bytes_find(text, 0, needle) : SIZE_MAX;
    while (--number > 0 && at != SIZE_MAX)
        at = mr_bytes_find(text, at + stride, needle);
    return at;
}

static bool substring_index(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes, delimiter = args[1].bytes;
    int64_t count = args[2].integer;
    if (!delimiter.size || !count)
        return mr_give(out, MR_TEXT(MR_BYTES("")));
    /* Finds may overlap here, so each can cost the whole delimiter. */
    if (!mr_admit_scans(eval, expr, text.size, delimiter.size))
        return false;
    size_t at = nth_find(text, delimiter, 1, count > 0 ? count : count_finds(text, delimiter, 1) + count + 1);
    if (at != SIZE_MAX)
        text = count > 0 ? mr_bytes_slice(text, 0, at) : mr_bytes_from(text, at + delimiter.size);
    return mr_give(out, MR_TEXT(text));
}

static bool split_part(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes, delimiter = args[1].bytes;
    int64_t number = args[2].integer;
    if (!number)
        return mr_eval_fail(eval, expr, "INVALID_INDEX_OF_ZERO", "\"split_part\" has no part 0: the first is 1");
    if (!delimiter.size)
        return mr_give(out, MR_TEXT(imaxabs(number) == 1 ? text : MR_BYTES("")));
    if (number < 0)
        number += count_finds(text, delimiter, delimiter.size) + 2;
    if (number != 1) {
        size_t before = nth_find(text, delimiter, delimiter.size, number - 1);
        text = mr_bytes_from(text, before == SIZE_MAX ? text.size : before + delimiter.size);
    }
    size_t end = mr_bytes_find(text, 0, delimiter);
    return mr_give(out, MR_TEXT(end == SIZE_MAX ? text : mr_bytes_slice(text, 0, end)));
}

static bool give_position(mr_bytes text, mr_bytes needle, int64_t from, mr_value *out)
{
    if (from < 1 || !needle.size)
        return mr_give(out, MR_INTEGER(from >= 1));
    size_t at = mr_bytes_find(text, mr_utf8_skip(text, 0, from - 1), needle);
    return mr_give(out, MR_INTEGER(at == SIZE_MAX ? 0 : mr_utf8_count(mr_bytes_slice(text, 0, at)) + 1));
}

static bool instr(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return give_position(args[0].bytes, args[1].bytes, 1, out);
}

static bool locate(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    if (expr->arg_count == 3 && args[2].null)
        return mr_give(out, MR_INTEGER(0));
    if (args[0].null || args[1].null)
        return mr_give(out, MR_NULL);
    return give_position(args[1].bytes, args[0].bytes, expr->arg_count == 3 ? args[2].integer : 1, out);
}

static bool contains(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER(mr_bytes_find(args[0].bytes, 0, args[1].bytes) != SIZE_MAX));
}

static bool starts_with(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes, part = args[1].bytes;
    return mr_give(out, MR_INTEGER(part.size <= text.size && mr_bytes_equal(mr_bytes_slice(text, 0, part.size), part)));
}

static bool ends_with(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_bytes text = args[0].bytes, part = args[1].bytes;
    return mr_give(
        out, MR_INTEGER(part.size <= text.size && mr_bytes_equal(mr_bytes_from(text, text.size - part.size), part)));
}

typedef struct {
    bool front, back;
    uint32_t text_index; /* When there are two arguments. The other holds the characters. */
} trimming;

/* The characters to trim: a bit for each of ASCII, which are the usual ones, and the text for the rest. */
typedef struct {
    uint64_t ascii[2];
    mr_bytes text;
} character_set;

static const void *make_character_set(mr_arena *arena, mr_bytes text, mr_error *err)
{
    character_set *set = MR_ARENA_NEW(arena, character_set);
    set->text = mr_utf8_is_ascii(text) ? MR_BYTES("") : text;
    for (size_t i = 0; i < text.size; i++)
        if (!(text.data[i] & 0x80))
            set->ascii[text.data[i] >> 6] |= UINT64_C(1) << (text.data[i] & 63);
    return set;
}

static bool is_member(const character_set *set, mr_bytes text, size_t from, size_t to)
{
    unsigned char lead = text.data[from];
    if (lead < 0x80)
        return to == from + 1 && (set->ascii[lead >> 6] >> (lead & 63) & 1);
    return mr_bytes_find(set->text, 0, mr_bytes_slice(text, from, to)) != SIZE_MAX;
}

static size_t previous_character(mr_bytes text, size_t at)
{
    size_t start = at - 1;
    while (start > 0 && at - start < 4 && (text.data[start] & 0xC0) == 0x80)
        start--;
    return start + mr_utf8_step(text, start) == at ? start : at - 1;
}

static bool trim(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    static const character_set spaces = { .ascii = { UINT64_C(1) << ' ' } };
    const trimming *how = expr->function->data;
    bool has_set = expr->arg_count == 2;
    mr_bytes text = args[has_set ? how->text_index : 0].bytes;
    const character_set *set =
        has_set ? mr_prepared(expr, eval, args[!how->text_index].bytes, make_character_set) : &spaces;
    /* Each character outside ASCII costs a search of the set. */
    if (set->text.size && !mr_admit_scans(eval, expr, text.size, set->text.size))
        return false;
    size_t from = 0, to = text.size;
    while (how->front && from < to && is_member(set, text, from, from + mr_utf8_step(text, from)))
        from += mr_utf8_step(text, from);
    while (how->back && from < to && is_member(set, text, previous_character(text, to), to))
        to = previous_character(text, to);
    return mr_give(out, MR_TEXT(mr_bytes_slice(text, from, to)));
}

static bool bind_trim(mr_binder *binder, mr_expr *call)
{
    const trimming *how = call->function->data;
    return call->arg_count == 1 || mr_prepare_constant(binder, call, !how->text_index, make_character_set);
}

static const mr_function functions[] = {
    { .name = "length",
      .aliases = MR_ALIASES("char_length", "character_length", "len"),
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY),
      .result = &mr_type_int,
      .call = length,
      .usage = "length(str)",
      .summary = "The characters in a string, or the bytes in a binary value.",
      .example = { "length('café')", "4" } },
    { .name = "octet_length",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY),
      .result = &mr_type_int,
      .call = octet_length,
      .usage = "octet_length(str)",
      .summary = "The bytes in a string.",
      .example = { "octet_length('café')", "5" } },
    { .name = "bit_length",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY),
      .result = &mr_type_int,
      .call = bit_length,
      .usage = "bit_length(str)",
      .summary = "The bits in a string.",
      .example = { "bit_length('café')", "40" } },
    { .name = "substring",
      .aliases = MR_ALIASES("substr"),
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_INT, MR_P_INT),
      .optional = 1,
      .call = substring,
      .bind = bind_same_type,
      .usage = "substring(str, from[, n])",
      .summary = "The n characters from a position, which counts from 1, or from the end if it is negative.",
      .example = { "substring('millrace', 5, 3)", "rac" } },
    { .name = "left",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_INT),
      .call = left,
      .bind = bind_same_type,
      .usage = "left(str, n)",
      .summary = "The first n characters.",
      .example = { "left('millrace', 4)", "mill" } },
    { .name = "right",
      .params = MR_PARAMS(MR_P_STRING, MR_P_INT),
      .result = &mr_type_string,
      .call = right,
      .usage = "right(str, n)",
      .summary = "The last n characters.",
      .example = { "right('millrace', 4)", "race" } },
    { .name = "substring_index",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .result = &mr_type_string,
      .call = substring_index,
      .usage = "substring_index(str, delimiter, n)",
      .summary = "All before the nth delimiter; for a negative n, all after the nth from the end.",
      .example = { "substring_index('a.b.c', '.', -2)", "b.c" } },
    { .name = "split_part",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .result = &mr_type_string,
      .call = split_part,
      .usage = "split_part(str, delimiter, n)",
      .summary = "The nth part, from the end if n is negative. Empty if there is none.",
      .example = { "split_part('a.b.c', '.', 2)", "b" } },
    { .name = "instr",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .result = &mr_type_int,
      .call = instr,
      .usage = "instr(str, part)",
      .summary = "Where the part first occurs, from 1; or 0.",
      .example = { "instr('banana', 'n')", "3" } },
    { .name = "locate",
      .aliases = MR_ALIASES("position"),
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .optional = 1,
      .result = &mr_type_int,
      .call = locate,
      .flags = MR_FN_TAKES_NULLS,
      .usage = "locate(part, str[, from])",
      .summary = "Where the part first occurs at or after a position; or 0.",
      .example = { "locate('n', 'banana', 4)", "5" } },
    { .name = "contains",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_STRING_OR_BINARY),
      .result = &mr_type_boolean,
      .call = contains,
      .usage = "contains(str, part)",
      .summary = "Whether the part occurs in the string.",
      .example = { "contains('banana', 'nan')", "true" } },
    { .name = "startswith",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_STRING_OR_BINARY),
      .result = &mr_type_boolean,
      .call = starts_with,
      .usage = "startswith(str, part)",
      .summary = "Whether the string starts with the part.",
      .example = { "startswith('/api/v1', '/api')", "true" } },
    { .name = "endswith",
      .params = MR_PARAMS(MR_P_STRING_OR_BINARY, MR_P_STRING_OR_BINARY),
      .result = &mr_type_boolean,
      .call = ends_with,
      .usage = "endswith(str, part)",
      .summary = "Whether the string ends with the part.",
      .example = { "endswith('a.json', '.csv')", "false" } },
    { .name = "trim",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = trim,
      .bind = bind_trim,
      .data = &(const trimming){ true, true, 1 },
      .usage = "trim([[BOTH | LEADING | TRAILING] chars FROM] str)",
      .summary = "Removes spaces, or any of the given characters, from the ends.",
      .example = { "trim(LEADING '0' FROM '00100')", "100" } },
    { .name = "btrim",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = trim,
      .bind = bind_trim,
      .data = &(const trimming){ true, true, 0 },
      .usage = "btrim(str[, chars])",
      .summary = "Trims both ends.",
      .example = { "btrim('--a-b--', '-')", "a-b" } },
    { .name = "ltrim",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = trim,
      .bind = bind_trim,
      .data = &(const trimming){ true, false, 1 },
      .usage = "ltrim([chars, ]str)",
      .summary = "Trims the start.",
      .example = { "ltrim('  a')", "a" } },
    { .name = "rtrim",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_string,
      .call = trim,
      .bind = bind_trim,
      .data = &(const trimming){ false, true, 1 },
      .usage = "rtrim([chars, ]str)",
      .summary = "Trims the end.",
      .example = { "rtrim('a  ')", "a" } },
};

const mr_function_family mr_string_search_functions = { "Strings", functions, MR_COUNT(functions) };
