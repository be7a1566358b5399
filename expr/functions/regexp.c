/* expr/functions/regexp.c: the functions whose second argument is a regular expression. */
#include <ctype.h>

#include "expr/eval.h"
#include "expr/node.h"
#include "expr/text/prepared.h"
#include "expr/text/regex.h"
#include "expr/text/utf8.h"

static const void *compile_for_plan(mr_arena *arena, mr_bytes pattern, mr_error *err)
{
    return mr_regex_compile(arena, pattern, err);
}

static const void *compile_for_row(mr_arena *arena, mr_bytes pattern, mr_error *err)
{
    return mr_regex_cached(pattern, err);
}

static bool bind_pattern(mr_binder *binder, mr_expr *call)
{
    return mr_prepare_constant(binder, call, 1, compile_for_plan);
}

static bool bind_list(mr_binder *binder, mr_expr *call)
{
    call->type = mr_type_array(binder->arena, &mr_type_string);
    return bind_pattern(binder, call);
}

static bool begin(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_regex_matcher *search)
{
    mr_regex_matcher_begin(search, mr_prepared(expr, eval, args[1].bytes, compile_for_row),
                           mr_utf8_repair(eval->arena, args[0].bytes));
    return search->regex != NULL;
}

/* Gives the result, unless the search stopped short. */
static bool finish(const mr_expr *expr, mr_eval *eval, const mr_regex_matcher *search, mr_value result, mr_value *out)
{
    if (MR_LIKELY(!search->gave_up))
        return mr_give(out, result);
    mr_eval_fail(eval, expr, MR_LIMIT_EXCEEDED, "gave up matching a regular expression against %zu bytes of text",
                 search->text.size);
    mr_error_cause(eval->error, "A search may take about %d steps from one place, %d ms in all, and %d MB of stack.",
                   MR_REGEX_STEPS_MAX, MR_REGEX_TIME_MAX_MS, MR_REGEX_STACK_MAX_MB);
    return mr_error_hint(eval->error, "Avoid repeats within repeats, as in (a+)+, or make them possessive, as in a++.");
}

static bool rlike(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    bool found = mr_regex_matcher_find(&search);
    return finish(expr, eval, &search, MR_INTEGER(found), out);
}

static bool regexp_count(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    int64_t count = 0;
    while (mr_regex_matcher_find(&search))
        count++;
    return finish(expr, eval, &search, MR_INTEGER(count), out);
}

static bool regexp_substr(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    bool found = mr_regex_matcher_find(&search) && search.start < search.end;
    return finish(expr, eval, &search, found ? MR_TEXT(mr_regex_matcher_group(&search, 0)) : MR_NULL, out);
}

static bool regexp_instr(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    size_t position =
        mr_regex_matcher_find(&search) ? mr_utf8_count(mr_bytes_slice(search.text, 0, search.start)) + 1 : 0;
    return finish(expr, eval, &search, MR_INTEGER(position), out);
}

/* As in Spark, a wrong index is an error only once there is a match. */
static bool wanted_group(const mr_expr *expr, mr_eval *eval, const mr_value *args, const mr_regex_matcher *search,
                         mr_bytes *text)
{
    int group = expr->arg_count == 3 ? (int)args[2].integer : 1, count = mr_regex_group_count(search->regex);
    if (group < 0 || group > count) {
        mr_eval_fail(eval, expr, "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
                     "\"%s\" cannot take group %d of a pattern that has %d", expr->function->name, group, count);
        return mr_error_hint(eval->error, "Give 0 as the third argument for the whole match.");
    }
    *text = mr_regex_matcher_group(search, group);
    return true;
}

static bool regexp_extract(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    mr_bytes text = MR_BYTES("");
    return begin(expr, eval, args, &search) &&
           (!mr_regex_matcher_find(&search) || wanted_group(expr, eval, args, &search, &text)) &&
           finish(expr, eval, &search, MR_TEXT(text), out);
}

typedef struct {
    mr_value *items;
    size_t count;
} text_list;

