/* A source is opened as if for many workers, which gives each partition a reader of its own. So the next record of
 * every partition is at hand, and none has to be copied. */
#include "rt/replay/merge.h"

#include <stdlib.h>

#include "rt/worker.h"

enum {
    READERS_MAX = 256,
    QUIET_PASSES = 2, /* A source stage passes a new watermark on only after a pass in which it read nothing. */
    STEPS_IN_A_SILENCE = 100,
    WAIT_NS = 1000 * 1000,
};

typedef struct {
    mr_reader *reader;
    uint32_t first_partition; /* In the merged reader's array. */
    mr_arena arena;
    mr_read result; /* Of the record that waits its turn, or MR_READ_EMPTY or MR_READ_END. */
    mr_record record;
    mr_error why;
} partition_head;

typedef struct mr_merged_source {
    mr_source base;
    mr_reader reader;
    mr_merge *merge;
    mr_job *job;
    mr_source *inner;
    mr_loop *loops[READERS_MAX];
    partition_head *heads;
    uint32_t head_count;
    mr_arena arena;
    struct mr_merged_source *next;
} merged_source;

static void call_again_by(merged_source *self, int64_t due_ns)
{
    if (due_ns && (!self->reader.due_ns || due_ns < self->reader.due_ns))
        self->reader.due_ns = due_ns;
}

static bool read_heads(merged_source *self, mr_error *err)
{
    for (partition_head *head = self->heads; head != self->heads + self->head_count; head++) {
        if (head->result != MR_READ_EMPTY)
            continue;
        mr_arena_reset(&head->arena);
        head->record = (mr_record){ 0 };
        head->result = head->reader->next(head->reader, &head->arena, &head->record, &head->why);
        if (head->result == MR_READ_FAILED) {
            *err = head->why;
            return false;
        }
        if (head->result == MR_READ_EMPTY)
            call_again_by(self, head->reader->due_ns);
    }
    return true;
}

/* Records with one timestamp come in the order of their partitions' event times. */
static bool comes_before(const partition_head *a, const partition_head *b)
{
    if (a->record.sent_us != b->record.sent_us)
        return a->record.sent_us < b->record.sent_us;
    return a->reader->partitions[a->record.partition]->time_us < b->reader->partitions[b->record.partition]->time_us;
}

/* False while some partition's next record is unknown. *earliest is NULL once all have ended. */
static bool find_earliest(const mr_merge *merge, partition_head **earliest, const merged_source **owner)
{
    *earliest = NULL;
    for (const merged_source *source = merge->sources; source; source = source->next) {
        for (partition_head *head = source->heads; head != source->heads + source->head_count; head++) {
            if (head->result == MR_READ_EMPTY)
                return false;
            if (head->result != MR_READ_END && (!*earliest || comes_before(head, *earliest))) {
                *earliest = head;
                *owner = source;
            }
        }
    }
    return true;
}

static bool has_settled(mr_merge *merge, const mr_worker *worker)
{
    merge->quiet_passes = worker->progress == merge->progress && !worker->waiting ? merge->quiet_passes + 1 : 0;
    merge->progress = worker->progress;
    return merge->quiet_passes >= QUIET_PASSES;
}

static void begin(mr_merge *merge, mr_job *job, int64_t time_us)
{
    merge->has_begun = true;
    merge->last_record_us = time_us;
    merge->clock->manual_us = time_us;
    for (uint32_t id = 0; id < job->topology.graph->node_count; id++)
        job->input_times[id].last_record_us = time_us;
}

/* The clock crosses a silence in steps, so that what a timer emits has about the timer's own time. The steps grow with
 * the silence, so that a long one costs little. */
static void move_clock(mr_merge *merge, mr_job *job, int64_t next_us, bool is_record)
{
    int64_t now_us = merge->clock->manual_us;
    int64_t seconds = 1 + (now_us - merge->last_record_us) / STEPS_IN_A_SILENCE / MR_US_PER_SECOND;
    merge->quiet_passes = 0;
    if (!merge->has_begun)
        begin(merge, job, next_us);
    else if (now_us < next_us)
        merge->clock->manual_us = MR_MIN(next_us, now_us + seconds * MR_US_PER_SECOND);
    else if (is_record)
        merge->is_delivering = true;
    else
        merge->has_ended = true;
}

