/* `millrace bench`: reads its flags, runs a trial for each rate, and reports. */
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/bench/trial.h"
#include "cli/cli.h"
#include "connectors/kafka/kafka.h"

enum { TEMPLATE_BYTES_MAX = 1 << 20, RATES_MAX = 100, DURATION_HOURS_MAX = 24 };

#define DEFAULT_PAYLOAD                                                                                                \
    "{\"id\":{{id}},\"card\":\"card-{{random:10000}}\",\"amount\":{{random:500}}.25,\"ts\":\"{{now}}\"}"
#define DEFAULT_KEY "card-{{random:10000}}"

typedef struct {
    const mr_arguments *arguments;
    mr_plan plan; /* For its arena, and for the notes on client properties. */
    mr_bench_setup setup;
    int64_t *rates;
    uint32_t rate_count;
    mr_bench_results results;
    int name_width;
    mr_error error;
} command;

static const char *given_or(const char *given, const char *otherwise)
{
    return given ? given : otherwise;
}

static bool read_duration(command *self, const char *flag, const char *text, int64_t *us)
{
    return (mr_parse_duration(text, us) && *us >= 0 && *us <= DURATION_HOURS_MAX * MR_US_PER_SECOND * 3600) ||
           MR_CLI_REFUSE(&self->error, "%s takes a duration of up to %d hours, such as 10s, not \"%s\"", flag,
                         DURATION_HOURS_MAX, text);
}

static bool read_count(command *self, const char *flag, const char *text, int64_t *count)
{
    return (mr_parse_int(text, count) && *count >= 1 && *count <= MR_BENCH_RATE_MAX) ||
           MR_CLI_REFUSE(&self->error, "%s takes whole numbers from 1 to %d, not \"%s\"", flag, MR_BENCH_RATE_MAX,
                         text);
}

static bool read_rates(command *self, const char *list)
{
    char *rest = mr_arena_string(&self->plan.arena, mr_bytes_of(list));
    for (int64_t rate; rest;) {
        if (!read_count(self, "--rate", strsep(&rest, ","), &rate))
            return false;
        if (rate * (self->setup.warm_up_us + self->setup.duration_us) / MR_US_PER_SECOND > MR_BENCH_RECORDS_MAX)
            return MR_CLI_REFUSE(&self->error, "one rate may send %d records at most", MR_BENCH_RECORDS_MAX);
        if (self->rate_count == RATES_MAX)
            return MR_CLI_REFUSE(&self->error, "--rate takes %d rates at most", RATES_MAX);
        MR_ARENA_PUSH(&self->plan.arena, self->rates, self->rate_count, rate);
    }
    return true;
}

static const mr_payload *read_template(command *self, const char *flag, const char *text)
{
    mr_buf file = { .arena = &self->plan.arena };
    if (*text == '@' && !mr_file_read(text + 1, TEMPLATE_BYTES_MAX, &file, &self->error))
        return NULL;
    mr_bytes template = *text == '@' ? (mr_bytes){ mr_buf_string(&file), file.size } : mr_bytes_of(text);
    return mr_payload_compile(&self->plan.arena, flag, template, &self->error);
}

static bool describe_topic(command *self, const char *topic, mr_table *table)
{
    const mr_arguments *given = self->arguments;
    mr_arena *arena = &self->plan.arena;
    *table = (mr_table){ .name = topic, .connector = "kafka" };
    const mr_option own[] = { { "kafka.bootstrap.servers", given->bench.brokers },
                              { "kafka.isolation.level", given->bench.isolation_level } };
    for (size_t i = 0; i < MR_COUNT(own) && own[i].value; i++)
        MR_ARENA_PUSH(arena, table->options, table->option_count, own[i]);
    for (uint32_t i = 0; i < given->bench.properties.count; i++) {
        char *value = mr_arena_format(arena, "kafka.%s", given->bench.properties.items[i]);
        const char *name = strsep(&value, "=");
        MR_ARENA_PUSH(arena, table->options, table->option_count, (mr_option){ name, value });
    }
    return mr_kafka_check_topic(&self->plan, table, &self->error);
}