static bool add_text(const mr_expr *expr, mr_eval *eval, text_list *list, mr_bytes text)
{
    if (!mr_eval_admit(eval, expr, text.size, list->count < MR_VALUE_ITEMS_MAX ? 1 : list->count + 1))
        return false;
    MR_ARENA_PUSH(eval->arena, list->items, list->count, MR_TEXT(text));
    return true;
}

static bool regexp_extract_all(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    text_list list = { 0 };
    for (mr_bytes text = { 0 }; mr_regex_matcher_find(&search);)
        if (!wanted_group(expr, eval, args, &search, &text) || !add_text(expr, eval, &list, text))
            return false;
    return finish(expr, eval, &search, MR_LIST(list.items, list.count), out);
}

static bool split(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    size_t limit = expr->arg_count == 3 && args[2].integer > 0 ? (size_t)args[2].integer : SIZE_MAX, from = 0;
    bool by_character = !args[1].bytes.size;
    text_list list = { 0 };
    while (list.count + 1 < limit && mr_regex_matcher_find(&search)) {
        if (search.end == 0 || (by_character && search.end == search.text.size))
            continue;
        if (!add_text(expr, eval, &list, mr_bytes_slice(search.text, from, search.start)))
            return false;
        from = search.end;
    }
    return add_text(expr, eval, &list, mr_bytes_from(search.text, from)) &&
           finish(expr, eval, &search, MR_LIST(list.items, list.count), out);
}

/* After a dollar sign: a name in braces, or as many digits as still name a group. Gives -1 if there is no such group.
 */
static int read_group(const mr_regex *regex, mr_bytes text, size_t *at)
{
    if (*at < text.size && text.data[*at] == '{') {
        size_t start = *at + 1, end = mr_bytes_find(text, start, MR_BYTES("}"));
        *at = end + 1;
        return end == SIZE_MAX ? -1 : mr_regex_group_named(regex, mr_bytes_slice(text, start, end));
    }
    int group = -1;
    for (; *at < text.size && isdigit((unsigned char)text.data[*at]); ++*at) {
        int longer = MR_MAX(group, 0) * 10 + text.data[*at] - '0';
        if (longer > mr_regex_group_count(regex))
            break;
        group = longer;
    }
    return group;
}

static bool append_replacement(const mr_expr *expr, mr_eval *eval, const mr_regex_matcher *search, mr_bytes replacement,
                               mr_buf *result)
{
    for (size_t at = 0; at < replacement.size && result->size <= MR_VALUE_BYTES_MAX;) {
        char c = replacement.data[at++];
        int group = c == '$' ? read_group(search->regex, replacement, &at) : 0;
        if (group < 0 || (c == '\\' && at == replacement.size)) {
            mr_eval_fail(eval, expr, "INVALID_REGEXP_REPLACE",
                         "the replacement names no group after a $, or ends in \\");
            return mr_error_hint(eval->error, "Put a backslash before each $ and \\ that stands for itself.");
        }
        if (c == '$') {
            mr_bytes text = mr_regex_matcher_group(search, group);
            mr_buf_append(result, text.data, text.size);
        } else {
            mr_buf_byte(result, c == '\\' ? replacement.data[at++] : c);
        }
    }
    return mr_eval_admit(eval, expr, result->size > MR_VALUE_BYTES_MAX ? result->size : replacement.size, 0);
}

