#include "bench/engine/harness.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "rt/job.h"
#include "rt/rejects/rejects.h"
#include "udf/catalog.h"

static const char TABLES[] = "CREATE TABLE events (id BIGINT, ts TIMESTAMP, tag BIGINT) USING memory;"
                             "CREATE TABLE updates USING noop OPTIONS ('outputMode' = 'update');"
                             "CREATE TABLE appends USING noop OPTIONS ('outputMode' = 'append');";

enum { WORKERS_MAX = 2 };

typedef struct {
    _Alignas(MR_CACHE_LINE) uint64_t outputs;
    int64_t first_output_ns;
    mr_histogram latencies;
} tally;

struct bench_run {
    tally tallies[WORKERS_MAX];
    mr_endpoints endpoints;
    mr_source source;
    mr_reader reader;
    mr_partition partition, *partitions;
    mr_sink sink;

    mr_plan *plan;
    mr_clock clock;
    _Atomic bool stopping;
    mr_rejects *rejects;
    mr_job *job;
    mr_loop *loop;
    clockid_t worker_clock;
    _Atomic(const bench_load *) load; /* Until its last row has been read. */
    sem_t fed;

    /* The first worker's, while a load runs. */
    uint64_t sent;
    int64_t started_ns, now_ns;
    int64_t caught_up_ns; /* The worker's CPU time when no row was last due. */
    bool in_worker_time;
};

typedef struct {
    mr_writer writer;
    const bench_run *run;
    tally *tally;
} timing_writer;

void bench_fail(const char *problem)
{
    mr_log(MR_LOG_ERROR, "%s", problem);
    exit(EXIT_FAILURE);
}

static void require(bool succeeded, const mr_error *err)
{
    if (!succeeded) {
        mr_log_error(MR_LOG_ERROR, err);
        exit(EXIT_FAILURE);
    }
}

static int64_t worker_time_ns(const bench_run *run)
{
    struct timespec now;
    clock_gettime(run->worker_clock, &now);
    return now.tv_sec * MR_NS_PER_SECOND + now.tv_nsec;
}

/* A row's offset is the time from which its latency counts, or 0. */
static mr_read read_next(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err)
{
    bench_run *run = MR_CONTAINER(reader, bench_run, reader);
    const bench_load *load = atomic_load(&run->load);
    reader->due_ns = 0;
    if (!load)
        return MR_READ_EMPTY;
    int64_t due_ns = 0;
    if (load->rows_per_second) {
        due_ns = run->started_ns + (int64_t)(run->sent * MR_NS_PER_SECOND / load->rows_per_second);
        if (due_ns > run->now_ns && due_ns > (run->now_ns = mr_monotonic_ns())) {
            run->caught_up_ns = load->in_worker_time ? worker_time_ns(run) : 0;
            reader->due_ns = due_ns;
            return MR_READ_EMPTY;
        }
    }
    bench_event event = load->make(load->first + run->sent, load->context);
    mr_value *row = mr_values_alloc(arena, 3);
    row[0] = (mr_value){ .integer = event.id };
    row[1] = (mr_value){ .integer = event.time_us };
    row[2] = (mr_value){ .integer = event.tag };
    *record = (mr_record){ .row = row };
    if (event.timed)
        record->offset = load->in_worker_time ? run->caught_up_ns : due_ns;
    if (++run->sent == load->count) {
        atomic_store(&run->load, NULL);
        sem_post(&run->fed);
    }
    return MR_READ_ROW;
}

static bool open_reader(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err)
{
    bench_run *run = MR_CONTAINER(source, bench_run, source);
    if (worker == 0) {
        pthread_getcpuclockid(pthread_self(), &run->worker_clock);
        *out = &run->reader;
    }
    return true;
}

static mr_source *open_source(mr_endpoints *self, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    bench_run *run = MR_CONTAINER(self, bench_run, endpoints);
    run->loop = env->loops[0];
    run->partition = (mr_partition){ input->table, "events", "row due at" };
    run->partitions = &run->partition;
    run->reader = (mr_reader){ .next = read_next, .partitions = &run->partitions, .partition_count = 1 };
    return &run->source;
}

