#include "cli/bench/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/histogram.h"
#include "base/log.h"
#include "base/thread.h"
#include "connectors/kafka/blocking_client.h"

enum {
    START_DELAY_MS = 600, /* A new producer may wait half a second for its id. */
    LATE_MS = 20,
    POLL_MS = 20,
    PROGRESS_MS = 200,
    DUPLICATES_WAIT_MS = 100,
};

typedef struct trial trial;

/* A thread, and the client that it alone uses. */
typedef struct {
    trial *trial;
    mr_blocking_client *topic;
    pthread_t thread;
    bool started;
    mr_error error;
} helper;

struct trial {
    const mr_bench_setup *setup;
    mr_bytes quoted_field;
    int64_t rate, first_id, start_ns, start_us;
    int64_t first_timed, count; /* Places in the schedule, as `index` is. */
    helper sender, reader, echo;
    _Atomic bool ending;

    _Atomic uint64_t sent, sent_late, duplicates, unknown_outputs;
    uint8_t *seen; /* A bit for each index. */
    mr_histogram latencies, round_trips;
};

/* Records fall due on whole milliseconds. A request for each would measure only how many the broker can take. */
static int64_t due_ns_of(const trial *self, int64_t index)
{
    return self->start_ns + index * 1000 / self->rate * MR_NS_PER_MS;
}

static int64_t deadline_ns_of(const trial *self)
{
    return due_ns_of(self, self->count) + self->setup->timeout_us * 1000;
}

/* How many outputs the timed inputs before this one should give. */
static int64_t outputs_before(const trial *self, int64_t index)
{
    return MR_MAX(index, self->first_timed) / self->setup->every - self->first_timed / self->setup->every;
}

static void sleep_until(int64_t due_ns)
{
    struct timespec due = { due_ns / (1000 * MR_NS_PER_MS), due_ns % (1000 * MR_NS_PER_MS) };
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static void *send_on_schedule(void *argument)
{
    helper *me = argument;
    trial *self = me->trial;
    mr_buf key = { 0 }, value = { 0 };
    mr_written outcome = MR_WRITE_OK;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int64_t index = 0; index < self->count && outcome != MR_WRITE_FAILED && !self->ending;) {
        int64_t due_ns = due_ns_of(self, index), time_us = self->start_us + (due_ns - self->start_ns) / 1000;
        mr_payload_write(self->setup->key, self->first_id + index, time_us, &key);
        mr_payload_write(self->setup->payload, self->first_id + index, time_us, &value);
        int64_t late_ns = mr_monotonic_ns() - due_ns;
        if (late_ns < 0)
            sleep_until(due_ns);
        outcome = mr_blocking_client_write(me->topic, mr_buf_bytes(&key), mr_buf_bytes(&value), &me->error);
        if (outcome == MR_WRITE_OK) {
            mr_count(&self->sent_late, index >= self->first_timed && late_ns > LATE_MS * MR_NS_PER_MS);
            self->sent = (uint64_t)++index;
        }
    }
    if (outcome == MR_WRITE_FAILED ||
        !mr_blocking_client_flush(me->topic, (int)(self->setup->timeout_us / 1000), &me->error))
        self->ending = true;
    mr_buf_free(&key);
    mr_buf_free(&value);
    return NULL;
}

/* The index of the next record that this trial caused, or -1. */
static int64_t read_index(helper *me)
{
    trial *self = me->trial;
    mr_bytes value;
    int64_t id;
    mr_read outcome = mr_blocking_client_read(me->topic, POLL_MS, &value, &me->error);
    if (outcome == MR_READ_FAILED)
        self->ending = true;
    if (outcome != MR_READ_ROW)
        return -1;
    if (mr_payload_find_id(value, self->quoted_field, &id) && id >= self->first_id && id - self->first_id < self->count)
        return id - self->first_id;
    if (me == &self->reader)
        mr_count(&self->unknown_outputs, 1);
    return -1;
}

static void *read_outputs(void *argument)
{
    helper *me = argument;
    trial *self = me->trial;
    while (!self->ending) {
        int64_t index = read_index(me);
        if (index < self->first_timed)
            continue;
        uint8_t *byte = &self->seen[index / 8], bit = (uint8_t)(1 << (index & 7));
        if (*byte & bit)
            mr_count(&self->duplicates, 1);
        else
            mr_histogram_add(&self->latencies, mr_monotonic_ns() - due_ns_of(self, index));
        *byte |= bit;
    }
    return NULL;
}

/* Reads the input back during the second half of the warm-up, and leaves before it could disturb what is timed. */
static void *read_inputs(void *argument)
{
    helper *me = argument;
    trial *self = me->trial;
    while (!self->ending && mr_monotonic_ns() < due_ns_of(self, self->first_timed)) {
        int64_t index = read_index(me);
        if (index >= self->first_timed / 2)
            mr_histogram_add(&self->round_trips, mr_monotonic_ns() - due_ns_of(self, index));
    }
    mr_blocking_client_close(me->topic);
    me->topic = NULL;
    return NULL;
}

static double percentile_ms(const mr_histogram *histogram, double percent)
{
    return histogram->count ? (double)mr_histogram_percentile_ns(histogram, percent) / MR_NS_PER_MS : NAN;
}

