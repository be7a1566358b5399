#include "rt/time/reorder.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/prefetch.h"
#include "base/slabs.h"
#include "rt/exchange/column_map.h"
#include "rt/exchange/known_origins.h"
#include "rt/exchange/shuffle_items.h"
#include "rt/ops/spaces.h"
#include "rt/time/record_times.h"

enum {
    HEAP_BYTES_MAX = 16 << 20,
    CHUNK_BYTES = 4 << 10,
    CHUNKS_MERGED_MIN = 4 * MR_KEY_GROUPS, /* Storing fewer chunks again might not reduce how many overlap. */
    KEY_BYTES_MAX = 24,
    OPEN_RUNS = 64,
    PREFETCH_BYTES = 2 << 10,
};

/* Rows of one time go by key for OVER, which must see a key's peers together. */
typedef struct {
    int64_t order_us, hash, arrival;
} place;

#define NOWHERE ((place){ MR_TIME_END })

/* A partition's rows come in order, so each mostly extends a run, and only the runs' first rows are in the heap. */
typedef struct held_row held_row;
struct held_row {
    place at;
    held_row *next; /* In its run. */
    uint32_t size;
    uint8_t open_run; /* Where it is or was among the runs' ends. */
    bool is_prefetched;
    mr_envelope envelope; /* And what follows it. */
};

typedef struct {
    place at;
    held_row *row;
} heap_entry;

/* A key group's chunks. The subkey is the first row's place. The value is a text of the columns, and then the items of
 * rt/exchange/shuffle_items.h, whose ordinals are the arrivals. */
typedef struct {
    place first;
    /* The chunk that is being written: */
    mr_buf chunk;
    place chunk_first;
    const mr_partition *partition;
} stored_group;

/* The operator's time stays at `time_us` until the rows up to `until_us` have gone. */
typedef struct {
    int64_t time_us, until_us;
} time_hold;

#define NO_HOLD ((time_hold){ MR_TIME_END, MR_TIME_NONE })

struct mr_reorder {
    const mr_stage *stage;
    mr_op *op;
    mr_arena arena;
    const char *columns;
    int64_t trail_us, step_us;
    bool is_over, holds_whole_backlog, freezes_time, has_lag;
    bool has_one_partition, takes_times;
    mr_record_times times;
    const mr_stage_shared *files; /* The only source of its rows, if that reads its partitions in turn. */

    heap_entry *heap;
    held_row *run_ends[OPEN_RUNS]; /* By a hash of the partition, or NULL. */
    mr_slabs rows;
    size_t count, capacity, loaded_chunks;
    held_row *due; /* Peeked, and not popped. */
    bool follows_peer;
    int64_t arrivals;
    time_hold holds[2]; /* For stragglers. New ones extend the second hold, so that the first can end. */

    stored_group groups[MR_KEY_GROUPS];
    const stored_group *first_group;
    mr_origins origins;
    mr_buf message;
};

static inline bool precedes(const place *a, const place *b)
{
    if (a->order_us != b->order_us)
        return a->order_us < b->order_us;
    return a->hash != b->hash ? a->hash < b->hash : a->arrival < b->arrival;
}

static void push(mr_reorder *self, const mr_envelope *envelope, size_t size, int64_t order_us, int64_t arrival)
{
    held_row *row = mr_slabs_alloc(&self->rows, offsetof(held_row, envelope) + size);
    row->at = (place){ order_us, self->is_over ? (int64_t)envelope->hash : 0, arrival };
    row->next = NULL;
    row->size = (uint32_t)size;
    row->open_run = (uint8_t)(((uintptr_t)envelope->origin.partition * UINT64_C(0x9e3779b97f4a7c15) >> 32) % OPEN_RUNS);
    row->is_prefetched = false;
    memcpy(&row->envelope, envelope, size);
    if (envelope->origin.order_us != order_us)
        row->envelope.origin.order_us = order_us;
    held_row *end = self->run_ends[row->open_run];
    self->run_ends[row->open_run] = row;
    if (end && precedes(&end->at, &row->at)) {
        end->next = row;
        return;
    }
    if (self->count == self->capacity) {
        self->capacity = MR_MAX(2 * self->capacity, 256);
        self->heap = mr_realloc(self->heap, self->capacity * sizeof *self->heap);
    }
    size_t index = self->count++;
    for (; index && precedes(&row->at, &self->heap[(index - 1) / 2].at); index = (index - 1) / 2)
        self->heap[index] = self->heap[(index - 1) / 2];
    self->heap[index] = (heap_entry){ row->at, row };
}