static mr_written write_row(mr_writer *writer, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                            mr_error *err)
{
    const timing_writer *self = (timing_writer *)writer;
    if (self->tally->outputs++ == 0)
        self->tally->first_output_ns = mr_monotonic_ns();
    if (origin->partition && origin->offset)
        mr_histogram_add(&self->tally->latencies,
                         (self->run->in_worker_time ? worker_time_ns(self->run) : mr_monotonic_ns()) - origin->offset);
    writer->settled = ++writer->accepted;
    return MR_WRITE_OK;
}

static void close_writer(mr_writer *writer)
{
    free(writer);
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    timing_writer *self = MR_NEW(timing_writer);
    bench_run *run = MR_CONTAINER(sink, bench_run, sink);
    *self = (timing_writer){ { .write = write_row, .close = close_writer }, run, &run->tallies[worker] };
    return &self->writer;
}

static mr_sink *open_sink(mr_endpoints *self, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    return &MR_CONTAINER(self, bench_run, endpoints)->sink;
}

static void job_ended(void *context)
{
    sem_post(&((bench_run *)context)->fed);
}

bench_run *bench_start(const char *sql, const char *checkpoint, uint32_t worker_count)
{
    MR_ASSERT(worker_count <= WORKERS_MAX);
    bench_run *run = mr_calloc_aligned(1, sizeof *run);
    run->endpoints = (mr_endpoints){ open_source, open_sink };
    run->source.open_reader = open_reader;
    run->sink.open_writer = open_writer;
    run->rejects = mr_rejects_create(NULL, false);
    sem_init(&run->fed, 0, 0);

    mr_error err;
    char *text = mr_format("%s\n%s", TABLES, sql);
    mr_log_set_source("bench", mr_bytes_of(text));
    mr_catalog catalog = mr_udf_catalog(bench_handlers);
    run->plan = mr_sql_compile(&(mr_sql_request){ mr_bytes_of(text), .catalog = &catalog }, &err);
    free(text);
    require(run->plan, &err);
    mr_job_config config = { .settings = &run->plan->settings,
                             .endpoints = &run->endpoints,
                             .clock = &run->clock,
                             .rejects = run->rejects,
                             .stopping = &run->stopping,
                             .checkpoint = checkpoint,
                             .worker_count = worker_count,
                             .ended = job_ended,
                             .context = run };
    run->job = mr_job_start(&run->plan->graphs[0], &config, &err);
    require(run->job, &err);
    return run;
}

bench_percentiles bench_percentiles_of(const mr_histogram *latencies)
{
    static const double percents[] = { 50, 99, 99.9, 99.99, 100 };
    double us[MR_COUNT(percents)];
    for (size_t i = 0; i < MR_COUNT(percents); i++)
        us[i] = (double)mr_histogram_percentile_ns(latencies, percents[i]) / 1e3;
    return (bench_percentiles){ us[0], us[1], us[2], us[3], us[4] };
}

bench_result bench_feed(bench_run *run, const bench_load *load)
{
    memset(run->tallies, 0, sizeof run->tallies);
    run->sent = 0;
    run->in_worker_time = load->in_worker_time;
    int64_t worker_began_ns = run->caught_up_ns = worker_time_ns(run);
    run->started_ns = mr_monotonic_ns();
    atomic_store(&run->load, load);
    mr_loop_wake(run->loop);
    sem_wait(&run->fed);
    if (!mr_job_settle(run->job)) {
        mr_error err;
        require(mr_job_finish(run->job, NULL, &err), &err);
        bench_fail("the job ended before its load did");
    }
    if (mr_rejects_count(run->rejects))
        bench_fail("rows were rejected");

    tally *first = &run->tallies[0], *second = &run->tallies[1];
    mr_histogram_merge(&first->latencies, &second->latencies);
    return (bench_result){ .outputs = first->outputs + second->outputs,
                           .seconds = (double)(mr_monotonic_ns() - run->started_ns) / 1e9,
                           .worker_ns_per_row = (double)(worker_time_ns(run) - worker_began_ns) / (double)load->count,
                           .latency_us = bench_percentiles_of(&first->latencies),
                           .first_output_ns = first->first_output_ns };
}

uint64_t bench_crash(bench_run *run)
{
    mr_error err;
    mr_job_totals totals = { 0 };
    mr_error_set(&err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the benchmark is over");
    mr_job_fail(run->job, &err);
    if (mr_job_finish(run->job, &totals, &err) || totals.late)
        bench_fail("the job had ended by itself, or had dropped rows as late");
    mr_rejects_destroy(run->rejects);
    mr_plan_free(run->plan);
    free(run);
    return totals.cold_reads;
}
