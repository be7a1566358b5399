/* The command line's flags. A value follows its flag, or is joined to it by "=". */
#include "base/path.h"
#include "base/text.h"
#include "cli/cli.h"
#include "expr/convert.h"
#include "expr/time/time.h"

enum { DIGITS_OF_MILLISECONDS = 12 };

typedef enum { SWITCH, TEXT, PATH, PATH_OR_URL, ASSIGNMENTS, WORKER_COUNT } flag_kind;

#define INTO(member) offsetof(mr_arguments, member)

static const struct flag {
    const char *name;
    flag_kind kind;
    size_t offset;
    const char *value; /* What it takes, for messages. */
} known_flags[] = {
    { "-e", TEXT, INTO(sql), "SQL" },
    { "--checkpoint", PATH_OR_URL, INTO(pipeline.checkpoint), "DIR" },
    { "--workers", WORKER_COUNT, INTO(pipeline.worker_count), "N" },
    { "--cpus", TEXT, INTO(pipeline.cpus), "LIST" },
    { "--progress", PATH, INTO(pipeline.progress), "FILE" },
    { "--var", ASSIGNMENTS, INTO(variables), "NAME=VALUE" },
    { "--set", ASSIGNMENTS, INTO(settings), "SETTING=VALUE" },
    { "--available-now", SWITCH, INTO(pipeline.available_now) },
    { "--allow-state-change", SWITCH, INTO(pipeline.allow_state_change) },
    { "--temporary", SWITCH, INTO(pipeline.checkpoint_is_temporary) },
    { "--dry-run", SWITCH, INTO(dry_run) },
    { "--since", TEXT, INTO(since), "TIME" },
    { "--option", ASSIGNMENTS, INTO(options), "NAME=VALUE" },
    { "--update", SWITCH, INTO(update) },
    { "--restart", SWITCH, INTO(restart) },
    { "--schema", SWITCH, INTO(schema) },
    { "--each", SWITCH, INTO(each) },
    { "--json", SWITCH, INTO(json) },
    { "--http", TEXT, INTO(http), "[HOST:]PORT" },
    { "--log-format", TEXT, INTO(log_format), "FORMAT" },
    { "--operator", TEXT, INTO(state.operator_number), "N" },
    { "--to-timestamp", TEXT, INTO(state.timestamp), "TIME" },
    { "--keep-state", SWITCH, INTO(state.keep_state) },
    { "--cluster", TEXT, INTO(pipeline.cluster), "NAME" },
    { "--brokers", TEXT, INTO(bench.brokers), "HOST:PORT" },
    { "--input", TEXT, INTO(bench.input), "TOPIC" },
    { "--output", TEXT, INTO(bench.output), "TOPIC" },
    { "--rate", TEXT, INTO(bench.rates), "N[,N...]" },
    { "--warm-up", TEXT, INTO(bench.warm_up), "DURATION" },
    { "--duration", TEXT, INTO(bench.duration), "DURATION" },
    { "--timeout", TEXT, INTO(bench.timeout), "DURATION" },
    { "--payload", TEXT, INTO(bench.payload), "TEMPLATE" },
    { "--key", TEXT, INTO(key), "TEXT" },
    { "--field", TEXT, INTO(bench.field), "NAME" },
    { "--every", TEXT, INTO(bench.every), "N" },
    { "--isolation-level", TEXT, INTO(bench.isolation_level), "LEVEL" },
    { "--kafka", ASSIGNMENTS, INTO(bench.properties), "PROPERTY=VALUE" },
    { "--name", TEXT, INTO(bench.name), "LABEL" },
    { "--plot", PATH, INTO(bench.plot), "FILE.svg" },
    { "--help", SWITCH, INTO(help) },
    { "-h", SWITCH, INTO(help) },
};

