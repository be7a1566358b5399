/* The command line's flags. A value follows its flag, or is joined to it by "=". */
#include "base/text.h"
#include "cli/cli.h"

static const struct {
    const char *name;
    const char *value; /* What it takes, or NULL. */
} known_flags[] = {
    { "-e", "SQL" },
    { "--checkpoint", "DIR" },
    { "--workers", "N" },
    { "--cpus", "LIST" },
    { "--var", "NAME=VALUE" },
    { "--set", "SETTING=VALUE" },
    { "--available-now" },
    { "--allow-state-change" },
    { "--update" },
    { "--restart" },
    { "--http", "ADDR" },
    { "--cluster", "NAME" },
    { "--help" },
    { "-h" },
};

#define REFUSE(err, ...) mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, __VA_ARGS__)

static bool take_assignment(mr_arguments *out, const char *flag, const char *value, mr_error *err)
{
    if (*value == '=' || !strchr(value, '='))
        return REFUSE(err, "%s needs a name, \"=\" and a value", flag);
    if (strcmp(flag, "--var") == 0)
        MR_ARENA_PUSH(&out->arena, out->variables, out->variable_count, value);
    else
        MR_ARENA_PUSH(&out->arena, out->settings, out->setting_count, value);
    return true;
}

static bool take_value(mr_arguments *out, const char *flag, const char *value, mr_error *err)
{
    if (strcmp(flag, "--var") == 0 || strcmp(flag, "--set") == 0)
        return take_assignment(out, flag, value, err);
    if (strcmp(flag, "--workers") == 0) {
        int64_t count;
        if (!mr_parse_int(value, &count) || count < 1 || count > MR_WORKERS_MAX)
            return REFUSE(err, "--workers takes a number from 1 to %d, not \"%s\"", MR_WORKERS_MAX, value);
        out->pipeline.worker_count = (uint32_t)count;
    } else if (strcmp(flag, "-e") == 0) {
        if (out->sql)
            return REFUSE(err, "-e is given twice; join the statements with \";\"");
        out->sql = value;
    } else if (strcmp(flag, "--checkpoint") == 0) {
        out->pipeline.checkpoint = value;
    } else if (strcmp(flag, "--cpus") == 0) {
        out->pipeline.cpus = value;
    } else {
        return REFUSE(err, "%s is not supported yet", flag);
    }
    return true;
}

static void take_switch(mr_arguments *out, const char *flag)
{
    out->pipeline.available_now |= strcmp(flag, "--available-now") == 0;
    out->pipeline.allow_state_change |= strcmp(flag, "--allow-state-change") == 0;
    out->update |= strcmp(flag, "--update") == 0;
    out->restart |= strcmp(flag, "--restart") == 0;
    out->help |= strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0;
}

/* Its place in known_flags, or -1. */
static int find_flag(mr_arena *arena, const char *command, const char *flags, const char *name, mr_error *err)
{
    mr_nearest nearest = { .wanted = name };
    const char *taken = mr_arena_format(arena, " %s --help -h ", flags);
    for (size_t i = 0; i < MR_COUNT(known_flags); i++) {
        if (!strstr(taken, mr_arena_format(arena, " %s ", known_flags[i].name)))
            continue;
        if (strcmp(known_flags[i].name, name) == 0)
            return (int)i;
        mr_nearest_offer(&nearest, known_flags[i].name);
    }
    REFUSE(err, "`millrace %s` has no flag %s", command, name);
    if (nearest.best)
        mr_error_hint(err, "Did you mean %s?", nearest.best);
    else
        mr_error_hint(err, "`millrace %s --help` lists its flags.", command);
    return -1;
}

bool mr_arguments_parse(mr_arguments *out, const char *command, const char *flags, char **argv, mr_error *err)
{
    for (bool flags_ended = false; *argv; argv++) {
        const char *word = *argv;
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
            continue;
        }
        if (flags_ended || word[0] != '-' || !word[1]) {
            MR_ARENA_PUSH(&out->arena, out->paths, out->path_count, word);
            continue;
        }
        size_t length = strcspn(word, "=");
        int found =
            find_flag(&out->arena, command, flags, mr_arena_string(&out->arena, (mr_bytes){ word, length }), err);
        if (found < 0)
            return false;
        const char *flag = known_flags[found].name;
        if (!known_flags[found].value) {
            if (word[length])
                return REFUSE(err, "%s takes no value", flag);
            take_switch(out, flag);
            continue;
        }
        const char *value = word[length] ? word + length + 1 : *++argv;
        if (!value || !*value)
            return REFUSE(err, "%s needs a value: %s %s", flag, flag, known_flags[found].value);
        if (!take_value(out, flag, value, err))
            return false;
    }
    return true;
}