static void show_progress(const trial *self)
{
    int64_t sent = (int64_t)self->sent;
    fprintf(stderr, "\r\033[K%" PRId64 "/s: %" PRId64 "%% sent", self->rate, 100 * sent / self->count);
    if (self->latencies.count)
        fprintf(stderr, ", %" PRIu64 " received, p50 %.2f ms, p99 %.2f ms", self->latencies.count,
                percentile_ms(&self->latencies, 50), percentile_ms(&self->latencies, 99));
    else
        fputs(sent < self->first_timed ? ", warming up" : ", nothing received yet", stderr);
}

static void await_outputs(const trial *self)
{
    bool on_terminal = isatty(STDERR_FILENO);
    while (!self->ending && mr_monotonic_ns() < deadline_ns_of(self) &&
           ((int64_t)self->sent < self->count || (int64_t)self->latencies.count < outputs_before(self, self->count))) {
        if (on_terminal)
            show_progress(self);
        sleep_until(mr_monotonic_ns() + PROGRESS_MS * MR_NS_PER_MS);
    }
    sleep_until(mr_monotonic_ns() + DUPLICATES_WAIT_MS * MR_NS_PER_MS);
    if (on_terminal)
        fputs("\r\033[K", stderr);
}

static bool connect_helpers(trial *self, mr_error *err)
{
    const mr_bench_setup *setup = self->setup;
    return (self->sender.topic = mr_blocking_client_open_writer(&setup->input, self->rate <= 1000, err)) &&
           (self->reader.topic = mr_blocking_client_open_reader(&setup->output, err)) &&
           (self->echo.topic = mr_blocking_client_open_reader(&setup->input, err));
}

static bool start(trial *self, helper *who, const char *name, void *(*run)(void *), mr_error *err)
{
    who->trial = self;
    return who->started = mr_thread_start(&who->thread, name, run, who, err);
}

static bool run(trial *self, mr_error *err)
{
    self->start_ns = mr_monotonic_ns() + START_DELAY_MS * MR_NS_PER_MS;
    self->start_us = mr_wall_clock_us() + START_DELAY_MS * MR_US_PER_MS;
    self->first_id = (self->start_us / self->setup->every + 1) * self->setup->every;
    if (!start(self, &self->reader, "mr-bench-read", read_outputs, err) ||
        !start(self, &self->echo, "mr-bench-echo", read_inputs, err) ||
        !start(self, &self->sender, "mr-bench-send", send_on_schedule, err))
        return false;
    await_outputs(self);
    return true;
}

static bool finish(helper *who, mr_error *err)
{
    if (who->started)
        pthread_join(who->thread, NULL);
    mr_blocking_client_close(who->topic);
    if (who->error.fault)
        *err = who->error;
    return !who->error.fault;
}

static void sum_up(const trial *self, mr_bench_result *result)
{
    int64_t sent = MR_MAX((int64_t)self->sent, self->first_timed), received = (int64_t)self->latencies.count;
    *result = (mr_bench_result){ .name = self->setup->name,
                                 .rate = (double)self->rate,
                                 .sent = (double)(sent - self->first_timed),
                                 .received = (double)received,
                                 .missing = (double)MR_MAX(outputs_before(self, sent) - received, 0),
                                 .duplicates = (double)self->duplicates,
                                 .sent_late = (double)((int64_t)self->sent_late + self->count - sent),
                                 .round_trip_ms = percentile_ms(&self->round_trips, 50) };
    for (size_t i = 0; i < MR_BENCH_PERCENTILES; i++)
        result->latency_ms[i] = percentile_ms(&self->latencies, mr_bench_percentiles[i]);
    if (!mr_bench_kept_rate(result))
        mr_log(MR_LOG_WARNING,
               "the generator could not keep %" PRId64 " records a second: %.0f were sent more than %d ms late or not "
               "at all, so the figures describe it or the broker as well as the pipeline",
               self->rate, result->sent_late, LATE_MS);
    if (self->unknown_outputs)
        mr_log(MR_LOG_WARNING, "%" PRIu64 " outputs had no id of this run in field %s", self->unknown_outputs,
               self->quoted_field.data);
}

bool mr_bench_trial(const mr_bench_setup *setup, int64_t rate, mr_bench_result *result, mr_error *err)
{
    trial *self = MR_NEW(trial);
    char *quoted_field = mr_format("\"%s\"", setup->field);
    self->setup = setup;
    self->quoted_field = mr_bytes_of(quoted_field);
    self->rate = rate;
    self->first_timed = rate * setup->warm_up_us / MR_US_PER_SECOND;
    self->count = self->first_timed + MR_MAX(rate * setup->duration_us / MR_US_PER_SECOND, 1);
    self->seen = mr_calloc((size_t)self->count / 8 + 1, 1);
    bool ok = connect_helpers(self, err) && run(self, err);
    self->ending = true;
    ok &= finish(&self->echo, err);
    ok &= finish(&self->reader, err);
    ok &= finish(&self->sender, err);
    if (ok)
        sum_up(self, result);
    free(quoted_field);
    free(self->seen);
    free(self);
    return ok;
}
