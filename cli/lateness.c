/* `millrace lateness`: reads a table's history, and tells how far each row was behind the newest that came before it.
 * That is what a watermark's delay must cover. Kafka's records come in the order of their timestamps, and others as
 * they are read. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "connectors/options.h"
#include "rt/rejects/rejects.h"

enum { ROWS_MAX = 20 * 1000 * 1000 };

typedef struct {
    int64_t sent_us, number;
    int64_t time_us; /* Becomes its lateness. */
} arrival;

typedef struct {
    mr_endpoints endpoints;
    mr_sink sink;
    mr_writer writer;
    mr_buf arrivals;
    uint64_t null_times, future;
    int64_t latest_us;
} lateness_sink;

static mr_written collect(mr_writer *writer, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                          mr_error *err)
{
    lateness_sink *self = MR_CONTAINER(writer, lateness_sink, writer);
    if (++writer->accepted > ROWS_MAX) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the table's history has more than %d rows", ROWS_MAX);
        mr_error_hint(err, "Have it start later, as with the option \"startingTimestamp\".");
        return MR_WRITE_FAILED;
    }
    arrival next = { origin->sent_us, (int64_t)++writer->settled };
    if (row->null) {
        self->null_times++;
    } else if (row->integer > (origin->sent_us ? origin->sent_us : origin->arrival_us) + self->latest_us) {
        self->future++;
    } else {
        next.time_us = mr_floor_div(row->integer, MR_US_PER_MS) * MR_US_PER_MS;
        mr_buf_append(&self->arrivals, &next, sizeof next);
    }
    return MR_WRITE_OK;
}

/* A source that resumes with no positions starts at its oldest record. */
static mr_source *open_source(mr_endpoints *self, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    mr_connector_env whole = *env;
    whole.resuming = !mr_option_find(input->table, "startingTimestamp") &&
                     !mr_option_find(input->table, "startingOffsetsByTimestamp") &&
                     !strchr(mr_option_text(input->table, "initialPosition", ""), '{');
    return mr_connector_endpoints.open_source(self, input, &whole, err);
}

static mr_writer *open_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    return &MR_CONTAINER(sink, lateness_sink, sink)->writer;
}

static mr_sink *open_sink(mr_endpoints *self, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    return &((lateness_sink *)self)->sink;
}

static bool read_history(lateness_sink *self, mr_plan *plan, mr_error *err)
{
    static const mr_clock clock;
    static const _Atomic bool never;
    self->latest_us = plan->settings.max_future_us;
    mr_job_config config = { &plan->settings,   &self->endpoints,     &clock, mr_rejects_create(NULL, false), &never,
                             .worker_count = 1, .available_now = true };
    mr_job *job = mr_job_start(plan->graphs, &config, err);
    bool ok = job && mr_job_finish(job, NULL, err);
    mr_rejects_destroy(config.rejects);
    return ok && (self->arrivals.size ||
                  mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the table has no row with a time"));
}

static int by_arrival(const void *a, const void *b)
{
    const arrival *first = a, *second = b;
    return first->sent_us != second->sent_us ? MR_ORDER(first->sent_us, second->sent_us)
                                             : MR_ORDER(first->number, second->number);
}

static int by_lateness(const void *a, const void *b)
{
    return MR_ORDER(((const arrival *)a)->time_us, ((const arrival *)b)->time_us);
}

static int64_t percentile_us(const arrival *sorted, size_t count, double percent)
{
    return sorted[(size_t)ceil((double)count * percent / 100 - 1e-6) - 1].time_us;
}

static void report(mr_buf *out, const lateness_sink *self, const char *column)
{
    static const double percents[] = { 50, 90, 99, 99.9, 99.99, 100 };
    arrival *rows = (arrival *)self->arrivals.data;
    size_t count = self->arrivals.size / sizeof *rows;
    qsort(rows, count, sizeof *rows, by_arrival);
    int64_t highest_us = MR_TIME_NONE;
    for (arrival *row = rows; row < rows + count; row++) {
        highest_us = MR_MAX(highest_us, row->time_us);
        row->time_us = mr_add_saturating(highest_us, -row->time_us);
    }
    qsort(rows, count, sizeof *rows, by_lateness);

    mr_buf_printf(out, "%zu rows", count);
    if (self->null_times || self->future)
        mr_buf_printf(out, "; left out: %" PRIu64 " had no time, %" PRIu64 " were past watermark.maxFuture",
                      self->null_times, self->future);
    mr_buf_text(out, "\n\n  of the rows   were at most this late\n");
    for (size_t i = 0; i < MR_COUNT(percents); i++)
        mr_buf_printf(out, "  %10g%%   %.15g s\n", percents[i], (double)percentile_us(rows, count, percents[i]) / 1e6);
    /* A row exactly at the watermark is late for some operators. */
    mr_buf_printf(out, "\nThis keeps 99%% of them:\n  WATERMARK %s DELAY OF INTERVAL %" PRId64 " MILLISECONDS\n",
                  column, percentile_us(rows, count, 99) / MR_US_PER_MS + 1);
}

int mr_command_lateness(const mr_arguments *arguments)
{
    mr_error err;
    if (arguments->paths.count + (arguments->sql != NULL) != 3) {
        MR_CLI_REFUSE(&err, "give a pipeline, a table of it, and the column that holds its event time");
        mr_error_hint(&err, "As in: millrace lateness alerts.sql payments ts");
        return mr_cli_fail(&err);
    }
    mr_arguments asking = *arguments;
    const char *const *operands = asking.paths.items + (asking.paths.count -= 2);
    char *query = mr_format("SELECT CAST(%s AS TIMESTAMP) FROM STREAM %s", operands[1], operands[0]);
    asking.only_query = query;
    mr_plan *plan = mr_cli_compile(&asking, &err);
    lateness_sink self = { { open_source, open_sink }, { .open_writer = open_writer }, { .write = collect } };
    mr_buf text = { 0 };
    bool ok = plan && read_history(&self, plan, &err);
    if (ok)
        report(&text, &self, operands[1]);
    ok = ok && mr_cli_write(mr_buf_bytes(&text), &err);
    mr_buf_free(&text);
    mr_buf_free(&self.arrivals);
    mr_plan_free(plan);
    free(query);
    return ok ? MR_EXIT_DONE : mr_cli_fail(&err);
}
