#include "sql/settings.h"

#include <strings.h>

#include "base/text.h"
#include "expr/encode.h"
#include "expr/time/time.h"

#define SECOND_US INT64_C(1000000)
#define GIGABYTE (INT64_C(1) << 30)
#define DURATION_MAX_US (MR_US_PER_DAY * 366 * 100) /* So that it fits in nanoseconds, too. */

typedef enum { BOOLEAN, SIZE, SIZE_LIMIT, DURATION, INTERVAL, ZONE, CHOICE, TASK_COUNT } setting_kind;

typedef struct {
    const char *name;
    setting_kind kind;
    size_t offset;
    const char *choices[2]; /* For false and for true. */
} setting;

static const setting settings[] = {
    { "spark.sql.ansi.enabled", BOOLEAN, offsetof(mr_settings, ansi) },
    { "spark.sql.session.timeZone", ZONE, offsetof(mr_settings, zone) },
    { "spark.sql.jsonGenerator.ignoreNullFields", BOOLEAN, offsetof(mr_settings, ignore_null_fields) },
    { "spark.sql.legacy.timeParserPolicy",
      CHOICE,
      offsetof(mr_settings, legacy_time_parser),
      { "CORRECTED", "LEGACY" } },
    { "checkpoint.interval", INTERVAL, offsetof(mr_settings, checkpoint_interval_us) },
    { "state.memory", SIZE, offsetof(mr_settings, state_memory) },
    { "state.ttl", DURATION, offsetof(mr_settings, ttl_us) },
    { "table.memory", SIZE, offsetof(mr_settings, table_memory) },
    { "watermark.advanceWhenIdle", DURATION, offsetof(mr_settings, advance_when_idle_us) },
    { "watermark.maxFuture", DURATION, offsetof(mr_settings, max_future_us) },
    { "watermark.waitForBacklog", BOOLEAN, offsetof(mr_settings, wait_for_backlog) },
    { "timers.whenIdle", BOOLEAN, offsetof(mr_settings, timers_when_idle) },
    { "errors.policy", CHOICE, offsetof(mr_settings, fail_on_error), { "reject", "fail" } },
    { "errors.keep", SIZE_LIMIT, offsetof(mr_settings, errors_keep) },
    { "function.timeout", INTERVAL, offsetof(mr_settings, function_timeout_us) },
    { "worker.spin", DURATION, offsetof(mr_settings, spin_us) },
    { "worker.io", CHOICE, offsetof(mr_settings, io_uring), { "epoll", "io_uring" } },
    { "cluster.tasks", TASK_COUNT, offsetof(mr_settings, cluster_tasks) },
    { "cluster.sessionTimeout", INTERVAL, offsetof(mr_settings, session_timeout_us) },
    { "cluster.allowHalfUpdates", BOOLEAN, offsetof(mr_settings, allow_half_updates) },
    { "cluster.rebalance", CHOICE, offsetof(mr_settings, cooperative), { "eager", "cooperative" } },
};

/* These settings affect Spark's speed, and never its results. */
static const char *const tuning_prefixes[] = {
    "spark.sql.shuffle.", "spark.sql.streaming.", "spark.sql.adaptive.", "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.codegen.", "spark.sql.execution.", "spark.sql.files.max", "spark.sql.broadcastTimeout",
    "spark.databricks.",  "spark.streaming.",     "spark.default.",      "spark.executor.",
    "spark.driver.",      "spark.memory.",        "spark.shuffle.",      "spark.dynamicAllocation.",
    "spark.scheduler.",   "spark.serializer",     "spark.kafka.",        "spark.app.name",
};

mr_settings mr_settings_default(void)
{
    return (mr_settings){
        .ansi = true,
        .ignore_null_fields = true,
        .zone = mr_zone_utc(),
        .checkpoint_interval_us = SECOND_US,
        .state_memory = GIGABYTE,
        .table_memory = 2 * GIGABYTE,
        .max_future_us = 300 * SECOND_US,
        .timers_when_idle = true,
        .function_timeout_us = 60 * SECOND_US,
        .io_uring = true,
        .session_timeout_us = 10 * SECOND_US,
        .cooperative = true,
    };
}

