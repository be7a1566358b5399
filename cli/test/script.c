#include "cli/test/script.h"

#include "base/file.h"
#include "base/text.h"
#include "expr/convert.h"

enum { SCRIPT_BYTES_MAX = 256 << 20 };

static const struct {
    const char *name;
    const char *const *members; /* Beside `expect` and `rejected`. */
} kinds[] = {
    [MR_STEP_TABLE] = { "table", (const char *const[]){ "rows", NULL } },
    [MR_STEP_SEND] = { "send", (const char *const[]){ "row", "key", "value", "delete", NULL } },
    [MR_STEP_ADVANCE] = { "advance", (const char *const[]){ NULL } },
    [MR_STEP_REFUSED] = { "refused", (const char *const[]){ "says", NULL } },
};

static bool is_outcome(const mr_json *member)
{
    return strcmp(member->name.data, "expect") == 0 || strcmp(member->name.data, "rejected") == 0;
}

static bool check_members(const mr_script_step *step, mr_error *err)
{
    for (size_t i = 0; i < step->json->count; i++) {
        const mr_json *member = &step->json->items[i];
        mr_nearest nearest = { .wanted = member->name.data };
        mr_nearest_offer(&nearest, "expect");
        mr_nearest_offer(&nearest, "rejected");
        bool known = is_outcome(member) || strcmp(member->name.data, kinds[step->kind].name) == 0;
        for (const char *const *name = kinds[step->kind].members; *name; name++) {
            known |= strcmp(member->name.data, *name) == 0;
            mr_nearest_offer(&nearest, *name);
        }
        if (!known) {
            MR_SCRIPT_ERROR(err, "a \"%s\" step cannot have \"%s\"", kinds[step->kind].name, member->name.data);
            return nearest.best && mr_error_hint(err, "Did you mean \"%s\"?", nearest.best);
        }
    }
    return true;
}

static bool is_list_of_rows(const mr_json *list)
{
    bool fits = list && list->kind == MR_JSON_ARRAY;
    for (size_t i = 0; fits && i < list->count; i++)
        fits = list->items[i].kind == MR_JSON_OBJECT;
    return fits;
}

static bool read_outcome(mr_script_step *step, mr_error *err)
{
    step->expect = mr_json_member(step->json, "expect");
    bool fits = !step->expect || step->expect->kind == MR_JSON_OBJECT;
    for (size_t i = 0; fits && step->expect && i < step->expect->count; i++)
        fits = is_list_of_rows(&step->expect->items[i]);
    if (!fits)
        return MR_SCRIPT_ERROR(err,
                               "\"expect\" must hold a list of rows for each sink, like {\"alerts\": [{\"n\": 1}]}");
    const mr_json *rejected = mr_json_member(step->json, "rejected");
    return !rejected ||
           (rejected->kind == MR_JSON_NUMBER && mr_parse_int(rejected->text.data, &step->expected_rejects)) ||
           MR_SCRIPT_ERROR(err, "\"rejected\" must be a whole number");
}

static bool read_input(mr_script_step *step, mr_error *err)
{
    const mr_json *row = mr_json_member(step->json, "row");
    if (step->kind == MR_STEP_TABLE && !is_list_of_rows(mr_json_member(step->json, "rows")))
        return MR_SCRIPT_ERROR(err, "a \"table\" step needs \"rows\", a list of objects");
    const mr_json *deleted = mr_json_member(step->json, "delete");
    if (deleted)
        return (deleted->kind == MR_JSON_OBJECT && !row && !mr_json_member(step->json, "value") &&
                !mr_json_member(step->json, "key")) ||
               MR_SCRIPT_ERROR(
                   err,
                   "\"delete\" takes an object of the PRIMARY KEY's columns, and no \"row\", \"key\" or \"value\"");
    if (step->kind == MR_STEP_SEND &&
        (!row == !mr_json_member(step->json, "value") || (row && row->kind != MR_JSON_OBJECT)))
        return MR_SCRIPT_ERROR(
            err, "a \"send\" step needs either \"row\", an object, or \"value\", which is null for a tombstone");
    if (step->kind == MR_STEP_ADVANCE && !mr_parse_duration(step->operand, &step->advance_us))
        return MR_SCRIPT_ERROR(err, "cannot read \"%s\" as a duration, such as \"10 seconds\"", step->operand);
    return true;
}