static bool take_flag(mr_arguments *out, const struct flag *flag, const char *value, mr_error *err)
{
    void *target = (char *)out + flag->offset;
    int64_t count;
    if (flag->kind == PATH && !(value = mr_local_path(value, flag->name, MR_NO_SPAN, err)))
        return false;
    if (flag->kind == PATH_OR_URL && !(value = mr_local_or_bucket_path(value, flag->name, MR_NO_SPAN, err)))
        return false;
    switch (flag->kind) {
    case SWITCH:
        return *(bool *)target = true;
    case TEXT:
    case PATH:
    case PATH_OR_URL:
        if (target == &out->sql && out->sql)
            return MR_CLI_REFUSE(err, "-e is given twice; join the statements with \";\"");
        if (*(const char **)target && strcmp(*(const char **)target, value) != 0)
            MR_ARENA_PUSH(&out->arena, out->repeated.items, out->repeated.count, flag->name);
        *(const char **)target = value;
        return true;
    case ASSIGNMENTS:
        if (*value == '=' || !strchr(value, '='))
            return MR_CLI_REFUSE(err, "%s needs a name, \"=\" and a value", flag->name);
        MR_ARENA_PUSH(&out->arena, ((mr_strings *)target)->items, ((mr_strings *)target)->count, value);
        return true;
    case WORKER_COUNT:
        if (!mr_parse_int(value, &count) || count < 1 || count > MR_WORKERS_MAX)
            return MR_CLI_REFUSE(err, "--workers takes a number from 1 to %d, not \"%s\"", MR_WORKERS_MAX, value);
        if (*(uint32_t *)target && *(uint32_t *)target != count)
            MR_ARENA_PUSH(&out->arena, out->repeated.items, out->repeated.count, flag->name);
        *(uint32_t *)target = (uint32_t)count;
        return true;
    }
    MR_UNREACHABLE();
}

static const struct flag *find_flag(mr_arena *arena, const char *command, const char *flags, const char *name,
                                    mr_error *err)
{
    mr_nearest nearest = { .wanted = name };
    const char *taken = mr_arena_format(arena, " %s --help -h ", flags);
    for (const struct flag *flag = known_flags; flag < known_flags + MR_COUNT(known_flags); flag++) {
        if (!strstr(taken, mr_arena_format(arena, " %s ", flag->name)))
            continue;
        if (strcmp(flag->name, name) == 0)
            return flag;
        mr_nearest_offer(&nearest, flag->name);
    }
    MR_CLI_REFUSE(err, "`millrace %s` has no flag %s", command, name);
    if (nearest.best)
        mr_error_hint(err, "Did you mean %s?", nearest.best);
    else
        mr_error_hint(err, "`millrace %s --help` lists its flags.", command);
    return NULL;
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
            bool is_address = strcmp(command, "status") == 0 || strcmp(command, "describe") == 0;
            if (!is_address && !(word = (strcmp(command, "state") == 0 ? mr_local_or_bucket_path : mr_local_path)(
                                     word, "a file or a directory", MR_NO_SPAN, err)))
                return false;
            MR_ARENA_PUSH(&out->arena, out->paths.items, out->paths.count, word);
            continue;
        }
        size_t length = strcspn(word, "=");
        const struct flag *flag =
            find_flag(&out->arena, command, flags, mr_arena_string(&out->arena, (mr_bytes){ word, length }), err);
        if (!flag)
            return false;
        if (flag->kind == SWITCH && word[length])
            return MR_CLI_REFUSE(err, "%s takes no value", flag->name);
        const char *value = flag->kind == SWITCH ? word : word[length] ? word + length + 1 : *++argv;
        if (!value || !*value)
            return MR_CLI_REFUSE(err, "%s needs a value: %s %s", flag->name, flag->name, flag->value);
        if (!take_flag(out, flag, value, err))
            return false;
    }
    return true;
}

/* A short number might be a year, seconds or a date without dashes, so only a long one is taken, as milliseconds. */
bool mr_cli_read_past_time(const char *text, int64_t *time_us)
{
    mr_value time = { 0 };
    bool ok = mr_parse_int(text, &time.integer)
                  ? strlen(text) >= DIGITS_OF_MILLISECONDS && !__builtin_mul_overflow(time.integer, 1000, &time.integer)
                  : mr_value_parse(mr_bytes_of(text), &mr_type_timestamp, mr_zone_utc(), &time);
    *time_us = time.integer;
    return ok && *time_us > 0 && *time_us <= mr_wall_clock_us();
}