static held_row *take_first(mr_reorder *self)
{
    held_row *first = self->heap->row, *last = first->next ? first->next : self->heap[--self->count].row;
    if (self->run_ends[first->open_run] == first)
        self->run_ends[first->open_run] = NULL;
    size_t index = 0;
    for (size_t child; (child = 2 * index + 1) < self->count; index = child) {
        child += child + 1 < self->count && precedes(&self->heap[child + 1].at, &self->heap[child].at);
        if (!precedes(&self->heap[child].at, &last->at))
            break;
        self->heap[index] = self->heap[child];
    }
    self->heap[index].at = last->at;
    self->heap[index].row = last;
    return first;
}

static mr_bytes key_of(const mr_envelope *envelope)
{
    return (mr_bytes){ (const char *)(envelope + 1), envelope->key_size };
}

/* A key group's chunks are stored under the first of these keys that falls in it. */
static char group_keys[MR_KEY_GROUPS][KEY_BYTES_MAX];

static void find_group_keys(void)
{
    for (uint32_t attempt = 0, found = 0; found < MR_KEY_GROUPS; attempt++) {
        char key[KEY_BYTES_MAX] = "";
        snprintf(key, sizeof key, "held rows %u", attempt);
        char *slot = group_keys[mr_key_group(mr_key_of(mr_bytes_of(key)).hash)];
        if (!*slot) {
            memcpy(slot, key, sizeof key);
            found++;
        }
    }
}

mr_key mr_key_of_held_rows(size_t group)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_group_keys);
    return mr_key_of(mr_bytes_of(group_keys[group]));
}

static mr_section section_of(const mr_reorder *self, stored_group *group, mr_ctx *ctx)
{
    mr_arena_reset(&ctx->arena);
    ctx->state.key = mr_key_of_held_rows((size_t)(group - self->groups));
    return (mr_section){ self->op->state, ctx, MR_SPACE_HELD };
}

static mr_bytes subkey_of(place at, mr_ctx *ctx)
{
    mr_buf subkey = { .arena = &ctx->arena };
    mr_key_append_int(&subkey, at.order_us);
    mr_key_append_int(&subkey, at.hash);
    mr_key_append_int(&subkey, at.arrival);
    return mr_buf_bytes(&subkey);
}

static void find_first_group(mr_reorder *self)
{
    for (const stored_group *group = self->groups; group < self->groups + MR_KEY_GROUPS; group++)
        if (precedes(&group->first, &self->first_group->first))
            self->first_group = group;
}

static place first_chunk_after(const mr_section *chunks, mr_bytes subkey)
{
    mr_state_entry entry;
    place first = NOWHERE;
    if (mr_section_seek(chunks, MR_SEEK_AFTER, subkey, &entry)) {
        first.order_us = mr_key_read_int(&entry.subkey);
        first.hash = mr_key_read_int(&entry.subkey);
        first.arrival = mr_key_read_int(&entry.subkey);
    }
    return first;
}

static void store_chunk(mr_reorder *self, stored_group *group, mr_ctx *ctx)
{
    mr_section chunks = section_of(self, group, ctx);
    mr_section_put(&chunks, subkey_of(group->chunk_first, ctx), mr_buf_bytes(&group->chunk));
    if (precedes(&group->chunk_first, &group->first))
        group->first = group->chunk_first;
    mr_buf_free(&group->chunk);
    group->partition = NULL;
    mr_pause(ctx);
}

static void add_to_chunk(mr_reorder *self, stored_group *group, const held_row *held)
{
    const mr_envelope *envelope = &held->envelope;
    const mr_origin *origin = &envelope->origin;
    if (!group->chunk.size) {
        group->chunk_first = held->at;
        mr_pack_value(&group->chunk, &mr_type_binary, &MR_TEXT(mr_bytes_of(self->columns)));
    }
    if (group->partition != origin->partition) {
        group->partition = origin->partition;
        self->message.size = 0;
        if (origin->partition)
            mr_buf_printf(&self->message, "%s\t%s", origin->partition->table->name, origin->partition->label);
        mr_item_append(&group->chunk, &(mr_shuffle_item){ MR_ITEM_ORIGIN, .origin = mr_buf_bytes(&self->message) });
    }
    mr_bytes key = key_of(envelope), row = { key.data + key.size, held->size - sizeof *envelope - key.size };
    mr_item_append_order(&group->chunk, origin);
    mr_item_append(&group->chunk,
                   &(mr_shuffle_item){ MR_ITEM_ROW, .offset = origin->offset, held->at.arrival, origin->arrival_us,
                                       origin->sent_us, origin->front_us, key, row });
}