static bool read_step(mr_script *script, mr_bytes line, mr_error *err)
{
    mr_script_step step = { .line = script->line, .json = mr_json_parse(&script->arena, line, err) };
    if (!step.json)
        return false;
    for (size_t kind = 0; kind < MR_COUNT(kinds) && !step.operand; kind++) {
        const mr_json *operand = mr_json_member(step.json, kinds[kind].name);
        step.kind = (mr_step_kind)kind;
        step.operand = operand && operand->kind == MR_JSON_STRING ? operand->text.data : NULL;
    }
    if (!step.operand)
        return MR_SCRIPT_ERROR(
            err, "a step is an object with a string under \"send\", \"table\", \"advance\" or \"refused\"");
    if (script->step_count && (step.kind == MR_STEP_REFUSED || script->steps[0].kind == MR_STEP_REFUSED))
        return MR_SCRIPT_ERROR(err, "a \"refused\" step must be the script's only line");
    const mr_json *says = mr_json_member(step.json, "says");
    if (says && (says->kind != MR_JSON_STRING || !says->text.size))
        return MR_SCRIPT_ERROR(err, "\"says\" must be some text of the refusal");
    step.says = says ? says->text.data : NULL;
    if (!check_members(&step, err) || !read_outcome(&step, err) || !read_input(&step, err))
        return false;
    MR_ARENA_PUSH(&script->arena, script->steps, script->step_count, step);
    return true;
}

bool mr_script_read(mr_script *script, mr_error *err)
{
    mr_buf text = { .arena = &script->arena };
    if (!mr_file_read(script->path, SCRIPT_BYTES_MAX, &text, err))
        return false;
    const char *at = mr_buf_string(&text), *end = at + text.size;
    at += strncmp(at, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    for (const char *line_end; at < end; at = line_end + 1) {
        line_end = memchr(at, '\n', (size_t)(end - at));
        line_end = line_end ? line_end : end;
        script->line++;
        mr_bytes line = mr_trim_blanks((mr_bytes){ at, (size_t)(line_end - at) });
        if (line.size && !read_step(script, line, err))
            return false;
    }
    script->line = 0;
    return script->step_count > 0 || MR_SCRIPT_ERROR(err, "the script has no steps");
}

/* Spaced as people write it. */
static void write_json(mr_buf *out, const mr_json *json)
{
    if (json->kind != MR_JSON_ARRAY && json->kind != MR_JSON_OBJECT) {
        mr_buf_append(out, json->raw.data, json->raw.size);
        return;
    }
    mr_buf_byte(out, json->kind == MR_JSON_ARRAY ? '[' : '{');
    for (size_t i = 0; i < json->count; i++) {
        mr_buf_text(out, i ? ", " : "");
        if (json->kind == MR_JSON_OBJECT) {
            mr_json_write_string(out, json->items[i].name);
            mr_buf_text(out, ": ");
        }
        write_json(out, &json->items[i]);
    }
    mr_buf_byte(out, json->kind == MR_JSON_ARRAY ? ']' : '}');
}

/* The rows are sorted by sink. */
static bool write_emitted(mr_buf *out, const mr_script_step *step, mr_error *err)
{
    for (uint32_t i = 0; i < step->emitted_count; i++) {
        const mr_emitted *row = &step->emitted[i];
        bool opens_sink = i == 0 || strcmp(row[-1].sink, row->sink) != 0;
        mr_buf_text(out, i == 0 ? ", \"expect\": {" : opens_sink ? "], " : ", ");
        if (opens_sink) {
            mr_json_write_string(out, mr_bytes_of(row->sink));
            mr_buf_text(out, ": [");
        }
        const mr_json *json = mr_json_parse(out->arena, row->json, err);
        if (!json)
            return false;
        write_json(out, json);
    }
    mr_buf_text(out, step->emitted_count ? "]}" : "");
    return true;
}

bool mr_script_rewrite(mr_script *script, mr_error *err)
{
    mr_buf out = { .arena = &script->arena };
    for (uint32_t i = 0, line = 1; i < script->step_count; i++, line++) {
        const mr_script_step *step = &script->steps[i];
        for (; line < step->line; line++)
            mr_buf_byte(&out, '\n');
        const char *separator = "{";
        for (const mr_json *member = step->json->items; member < step->json->items + step->json->count; member++) {
            if (is_outcome(member))
                continue;
            mr_buf_printf(&out, "%s\"%s\": ", separator, member->name.data);
            mr_buf_append(&out, member->raw.data, member->raw.size);
            separator = ", ";
        }
        if (!write_emitted(&out, step, err))
            return false;
        if (step->rejects)
            mr_buf_printf(&out, ", \"rejected\": %" PRIu64, step->rejects);
        mr_buf_text(&out, "}\n");
    }
    return mr_file_replace(script->path, mr_buf_bytes(&out), false, err);
}