static bool regexp_replace(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    mr_regex_matcher search;
    if (!begin(expr, eval, args, &search))
        return false;
    mr_bytes text = search.text;
    size_t skipped = expr->arg_count == 4 ? mr_utf8_skip(text, 0, args[3].integer - 1) : 0, from = 0;
    if (expr->arg_count == 4 && args[3].integer > 1 && skipped == text.size)
        return mr_give(out, args[0]);
    search.text = mr_bytes_from(text, skipped);
    mr_buf result = { .arena = eval->arena };
    bool found = false;
    for (; mr_regex_matcher_find(&search); found = true, from = skipped + search.end) {
        mr_bytes kept = mr_bytes_slice(text, from, skipped + search.start);
        mr_buf_append(&result, kept.data, kept.size);
        if (!append_replacement(expr, eval, &search, args[2].bytes, &result))
            return false;
    }
    if (found) {
        mr_bytes rest = mr_bytes_from(text, from);
        mr_buf_append(&result, rest.data, rest.size);
        text = mr_buf_bytes(&result);
    }
    return mr_eval_admit(eval, expr, result.size, 0) && finish(expr, eval, &search, MR_TEXT(text), out);
}

static bool bind_replace(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count == 4) {
        if (!mr_node_need_constant(binder, call, 3))
            return false;
        if (!call->args[3]->constant.null && call->args[3]->constant.integer < 1)
            return mr_bind_fail(binder, call->args[3]->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                                "the position for \"regexp_replace\" must be at least 1");
    }
    return bind_pattern(binder, call);
}

static const mr_function functions[] = {
    { .name = "rlike",
      .aliases = MR_ALIASES("regexp", "regexp_like"),
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .result = &mr_type_boolean,
      .call = rlike,
      .bind = bind_pattern,
      .usage = "str RLIKE regex",
      .summary = "Whether a Java regular expression matches anywhere in the string.",
      .example = { "'status=503' RLIKE r'5\\d\\d'", "true" } },
    { .name = "regexp_extract",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .optional = 1,
      .result = &mr_type_string,
      .call = regexp_extract,
      .bind = bind_pattern,
      .usage = "regexp_extract(str, regex[, group])",
      .summary = "A group of the first match, by default group 1. Empty if there is no match.",
      .example = { "regexp_extract('id=17', r'id=(\\d+)')", "17" } },
    { .name = "regexp_extract_all",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .optional = 1,
      .call = regexp_extract_all,
      .bind = bind_list,
      .usage = "regexp_extract_all(str, regex[, group])",
      .summary = "That group of every match.",
      .example = { "regexp_extract_all('a1 b22', r'(\\d+)')", "[1, 22]" } },
    { .name = "regexp_replace",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_STRING, MR_P_INT),
      .optional = 1,
      .result = &mr_type_string,
      .call = regexp_replace,
      .bind = bind_replace,
      .usage = "regexp_replace(str, regex, replacement[, from])",
      .summary = "Replaces every match. In the replacement, $1 is group 1.",
      .example = { "regexp_replace('a=1', '(.)=(.)', '$2=$1')", "1=a" } },
    { .name = "regexp_substr",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .result = &mr_type_string,
      .call = regexp_substr,
      .bind = bind_pattern,
      .usage = "regexp_substr(str, regex)",
      .summary = "The first match. Null if there is none, or if it is empty.",
      .example = { "regexp_substr('took 250ms', r'\\d+')", "250" } },
    { .name = "regexp_instr",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .result = &mr_type_int,
      .call = regexp_instr,
      .bind = bind_pattern,
      .usage = "regexp_instr(str, regex)",
      .summary = "Where the first match starts, from 1; or 0.",
      .example = { "regexp_instr('took 250ms', r'\\d+')", "6" } },
    { .name = "regexp_count",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING),
      .result = &mr_type_int,
      .call = regexp_count,
      .bind = bind_pattern,
      .usage = "regexp_count(str, regex)",
      .summary = "How many matches there are.",
      .example = { "regexp_count('a,b,,c', ',+')", "2" } },
    { .name = "split",
      .params = MR_PARAMS(MR_P_STRING, MR_P_STRING, MR_P_INT),
      .optional = 1,
      .call = split,
      .bind = bind_list,
      .usage = "split(str, regex[, limit])",
      .summary = "The parts between matches: at most `limit` of them, if that is positive.",
      .example = { "split('a, b,c', ', *')", "[a, b, c]" } },
};

const mr_function_family mr_regexp_functions = { "Patterns", functions, MR_COUNT(functions) };