static void store_rows(mr_reorder *self, mr_ctx *ctx)
{
    if (!self->count)
        return;
    while (self->count) {
        held_row *row = take_first(self);
        stored_group *group = &self->groups[mr_key_group(row->envelope.hash)];
        add_to_chunk(self, group, row);
        mr_slabs_release(&self->rows, row);
        if (group->chunk.size >= CHUNK_BYTES)
            store_chunk(self, group, ctx);
    }
    for (stored_group *group = self->groups; group < self->groups + MR_KEY_GROUPS; group++)
        if (group->chunk.size)
            store_chunk(self, group, ctx);
    self->loaded_chunks = 0;
    find_first_group(self);
}

void mr_reorder_store(mr_reorder *self, mr_ctx *ctx)
{
    store_rows(self, ctx);
    if (self->takes_times)
        mr_record_times_store(&self->times, self->op, self->arrivals++, ctx);
}

/* NULL if the rows were stored with the columns that the query has. */
static const mr_column_map *map_columns(const mr_reorder *self, mr_bytes stored, mr_ctx *ctx)
{
    if (mr_bytes_equal(stored, mr_bytes_of(self->columns)))
        return NULL;
    const mr_node *node = self->op->node;
    mr_column_map *map = MR_ARENA_NEW(&ctx->arena, mr_column_map);
    const char *missing = mr_columns_missing(mr_arena_string(&ctx->arena, stored), self->columns, &ctx->arena);
    if (!missing && mr_column_map_init(map, stored, self->columns, node->inputs[0]->schema, &ctx->arena))
        return map;
    mr_error_set(&ctx->error, MR_FAULT_USAGE, node->where,
                 "the checkpoint holds rows of a backlog that query \"%s\" cannot read", node->query->name);
    if (missing)
        mr_error_cause(&ctx->error, "They were read without column \"%s\".", missing);
    mr_error_hint(&ctx->error, "Run the earlier query until it has caught up, and then change it.");
    mr_abort(ctx);
}

static void push_chunk(mr_reorder *self, mr_bytes chunk, mr_ctx *ctx)
{
    const mr_column_map *map = map_columns(self, mr_unpack_value(&chunk, &mr_type_binary, &ctx->arena).bytes, ctx);
    const mr_partition *partition = NULL;
    mr_shuffle_item item, order = { 0 };
    while (mr_item_take(&chunk, &item)) {
        if (item.kind == MR_ITEM_ORIGIN)
            partition = item.origin.size ? &mr_origins_find(&self->origins, 0, item.origin)->partition : NULL;
        if (item.kind == MR_ITEM_ORDER)
            order = item;
        if (item.kind != MR_ITEM_ROW)
            continue;
        mr_envelope envelope = { MR_MESSAGE_ROW, .key_size = item.key.size, .hash = mr_key_of(item.key).hash,
                                 .origin = { partition, item.offset, item.arrival_us, item.sent_us, item.front_us } };
        mr_item_read_order(&order, &envelope.origin);
        mr_buf *message = &self->message;
        message->size = 0;
        mr_buf_append(message, &envelope, sizeof envelope);
        mr_buf_append(message, item.key.data, item.key.size);
        if (map)
            mr_column_map_repack(map, item.row, message, &ctx->arena);
        else
            mr_buf_append(message, item.row.data, item.row.size);
        push(self, (const mr_envelope *)message->data, message->size, envelope.origin.order_us, item.ordinal);
    }
}

/* Afterwards the first row is in the heap, if it is due. */
static void load_due_chunks(mr_reorder *self, int64_t progress_us, mr_ctx *ctx)
{
    while (self->first_group->first.order_us < progress_us &&
           (!self->count || precedes(&self->first_group->first, &self->heap->at))) {
        if (self->rows.held_bytes > HEAP_BYTES_MAX && self->loaded_chunks >= CHUNKS_MERGED_MIN)
            store_rows(self, ctx);
        stored_group *group = &self->groups[self->first_group - self->groups];
        mr_section chunks = section_of(self, group, ctx);
        mr_bytes subkey = subkey_of(group->first, ctx), chunk;
        bool found = mr_section_get(&chunks, subkey, &chunk);
        MR_ASSERT(found);
        mr_section_delete(&chunks, subkey);
        push_chunk(self, chunk, ctx);
        self->loaded_chunks++;
        group->first = first_chunk_after(&chunks, subkey);
        find_first_group(self);
    }
}

