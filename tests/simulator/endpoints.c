/* The simulated source; a sink that acknowledges when it pleases; and a destination for the real two-phase sink. */
#include <stdlib.h>

#include "connectors/two_phase/sink.h"
#include "tests/simulator/scheduler.h"
#include "tests/simulator/world.h"

enum { UNACKNOWLEDGED_MAX = 16, STALL_US_MAX = 3000 };

/* Times are a little out of order. The last record closes every window. */
row record_at(int64_t id)
{
    uint64_t rng = world->seed * RECORDS + (uint64_t)id;
    int64_t key = pick(&rng, KEYS), time_ms = 1000 + id * 100 - pick(&rng, 400);
    return (row){ { id, key, (id == RECORDS - 1 ? 1000 * time_ms : time_ms) * MR_US_PER_MS } };
}

typedef struct {
    mr_reader base;
    mr_partition *partitions[PARTITIONS];
} reader;

static mr_partition partitions[PARTITIONS];
static uint32_t worker_count;

static mr_read next_record(mr_reader *base, mr_arena *arena, mr_record *record, mr_error *err)
{
    thread_preempt();
    int64_t first = scheduler_pick(PARTITIONS);
    for (uint32_t tried = 0; tried < base->partition_count; tried++) {
        uint32_t index = (uint32_t)(first + tried) % base->partition_count;
        mr_partition *partition = base->partitions[index];
        int64_t id = partition->position * PARTITIONS + (partition - partitions);
        if (id >= world->released)
            continue;
        row made = record_at(id);
        mr_value *values = mr_values_alloc(arena, MR_COUNT(made.column) + 1);
        for (size_t i = 0; i < MR_COUNT(made.column); i++)
            values[i] = MR_INTEGER(made.column[i]);
        values[MR_COUNT(made.column)] = MR_INTEGER(world->key_padding);
        TRACE("reads record %" PRId64, id);
        *record = (mr_record){ values, .partition = index, .offset = partition->position++ };
        return MR_READ_ROW;
    }
    return MR_READ_EMPTY;
}

static bool open_reader(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err)
{
    static reader readers[PARTITIONS];
    if (worker >= PARTITIONS)
        return true;
    reader *self = &readers[worker];
    *self = (reader){ { next_record, .partitions = self->partitions } };
    for (uint32_t i = worker; i < PARTITIONS; i += worker_count)
        self->partitions[self->base.partition_count++] = &partitions[i];
    *out = &self->base;
    return true;
}

static mr_source *open_source(mr_endpoints *self, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    static mr_source source = { open_reader, .replayable = true };
    static const char *const names[PARTITIONS] = { "0", "1", "2" };
    worker_count = env->worker_count;
    for (size_t i = 0; i < PARTITIONS; i++)
        partitions[i] = (mr_partition){ input->table, names[i], names[i] };
    for (uint32_t i = 0; i < env->position_count; i++)
        partitions[*env->positions[i].partition - '0'].position = env->positions[i].position;
    return &source;
}

static row row_of(const mr_value *values)
{
    return (row){ { values[0].integer, values[1].integer, values[2].integer } };
}

static void deliver(int query, row delivered)
{
    MR_ASSERT(world->outputs[query].count < ROWS_MAX);
    TRACE("query %d delivers %" PRId64 " %" PRId64 " %" PRId64, query, delivered.column[0], delivered.column[1],
          delivered.column[2]);
    world->outputs[query].rows[world->outputs[query].count++] = delivered;
}

/* What it has not acknowledged is lost in a crash. */
typedef struct {
    mr_writer base;
    row held[UNACKNOWLEDGED_MAX];
} slow_writer;

static mr_written hold_row(mr_writer *base, const mr_value *values, const mr_origin *origin, mr_arena *arena,
                           mr_error *err)
{
    slow_writer *self = (slow_writer *)base;
    if (base->accepted - base->settled == UNACKNOWLEDGED_MAX)
        return MR_WRITE_FULL;
    if (!base->due_ns)
        base->due_ns = mr_monotonic_ns() + 1000 * scheduler_pick(scheduler_pick(4) ? 50 : STALL_US_MAX);
    self->held[base->accepted++ - base->settled] = row_of(values);
    return MR_WRITE_OK;
}

static bool acknowledge(mr_writer *base, mr_error *err)
{
    thread_preempt(); /* A worker comes here in each pass. */
    if (!base->due_ns || mr_monotonic_ns() < base->due_ns)
        return true;
    world_step(ACKNOWLEDGE, IN_OUTPUT);
    for (const row *held = ((slow_writer *)base)->held; base->settled < base->accepted; base->settled++)
        deliver(COPIES, *held++);
    base->due_ns = 0;
    return true;
}

static void free_writer(mr_writer *writer)
{
    free(writer);
}

static mr_writer *open_slow_writer(mr_sink *sink, uint32_t worker, mr_error *err)
{
    slow_writer *self = MR_NEW(slow_writer);
    *self = (slow_writer){ { hold_row, acknowledge, .close = free_writer } };
    return &self->base;
}

static mr_two_phase_sink sinks[QUERIES];

static bool encode(mr_two_phase_sink *two_phase, const mr_value *values, mr_arena *scratch, mr_buf *out, mr_error *err)
{
    thread_preempt();
    row encoded = row_of(values);
    mr_buf_append(out, &encoded, sizeof encoded);
    return true;
}

/* As a Kafka transaction does, it stores the rows and the committable's number at once. */
static bool publish(mr_two_phase_sink *two_phase, const mr_committable *committable, mr_error *err)
{
    int query = (int)(two_phase - sinks);
    if (scheduler_pick(4) == 0)
        thread_sleep_us(scheduler_pick(STALL_US_MAX));
    world_step(PUBLISH, IN_OUTPUT);
    mr_committable_rows rows = committable->rows;
    for (mr_bytes bytes;
         committable->number > world->outputs[query].last_committable && mr_committable_next(&rows, &bytes);)
        deliver(query, *(row *)memcpy(&(row){ 0 }, bytes.data, sizeof(row)));
    world->outputs[query].last_committable = MR_MAX(world->outputs[query].last_committable, committable->number);
    return true;
}

static void leave_two_phase(mr_two_phase_sink *two_phase)
{
}

static mr_sink *open_sink(mr_endpoints *self, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    static mr_sink slow = { .open_writer = open_slow_writer };
    int query = world->queries[world->sinks_opened++ % world->query_count];
    mr_two_phase_sink *two_phase = &sinks[query];
    if (query == COPIES)
        return &slow;
    *two_phase = (mr_two_phase_sink){ .encode = encode, .publish = publish, .release = leave_two_phase };
    return mr_two_phase_open(two_phase, env, err) ? mr_two_phase_start(two_phase, err) : NULL;
}

mr_endpoints simulated_endpoints = { open_source, open_sink };
