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

/* Whether the table has "name", or "name=one|other". The requirement is added to `words`, for a message. */
static bool meets(const mr_table *table, char *requirement, mr_buf *words)
{
    const char *name = strsep(&requirement, "="), *value = mr_option_text(table, name, NULL);
    bool is_met = value && !requirement;
    mr_buf_printf(words, "%s'%s'", words->size ? ", or " : "", name);
    for (const char *choice, *joint = " ="; (choice = strsep(&requirement, "|")); joint = " or") {
        is_met |= value && strcasecmp(value, choice) == 0;
        mr_buf_printf(words, "%s '%s'", joint, choice);
    }
    return is_met;
}

/* NULL if the table has what the entry needs. Otherwise what it lacks, in words. */
static const char *find_lack(mr_arena *arena, const mr_table *table, const mr_option_spec *spec)
{
    mr_buf words = { .arena = arena };
    for (char *rest = spec->needs ? mr_arena_string(arena, mr_bytes_of(spec->needs)) : NULL; rest;)
        if (meets(table, strsep(&rest, " "), &words))
            return NULL;
    return spec->needs ? mr_buf_string(&words) : NULL;
}

typedef struct {
    const mr_option_spec *spec; /* NULL if the name is unknown. */
    const char *lack;
    mr_option_use only;
} option_match;

/* An exact name wins over a prefix, and then an entry that applies wins over one that does not. */
static int rank(option_match match)
{
    return !match.spec ? 0 : 1 + !match.lack + 2 * (match.spec->kind != MR_OPTION_PREFIX);
}

static option_match find_spec(mr_arena *arena, const mr_table *table, const mr_option_spec *specs, mr_nearest *nearest)
{
    option_match best = { 0 };
    for (const mr_option_spec *spec = specs; spec && (spec->name || spec->kind == MR_OPTION_INCLUDE); spec++) {
        option_match match = { 0 };
        if (spec->kind == MR_OPTION_INCLUDE)
            match = find_spec(arena, table, spec->included, nearest);
        else if (strncasecmp(spec->name, nearest->wanted, strlen(spec->name) + (spec->kind != MR_OPTION_PREFIX)) == 0)
            match.spec = spec;
        else if (spec->kind != MR_OPTION_PREFIX)
            mr_nearest_offer(nearest, spec->name);
        if (match.spec && !match.lack)
            match.lack = find_lack(arena, table, spec);
        match.only = match.only ? match.only : spec->only;
        if (rank(match) > rank(best))
            best = match;
        else if (rank(match) == rank(best) && match.lack)
            best.lack = mr_arena_format(arena, "%s, or %s", best.lack, match.lack);
    }
    return best;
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

static bool check_combinations(mr_plan *plan, const mr_table *table, const mr_option_spec *specs, mr_error *err)
{
    for (uint32_t i = 0; i < table->option_count; i++) {
        const mr_option *option = &table->options[i];
        option_match match = find_spec(&plan->arena, table, specs, &(mr_nearest){ .wanted = option->name });
        if (match.lack) {
            mr_error_raise(err, MR_FAULT_USAGE, option->name_at, MR_UNUSED_OPTION,
                           "option \"%s\" of table \"%s\" would have no effect", option->name, table->name);
            mr_error_name(err, option->name);
            return mr_error_cause(err, "It applies only with %s.", match.lack);
        }
        if (match.spec->excludes && mr_option_find(table, match.spec->excludes))
            return mr_error_set(err, MR_FAULT_USAGE, option->name_at, "table \"%s\" cannot have both \"%s\" and \"%s\"",
                                table->name, option->name, match.spec->excludes);
    }
    return true;
}

bool mr_options_check(mr_plan *plan, const mr_table *table, const mr_option_spec *specs, mr_error *err)
{
    for (uint32_t i = 0; i < table->option_count; i++) {
        const mr_option *option = &table->options[i];
        mr_nearest nearest = { .wanted = option->name };
        const mr_option_spec *spec = find_spec(&plan->arena, table, specs, &nearest).spec;
        if (!spec) {
            mr_error_raise(err, MR_FAULT_USAGE, option->name_at, MR_UNUSED_OPTION,
                           "connector \"%s\" has no option \"%s\"", table->connector, option->name);
            mr_error_name(err, option->name);
            return mr_error_suggest(err, nearest.best);
        }
        if (mr_option_find(table, option->name) != option)
            return mr_error_set(err, MR_FAULT_USAGE, option->name_at, "option \"%s\" is given twice", option->name);
        if (!check_value(plan, option, spec, err))
            return false;
    }
    return check_combinations(plan, table, specs, err);
}

bool mr_options_check_use(mr_plan *plan, const mr_table *table, const mr_option_spec *specs, mr_option_use use,
                          mr_error *err)
{
    const char *purpose = use == MR_FOR_READING ? "writing" : "reading";
    const char *verb = use == MR_FOR_READING ? "reads" : "writes";
    for (uint32_t i = 0; i < table->option_count; i++) {
        const mr_option *option = &table->options[i];
        option_match match = find_spec(&plan->arena, table, specs, &(mr_nearest){ .wanted = option->name });
        if (!match.spec || !match.only || match.only == use)
            continue;
        mr_error_raise(err, MR_FAULT_USAGE, option->name_at, MR_UNUSED_OPTION,
                       "option \"%s\" has no effect: it is for %s, and the pipeline only %s table \"%s\"", option->name,
                       purpose, verb, table->name);
        mr_error_name(err, option->name);
        if (!match.spec->is_harmless)
            return mr_error_hint(err, "Remove it.");
        mr_plan_add_note(plan, err->where, "%s", err->what);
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

bool mr_table_refuse_no_columns(const mr_table *table, mr_error *err)
{
    mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" needs a list of columns to be read", table->name);
    return mr_error_hint(err, "Declare them, as in CREATE TABLE %s (id BIGINT, name STRING) USING %s.", table->name,
                         table->connector);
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