static int64_t first_order_us(const mr_reorder *self)
{
    if (self->due)
        return self->due->at.order_us;
    return MR_MIN(self->count ? self->heap->at.order_us : MR_TIME_END, self->first_group->first.order_us);
}

bool mr_reorder_has_due(const mr_reorder *self, int64_t progress_us)
{
    int64_t order_us = first_order_us(self);
    return self->holds_whole_backlog ? order_us != MR_TIME_END && progress_us == MR_TIME_END : order_us < progress_us;
}

/* With one partition, or files that follow one another in time, a row's `front_us` is exactly the watermark as of the
 * record before it. No row is released before every file has begun, so by then it is known whether they overlap. */
static bool follows_fronts(const mr_reorder *self)
{
    return (self->has_one_partition || (self->files && !atomic_load(&self->files->has_overlap))) && !self->has_lag &&
           !self->takes_times;
}

static void flag_peers(mr_reorder *self, int64_t progress_us, mr_ctx *ctx)
{
    load_due_chunks(self, progress_us, ctx);
    mr_envelope *due = &self->due->envelope;
    due->origin.follows_peer = self->follows_peer;
    self->follows_peer = due->origin.precedes_peer = self->count && self->heap->at.order_us == self->due->at.order_us &&
                                                     mr_bytes_equal(key_of(&self->heap->row->envelope), key_of(due));
}

static void prefetch_run(const mr_reorder *self, held_row *row)
{
    uint64_t hashes[MR_PREFETCH_KEYS];
    size_t count = 0;
    for (; row && count < MR_COUNT(hashes); row = row->next) {
        mr_prefetch((const void *)((uintptr_t)row + PREFETCH_BYTES));
        row->is_prefetched = true;
        hashes[count++] = row->envelope.hash;
    }
    mr_state_prefetch(self->op->state, hashes, count);
}

const mr_envelope *mr_reorder_peek(mr_reorder *self, int64_t progress_us, mr_ctx *ctx, size_t *size)
{
    if (!mr_reorder_has_due(self, progress_us)) {
        if (self->rows.held_bytes > HEAP_BYTES_MAX)
            store_rows(self, ctx);
        return NULL;
    }
    if (!self->due) {
        load_due_chunks(self, progress_us, ctx);
        self->due = take_first(self);
        if (!self->due->is_prefetched && self->due->next)
            prefetch_run(self, self->due);
        if (!follows_fronts(self)) /* The front depends on which partitions the sender happened to read first. */
            self->due->envelope.origin.front_us = 0;
        if (self->is_over)
            flag_peers(self, progress_us, ctx);
    }
    *size = self->due->size;
    return &self->due->envelope;
}

void mr_reorder_add_times(mr_reorder *self, mr_bytes times, mr_ctx *ctx)
{
    if (!mr_record_times_add(&self->times, times, &ctx->error))
        mr_abort(ctx);
}

void mr_reorder_pop(mr_reorder *self)
{
    if (self->takes_times &&
        self->due->envelope.origin.partition) /* Its sender may have caught up, and sent no time. */
        self->times.passed_us = MR_MAX(self->times.passed_us, mr_whole_ms(self->due->at.order_us));
    mr_slabs_release(&self->rows, self->due);
    self->due = NULL;
    for (size_t i = 0; i < MR_COUNT(self->holds) && first_order_us(self) > self->holds[0].until_us; i++) {
        self->holds[0] = self->holds[1];
        self->holds[1] = NO_HOLD;
    }
}

static void hold_time(mr_reorder *self, int64_t time_us, int64_t until_us)
{
    time_hold *hold = &self->holds[self->holds[0].until_us != MR_TIME_NONE];
    *hold = (time_hold){ MR_MIN(hold->time_us, time_us), MR_MAX(hold->until_us, until_us) };
}

/* Notes whether the stage's rows come from one partition. False if they are sure to arrive in order. */
static bool has_several_senders(mr_reorder *self)
{
    const mr_job *job = self->stage->worker->job;
    const mr_stage_plan *plan = self->stage->plan;
    uint32_t partition_count = 0;
    bool is_exchanged = false;
    for (uint32_t i = 0; i < plan->index; i++) {
        if (!plan->upstream[i])
            continue;
        partition_count += atomic_load(&job->stages[i].partition_count);
        is_exchanged |= job->topology.stages[i].kind == MR_STAGE_KEYED;
    }
    self->has_one_partition = partition_count == 1 && !job->config.is_partial;
    return !self->has_one_partition || (is_exchanged && job->config.worker_count > 1);
}

