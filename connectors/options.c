/* connectors/options.c: checks a table's options against what its connector declares. Values may be secrets, so no
 * message repeats one. */
#include "connectors/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"

void mr_plan_add_note(mr_plan *plan, mr_span where, const char *format, ...)
{
    mr_error note = { .where = where };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.what, sizeof note.what, format, arguments);
    va_end(arguments);
    MR_ARENA_PUSH(&plan->arena, plan->notes, plan->note_count, note);
}

/* An exact name wins over a prefix. */
static const mr_option_spec *find_spec(const mr_option_spec *specs, mr_nearest *nearest)
{
    const mr_option_spec *by_prefix = NULL;
    for (const mr_option_spec *spec = specs; spec && (spec->name || spec->kind == MR_OPTION_INCLUDE); spec++) {
        if (spec->kind == MR_OPTION_INCLUDE) {
            const mr_option_spec *found = find_spec(spec->included, nearest);
            if (found && found->kind != MR_OPTION_PREFIX)
                return found;
            by_prefix = found ? found : by_prefix;
        } else if (spec->kind == MR_OPTION_PREFIX) {
            by_prefix = strncasecmp(spec->name, nearest->wanted, strlen(spec->name)) == 0 ? spec : by_prefix;
        } else if (strcasecmp(spec->name, nearest->wanted) == 0) {
            return spec;
        } else {
            mr_nearest_offer(nearest, spec->name);
        }
    }
    return by_prefix;
}

static bool check_choice(mr_plan *plan, const mr_option *option, const mr_option_spec *spec, mr_error *err)
{
    mr_buf listed = { .arena = &plan->arena };
    mr_nearest nearest = { .wanted = option->value };
    for (char *rest = mr_arena_string(&plan->arena, mr_bytes_of(spec->choices)); rest;) {
        const char *choice = strsep(&rest, "|");
        if (strcasecmp(choice, option->value) == 0)
            return true;
        mr_nearest_offer(&nearest, choice);
        mr_buf_printf(&listed, "%s'%s'", !listed.size ? "" : rest ? ", " : " or ", choice);
    }
    mr_error_set(err, MR_FAULT_USAGE, option->value_at, "option \"%s\" must be %s", spec->name, mr_buf_string(&listed));
    return nearest.best && mr_error_hint(err, "Did you mean '%s'?", nearest.best);
}

static bool check_value(mr_plan *plan, const mr_option *option, const mr_option_spec *spec, mr_error *err)
{
    bool flag;
    int64_t number;
    const char *wanted = NULL;
    if (spec->kind == MR_OPTION_CHOICE)
        return check_choice(plan, option, spec, err);
    if (spec->kind == MR_OPTION_IGNORED)
        mr_plan_add_note(plan, option->name_at, "option \"%s\" is ignored: millrace has no need of it", spec->name);
    else if (spec->kind == MR_OPTION_BOOLEAN && !mr_parse_bool(option->value, &flag))
        wanted = "true or false";
    else if (spec->kind == MR_OPTION_INTEGER && !mr_parse_int(option->value, &number))
        wanted = "a whole number";
    else if (spec->kind == MR_OPTION_DURATION && !mr_parse_duration(option->value, &number))
        wanted = "a duration, such as '30 seconds'";
    return !wanted ||
           mr_error_set(err, MR_FAULT_USAGE, option->value_at, "option \"%s\" must be %s", spec->name, wanted);
}

bool mr_options_check(mr_plan *plan, const mr_table *table, const mr_option_spec *specs, mr_error *err)
{
    for (uint32_t i = 0; i < table->option_count; i++) {
        const mr_option *option = &table->options[i];
        mr_nearest nearest = { .wanted = option->name };
        const mr_option_spec *spec = find_spec(specs, &nearest);
        if (!spec) {
            mr_error_set(err, MR_FAULT_USAGE, option->name_at, "connector \"%s\" has no option \"%s\"",
                         table->connector, option->name);
            return nearest.best && mr_error_hint(err, "Did you mean \"%s\"?", nearest.best);
        }
        if (mr_option_find(table, option->name) != option)
            return mr_error_set(err, MR_FAULT_USAGE, option->name_at, "option \"%s\" is given twice", option->name);
        if (!check_value(plan, option, spec, err))
            return false;
    }
    return true;
}

const mr_option *mr_option_find(const mr_table *table, const char *name)
{
    for (uint32_t i = 0; i < table->option_count; i++)
        if (strcasecmp(table->options[i].name, name) == 0)
            return &table->options[i];
    return NULL;
}

mr_span mr_option_where(const mr_table *table, const char *name)
{
    const mr_option *option = mr_option_find(table, name);
    return option ? option->value_at : table->where;
}

const char *mr_option_text(const mr_table *table, const char *name, const char *otherwise)
{
    const mr_option *option = mr_option_find(table, name);
    return option ? option->value : otherwise;
}

bool mr_option_bool(const mr_table *table, const char *name, bool otherwise)
{
    bool value;
    return mr_parse_bool(mr_option_text(table, name, ""), &value) ? value : otherwise;
}

int64_t mr_option_int(const mr_table *table, const char *name, int64_t otherwise)
{
    int64_t value;
    return mr_parse_int(mr_option_text(table, name, ""), &value) ? value : otherwise;
}

int64_t mr_option_duration_us(const mr_table *table, const char *name, int64_t otherwise)
{
    int64_t value;
    return mr_parse_duration(mr_option_text(table, name, ""), &value) ? value : otherwise;
}

bool mr_option_refuse(const mr_table *table, const char *name, const char *complaint, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, name), "option \"%s\" of table \"%s\" %s", name,
                        table->name, complaint);
}

bool mr_option_check_range(const mr_table *table, const char *name, int64_t low, int64_t high, mr_error *err)
{
    int64_t value = mr_option_int(table, name, low);
    return (value >= low && value <= high) ||
           mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, name),
                        "option \"%s\" must be from %" PRId64 " to %" PRId64, name, low, high);
}

void mr_option_hide(const mr_table *table, const char *name)
{
    const mr_option *option = mr_option_find(table, name);
    if (option) {
        mr_log_hide_span(option->value_at);
        mr_log_hide_text(mr_bytes_of(option->value));
    }
}