static mr_read next(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err)
{
    merged_source *self = MR_CONTAINER(reader, merged_source, reader);
    mr_merge *merge = self->merge;
    const mr_worker *worker = &self->job->workers[0];
    const merged_source *owner = NULL;
    partition_head *head;
    reader->due_ns = 0;
    if (merge->has_ended)
        return MR_READ_END;
    if (!read_heads(self, err))
        return MR_READ_FAILED;
    if (*merge->tables_open || !find_earliest(merge, &head, &owner)) {
        call_again_by(self, mr_monotonic_ns() + WAIT_NS);
        return MR_READ_EMPTY;
    }
    int64_t next_us = head ? MR_MIN(head->record.sent_us, merge->end_us) : merge->end_us;
    merge->is_delivering &= head && next_us <= merge->clock->manual_us;
    if (head && merge->is_delivering && owner == self) {
        mr_read result = head->result;
        head->result = MR_READ_EMPTY;
        merge->last_record_us = merge->clock->manual_us;
        *record = head->record;
        record->partition += head->first_partition;
        if (result == MR_READ_BAD)
            *err = head->why;
        return result;
    }
    if (!merge->is_delivering && self == merge->sources && has_settled(merge, worker))
        move_clock(merge, self->job, next_us, head != NULL);
    call_again_by(self, worker->waiting ? mr_monotonic_ns() + WAIT_NS : 1);
    return MR_READ_EMPTY;
}

static void close_reader(mr_reader *reader)
{
    merged_source *self = MR_CONTAINER(reader, merged_source, reader);
    for (uint32_t i = 0; i < self->head_count; i++) {
        self->heads[i].reader->close(self->heads[i].reader);
        mr_arena_free(&self->heads[i].arena);
    }
}

static bool open_reader(mr_source *base, uint32_t worker, mr_reader **out, mr_error *err)
{
    merged_source *self = (merged_source *)base;
    self->merge->clock->manual_us = 0; /* The joined tables have been loaded, and no operator has seen the clock. */
    for (uint32_t i = 0; i < READERS_MAX; i++) {
        mr_reader *reader = NULL;
        if (!self->inner->open_reader(self->inner, i, &reader, err)) {
            close_reader(&self->reader);
            return false;
        }
        if (!reader->partition_count)
            continue;
        MR_ARENA_PUSH(&self->arena, self->heads, self->head_count,
                      (partition_head){ reader, self->reader.partition_count, .result = MR_READ_EMPTY });
        for (uint32_t own = 0; own < reader->partition_count; own++)
            MR_ARENA_PUSH(&self->arena, self->reader.partitions, self->reader.partition_count, reader->partitions[own]);
    }
    *out = &self->reader;
    return true;
}

static void close_source(mr_source *base)
{
    merged_source *self = (merged_source *)base;
    self->inner->close(self->inner);
    mr_arena_free(&self->arena);
    free(self);
}

mr_source *mr_merge_open_source(mr_merge *merge, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    merged_source *self = MR_NEW(merged_source);
    *self = (merged_source){ { .open_reader = open_reader, .close = close_source },
                             { .next = next, .close = close_reader },
                             merge,
                             env->job.context,
                             .next = merge->sources };
    for (uint32_t i = 0; i < READERS_MAX; i++)
        self->loops[i] = env->loops[0];
    mr_connector_env wide = *env;
    wide.worker_count = READERS_MAX;
    wide.loops = self->loops;
    wide.cpus = NULL;
    if (!(self->inner = mr_connector_endpoints.open_source(&mr_connector_endpoints, input, &wide, err))) {
        free(self);
        return NULL;
    }
    merge->sources = self;
    return &self->base;
}