static int64_t time_before(const mr_reorder *self, int64_t order_us)
{
    if (order_us == MR_TIME_END || order_us == MR_TIME_NONE)
        return order_us;
    return mr_add_saturating(order_us - mr_floor_mod(order_us, MR_US_PER_MS), -self->trail_us);
}

bool mr_reorder_hold(mr_reorder *self, const mr_envelope *row, size_t size, mr_reorder_times now)
{
    if (now.progress_us == MR_TIME_END)
        return false;
    int64_t order_us = row->origin.order_us;
    bool is_empty = first_order_us(self) == MR_TIME_END;
    if (self->holds_whole_backlog) {
        order_us = 1;
    } else {
        if (!order_us || (is_empty && !has_several_senders(self) && !self->is_over && !self->takes_times))
            return false;
        if (self->step_us)
            order_us += self->step_us - mr_floor_mod(order_us, self->step_us + 1);
        if (order_us < now.progress_us || time_before(self, order_us) < now.time_us)
            return false;
    }
    order_us = mr_order_of(order_us);
    push(self, row, size, order_us, self->arrivals++);
    const mr_origin *origin = &row->origin;
    bool is_judged_by_front = self->has_one_partition && follows_fronts(self) && origin->front_us;
    if (self->freezes_time ? is_empty : origin->is_straggler && !is_judged_by_front)
        hold_time(self, now.watermark_us, self->freezes_time ? MR_TIME_END - 1 : order_us);
    return true;
}

static void pass_watermark(mr_reorder *self, int64_t watermark_us)
{
    if (watermark_us != MR_TIME_NONE)
        self->times.passed_us = MR_MAX(self->times.passed_us, mr_add_saturating(watermark_us, self->trail_us));
}

/* The stream's time before the next row. One that did not raise its partition's time comes after the record that set
 * it. */
static int64_t last_record_us(mr_reorder *self, int64_t order_us, int64_t watermark_us, int64_t stop_us)
{
    mr_record_times *times = &self->times;
    stop_us = mr_whole_ms(mr_add_saturating(mr_add_saturating(stop_us, self->trail_us), MR_US_PER_MS - 1));
    int64_t time_us = mr_record_times_before(times, mr_whole_ms(order_us), stop_us);
    times->is_live = time_us == MR_TIME_END;
    if (times->has_stopped)
        return time_us;
    if (times->is_live) /* Live records send no times. */
        pass_watermark(self, watermark_us);
    return self->due && self->due->envelope.origin.event_us ? order_us : time_us;
}

bool mr_reorder_has_stopped(const mr_reorder *self)
{
    return self->times.has_stopped;
}

int64_t mr_reorder_time_limit_us(mr_reorder *self, mr_reorder_times now, int64_t stop_us)
{
    int64_t limit_us = MR_MIN(now.watermark_us, MR_MIN(self->holds[0].time_us, self->holds[1].time_us));
    int64_t order_us = first_order_us(self), next_us = MR_MIN(order_us, now.progress_us);
    if (self->takes_times) /* Nothing would end a stop that the operator's time cannot reach. */
        next_us = last_record_us(self, next_us, now.watermark_us,
                                 limit_us >= stop_us && limit_us > now.time_us ? stop_us : MR_TIME_END);
    if (self->holds_whole_backlog)
        return limit_us;
    if (!follows_fronts(self))
        return MR_MIN(limit_us, time_before(self, next_us));
    if (!self->due) /* The first row's front is not known until it is peeked. */
        return order_us == MR_TIME_END ? limit_us : MR_TIME_NONE;
    int64_t front_us = self->due->envelope.origin.front_us;
    return MR_MIN(MR_MIN(limit_us, time_before(self, order_us)), front_us ? front_us : MR_TIME_END);
}

int64_t mr_reorder_progress_us(const mr_reorder *self, int64_t progress_us)
{
    if (self->holds_whole_backlog && progress_us != MR_TIME_END)
        return MR_TIME_NONE;
    return MR_MIN(first_order_us(self), progress_us);
}