static bool read_setup(command *self)
{
    const mr_bench_arguments *given = &self->arguments->bench;
    mr_bench_setup *setup = &self->setup;
    if (!given->brokers || !given->input || !given->output) {
        MR_CLI_REFUSE(&self->error, "`millrace bench` needs --brokers, --input and --output");
        return mr_error_hint(&self->error, "`millrace bench --help` has an example.");
    }
    setup->name = given_or(given->name, given->output);
    setup->field = given_or(given->field, "id");
    if (!read_duration(self, "--warm-up", given_or(given->warm_up, "2s"), &setup->warm_up_us) ||
        !read_duration(self, "--duration", given_or(given->duration, "10s"), &setup->duration_us) ||
        !read_duration(self, "--timeout", given_or(given->timeout, "10s"), &setup->timeout_us) ||
        !read_count(self, "--every", given_or(given->every, "1"), &setup->every) ||
        !read_rates(self, given_or(given->rates, "1000")) ||
        !(setup->key = read_template(self, "--key", given_or(self->arguments->key, DEFAULT_KEY))) ||
        !(setup->payload = read_template(self, "--payload", given_or(given->payload, DEFAULT_PAYLOAD))))
        return false;
    if (!mr_payload_has_id(setup->payload))
        return MR_CLI_REFUSE(&self->error, "--payload needs {{id}}, which ties an output to its input");
    return describe_topic(self, given->input, &setup->input) && describe_topic(self, given->output, &setup->output);
}

static bool report(command *self, uint32_t index)
{
    mr_buf text = { .arena = &self->plan.arena };
    if (self->arguments->json) {
        mr_bench_write_json(&text, &self->results.items[index]);
    } else {
        if (index == 0)
            mr_bench_write_heading(&text, self->name_width);
        mr_bench_write_row(&text, self->name_width, &self->results.items[index]);
    }
    return mr_fd_write(STDOUT_FILENO, mr_buf_bytes(&text)) ||
           mr_error_system(&self->error, "could not write to standard output");
}

static bool read_earlier_results(command *self)
{
    const mr_strings *paths = &self->arguments->paths;
    for (uint32_t i = 0; i < paths->count; i++)
        if (!mr_bench_read_json(paths->items[i], &self->plan.arena, &self->results, &self->error))
            return false;
    self->name_width = (int)strlen(given_or(self->setup.name, "ms"));
    for (uint32_t i = 0; i < self->results.count; i++)
        self->name_width = MR_MAX(self->name_width, (int)strlen(self->results.items[i].name));
    for (uint32_t i = 0; i < self->results.count; i++)
        if (!report(self, i))
            return false;
    return true;
}

static bool write_plot(command *self)
{
    mr_buf svg = { .arena = &self->plan.arena };
    mr_bench_write_plot(&svg, &self->results);
    return !self->arguments->bench.plot ||
           mr_file_replace(self->arguments->bench.plot, mr_buf_bytes(&svg), false, &self->error);
}

static bool measure(command *self, int64_t rate)
{
    mr_bench_result result;
    if (!mr_bench_trial(&self->setup, rate, &result, &self->error))
        return false;
    MR_ARENA_PUSH(&self->plan.arena, self->results.items, self->results.count, result);
    if (!report(self, self->results.count - 1) || !write_plot(self))
        return false;
    if (result.received > 0)
        return true;
    mr_error_set(&self->error, MR_FAULT_EXTERNAL, MR_NO_SPAN, "no output came to topic \"%s\" in time",
                 self->setup.output.name);
    return mr_error_hint(&self->error,
                         "Check that the pipeline runs, reads \"%s\", and writes JSON with {{id}} in field \"%s\".",
                         self->setup.input.name, self->setup.field);
}

int mr_command_bench(const mr_arguments *arguments)
{
    command self = { arguments };
    const mr_bench_arguments *given = &arguments->bench;
    bool only_compares = arguments->paths.count && !given->brokers && !given->input && !given->output;
    /* The plot is also written first, so that a wrong path does not cost a run. */
    bool ok = (only_compares || read_setup(&self)) && read_earlier_results(&self) && write_plot(&self);
    for (uint32_t i = 0; ok && i < self.rate_count; i++)
        ok = measure(&self, self.rates[i]);
    mr_arena_free(&self.plan.arena);
    return ok ? MR_EXIT_DONE : mr_cli_fail(&self.error);
}