static bool parse_value(const setting *spec, const char *text, void *field)
{
    int64_t *number = field;
    switch (spec->kind) {
    case BOOLEAN:
        return mr_parse_bool(text, field);
    case SIZE:
    case SIZE_LIMIT:
        return mr_parse_size(text, number) && *number >= (spec->kind == SIZE_LIMIT);
    case DURATION:
    case INTERVAL:
        return mr_parse_duration(text, number) && *number >= (spec->kind == INTERVAL) && *number <= DURATION_MAX_US;
    case TASK_COUNT:
        return mr_parse_int(text, number) && *number >= 1 && *number <= MR_KEY_GROUPS;
    case ZONE:
        *(const mr_zone **)field = mr_zone_find(mr_bytes_of(text));
        return *(const mr_zone **)field != NULL;
    case CHOICE:
        *(bool *)field = strcasecmp(text, spec->choices[1]) == 0;
        return *(bool *)field || strcasecmp(text, spec->choices[0]) == 0;
    }
    MR_UNREACHABLE();
}

static bool fail_value(const setting *spec, const mr_option *option, mr_error *err)
{
    static const char *const wanted[] = {
        [BOOLEAN] = "true or false",
        [SIZE] = "a size, such as 256MB",
        [SIZE_LIMIT] = "a size above zero, such as 256MB",
        [DURATION] = "a duration, such as '30 seconds'",
        [INTERVAL] = "a duration above zero, such as '500 ms'",
        [ZONE] = "a time zone, such as 'Europe/Amsterdam' or '+02:00'",
        [TASK_COUNT] = "a number from 1 to 256",
    };
    mr_error_raise(err, MR_FAULT_USAGE, option->value_at,
                   spec->kind == ZONE ? "INVALID_CONF_VALUE.TIME_ZONE" : "INVALID_CONF_VALUE.TYPE_MISMATCH",
                   "setting \"%s\" cannot be \"%s\"", spec->name, option->value);
    if (spec->kind == CHOICE)
        return mr_error_hint(err, "It takes %s or %s.", spec->choices[0], spec->choices[1]);
    return mr_error_hint(err, "It takes %s.", wanted[spec->kind]);
}

/* Ignoring these would lose state or change results. */
static const char *why_not_ignored(const mr_option *option)
{
    if (strcasecmp(option->name, "spark.sql.streaming.checkpointLocation") == 0)
        return "Pass --checkpoint DIR.";
    if (strcasecmp(option->name, "spark.sql.streaming.multipleWatermarkPolicy") == 0 &&
        strcasecmp(option->value, "min") != 0)
        return "A query's watermark is always the least of its inputs'. See watermark.advanceWhenIdle.";
    if (strcasecmp(option->name, "spark.sql.caseSensitive") == 0 && strcasecmp(option->value, "false") != 0)
        return "Names always match in any letter case.";
    return NULL;
}

static bool apply_unknown(mr_plan *plan, const mr_option *option, mr_error *err)
{
    const char *hint = why_not_ignored(option);
    if (!hint && strcasecmp(option->name, "spark.sql.caseSensitive") == 0)
        return true;
    for (size_t i = 0; !hint && i < MR_COUNT(tuning_prefixes); i++) {
        if (strncasecmp(option->name, tuning_prefixes[i], strlen(tuning_prefixes[i])) != 0)
            continue;
        mr_error note;
        mr_error_set(&note, MR_FAULT_NONE, option->name_at, "setting \"%s\" tunes Spark, and is ignored", option->name);
        MR_ARENA_PUSH(&plan->arena, plan->notes, plan->note_count, note);
        return true;
    }
    mr_nearest nearest = { .wanted = option->name };
    mr_buf names = { .arena = &plan->arena };
    for (size_t i = 0; i < MR_COUNT(settings); i++) {
        mr_nearest_offer(&nearest, settings[i].name);
        mr_buf_printf(&names, "%s%s", i ? ", " : "", settings[i].name);
    }
    mr_error_set(err, MR_FAULT_USAGE, option->name_at, "there is no setting \"%s\"", option->name);
    if (hint)
        return mr_error_hint(err, "%s", hint);
    return nearest.best ? mr_error_hint(err, "Did you mean \"%s\"?", nearest.best)
                        : mr_error_hint(err, "The settings are: %s.", mr_buf_string(&names));
}

bool mr_settings_apply(mr_plan *plan, const mr_option *option, mr_error *err)
{
    for (size_t i = 0; i < MR_COUNT(settings); i++)
        if (strcasecmp(settings[i].name, option->name) == 0)
            return parse_value(&settings[i], option->value, (char *)&plan->settings + settings[i].offset) ||
                   fail_value(&settings[i], option, err);
    return apply_unknown(plan, option, err);
}

bool mr_settings_apply_flag(mr_plan *plan, const char *assignment, mr_error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--set takes SETTING=VALUE, but was given \"%s\"",
                            assignment);
    mr_option option = { mr_arena_string(&plan->arena, (mr_bytes){ assignment, (size_t)(equals - assignment) }),
                         equals + 1 };
    return mr_settings_apply(plan, &option, err);
}