int64_t mr_reorder_restore(mr_reorder *self, int64_t watermark_us, mr_ctx *ctx)
{
    const mr_worker *worker = self->stage->worker;
    const mr_job *job = worker->job;
    for (uint32_t i = 0; job->manifest && job->manifest->metadata_count && i < MR_KEY_GROUPS; i++) {
        if (mr_key_group_owner(i, job->config.worker_count) != worker->index)
            continue;
        mr_section chunks = section_of(self, &self->groups[i], ctx);
        self->groups[i].first = first_chunk_after(&chunks, MR_NO_SUBKEY);
    }
    find_first_group(self);
    int64_t order_us = first_order_us(self);
    if (order_us != MR_TIME_END)
        self->files = NULL; /* The checkpoint does not say whether the stored rows' files overlapped. */
    if (self->freezes_time && order_us != MR_TIME_END)
        hold_time(self, watermark_us, MR_TIME_END - 1);
    if (self->takes_times && job->manifest && job->manifest->metadata_count) {
        mr_record_times_restore(&self->times, self->op, ctx);
        if (!self->times.is_stored)
            pass_watermark(self, watermark_us);
        order_us = self->times.passed_us;
    }
    return self->holds_whole_backlog ? watermark_us : MR_MIN(watermark_us, time_before(self, order_us));
}

static int64_t step_of(const mr_node *node)
{
    return node->kind == MR_NODE_OVER && node->reorders && node->over.by_seconds ? MR_US_PER_SECOND - 1 : 0;
}

static int64_t lag_before(const mr_node *node)
{
    int64_t lag_us = 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        lag_us = MR_MAX(lag_us, mr_add_saturating(lag_before(node->inputs[i]), node->inputs[i]->lag_us));
    return mr_add_saturating(lag_us, step_of(node));
}

int64_t mr_reorder_trail_us(const mr_graph *graph, const mr_node *node)
{
    int64_t delay_us = 0;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->kind == MR_NODE_WATERMARK && graph->nodes[id]->query == node->query)
            delay_us = MR_MAX(delay_us, graph->nodes[id]->watermark.delay_us);
    return mr_add_saturating(delay_us, lag_before(node));
}

static const mr_stage_shared *only_source_if_in_turn(const mr_stage *stage)
{
    const mr_job *job = stage->worker->job;
    const mr_stage_shared *found = NULL;
    for (uint32_t i = 0; i < stage->plan->index; i++) {
        if (!stage->plan->upstream[i] || !job->stages[i].source)
            continue;
        if (found || !job->stages[i].source->reads_in_turn)
            return NULL;
        found = &job->stages[i];
    }
    return found;
}

mr_reorder *mr_reorder_create(const mr_stage *stage, mr_op *op)
{
    const mr_job *job = stage->worker->job;
    const mr_node *node = op->node;
    mr_reorder *self = MR_NEW(mr_reorder);
    self->stage = stage;
    self->op = op;
    self->files = only_source_if_in_turn(stage);
    self->columns = mr_columns_describe(node, 0, &self->arena);
    self->trail_us = mr_reorder_trail_us(job->topology.graph, node);
    self->step_us = step_of(node);
    self->has_lag = lag_before(node) != 0;
    self->takes_times = mr_takes_record_times(node);
    if (self->takes_times)
        mr_record_times_init(&self->times, job);
    self->is_over = node->kind == MR_NODE_OVER;
    self->holds_whole_backlog = self->is_over && !node->over.watermarked;
    self->freezes_time = self->holds_whole_backlog || job->config.settings->wait_for_backlog;
    /* Rows come slower than nanoseconds, so these numbers are past any that an earlier run has stored. */
    self->arrivals = mr_clock_now_us(&(mr_clock){ 0 }) * 1000;
    self->holds[0] = self->holds[1] = NO_HOLD;
    for (size_t i = 0; i < MR_KEY_GROUPS; i++)
        self->groups[i].first = NOWHERE;
    self->first_group = self->groups;
    return self;
}

void mr_reorder_destroy(mr_reorder *self)
{
    for (size_t i = 0; i < self->count; i++) {
        for (held_row *row = self->heap[i].row, *next; row; row = next) {
            next = row->next;
            mr_slabs_release(&self->rows, row);
        }
    }
    for (size_t i = 0; i < MR_KEY_GROUPS; i++)
        mr_buf_free(&self->groups[i].chunk);
    if (self->due)
        mr_slabs_release(&self->rows, self->due);
    mr_slabs_free(&self->rows);
    free(self->heap);
    mr_record_times_free(&self->times);
    mr_origins_free(&self->origins);
    mr_buf_free(&self->message);
    mr_arena_free(&self->arena);
    free(self);
}
