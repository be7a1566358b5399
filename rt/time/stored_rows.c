#include "rt/time/stored_rows.h"

#include <pthread.h>
#include <stdio.h>

#include "rt/exchange/column_map.h"
#include "rt/exchange/shuffle_items.h"
#include "rt/ops/spaces.h"

enum {
    CHUNK_BYTES = 4 << 10,
    CHUNKS_MERGED_MIN = 4 * MR_KEY_GROUPS, /* Storing fewer chunks again might not reduce how many overlap. */
    KEY_BYTES_MAX = 24,
};

#define NOWHERE ((mr_sort_position){ MR_TIME_END })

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

static mr_section section_of(const mr_stored_rows *self, mr_stored_group *group, mr_ctx *ctx)
{
    mr_arena_reset(&ctx->arena);
    ctx->state.key = mr_key_of_held_rows((size_t)(group - self->groups));
    return (mr_section){ self->op->state, ctx, MR_SPACE_HELD };
}

static mr_bytes subkey_of(mr_sort_position at, mr_ctx *ctx)
{
    mr_buf subkey = { .arena = &ctx->arena };
    mr_key_append_int(&subkey, at.order_us);
    mr_key_append_int(&subkey, at.hash);
    mr_key_append_int(&subkey, at.arrival);
    return mr_buf_bytes(&subkey);
}

static void find_first_group(mr_stored_rows *self)
{
    for (const mr_stored_group *group = self->groups; group < self->groups + MR_KEY_GROUPS; group++)
        if (mr_sorts_before(&group->first, &self->first_group->first))
            self->first_group = group;
}

static mr_sort_position first_chunk_after(const mr_section *chunks, mr_bytes subkey)
{
    mr_state_entry entry;
    mr_sort_position first = NOWHERE;
    if (mr_section_seek(chunks, MR_SEEK_AFTER, subkey, &entry)) {
        first.order_us = mr_key_read_int(&entry.subkey);
        first.hash = mr_key_read_int(&entry.subkey);
        first.arrival = mr_key_read_int(&entry.subkey);
    }
    return first;
}

static void store_chunk(mr_stored_rows *self, mr_stored_group *group, mr_ctx *ctx)
{
    mr_section chunks = section_of(self, group, ctx);
    mr_section_put(&chunks, subkey_of(group->chunk_first, ctx), mr_buf_bytes(&group->chunk));
    if (mr_sorts_before(&group->chunk_first, &group->first))
        group->first = group->chunk_first;
    mr_buf_free(&group->chunk);
    group->partition = NULL;
    mr_pause(ctx);
}

static void add_to_chunk(mr_stored_rows *self, mr_stored_group *group, const mr_held_row *held)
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
    mr_bytes key = mr_held_row_key(held), row = { key.data + key.size, held->size - sizeof *envelope - key.size };
    mr_item_append_order(&group->chunk, origin);
    mr_item_append(&group->chunk,
                   &(mr_shuffle_item){ MR_ITEM_ROW, .offset = origin->offset, held->at.arrival, origin->arrival_us,
                                       origin->sent_us, origin->front_us, key, row });
}

void mr_stored_rows_take_heap(mr_stored_rows *self, mr_ctx *ctx)
{
    if (!self->heap->count)
        return;
    while (self->heap->count) {
        mr_held_row *row = mr_row_heap_take_first(self->heap);
        mr_stored_group *group = &self->groups[mr_key_group(row->envelope.hash)];
        add_to_chunk(self, group, row);
        mr_row_heap_release(self->heap, row);
        if (group->chunk.size >= CHUNK_BYTES)
            store_chunk(self, group, ctx);
    }
    for (mr_stored_group *group = self->groups; group < self->groups + MR_KEY_GROUPS; group++)
        if (group->chunk.size)
            store_chunk(self, group, ctx);
    self->loaded_chunks = 0;
    find_first_group(self);
}

/* NULL if the rows were stored with the columns that the query has. */
static const mr_column_map *map_columns(const mr_stored_rows *self, mr_bytes stored, mr_ctx *ctx)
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

static void push_chunk(mr_stored_rows *self, mr_bytes chunk, mr_ctx *ctx)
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
        mr_row_heap_push(self->heap, (const mr_envelope *)message->data, message->size, envelope.origin.order_us,
                         item.ordinal);
    }
}

void mr_stored_rows_load_due(mr_stored_rows *self, int64_t progress_us, mr_ctx *ctx)
{
    while (self->first_group->first.order_us < progress_us &&
           (!self->heap->count || mr_sorts_before(&self->first_group->first, &self->heap->entries->at))) {
        if (self->heap->rows.held_bytes > MR_ROW_HEAP_BYTES_MAX && self->loaded_chunks >= CHUNKS_MERGED_MIN)
            mr_stored_rows_take_heap(self, ctx);
        mr_stored_group *group = &self->groups[self->first_group - self->groups];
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

void mr_stored_rows_restore(mr_stored_rows *self, mr_ctx *ctx)
{
    const mr_worker *worker = mr_chain_fiber_of(ctx)->stage->worker;
    const mr_job *job = worker->job;
    for (uint32_t i = 0; job->manifest && job->manifest->metadata_count && i < MR_KEY_GROUPS; i++) {
        if (mr_key_group_owner(i, job->config.worker_count) != worker->index)
            continue;
        mr_section chunks = section_of(self, &self->groups[i], ctx);
        self->groups[i].first = first_chunk_after(&chunks, MR_NO_SUBKEY);
    }
    find_first_group(self);
}

void mr_stored_rows_init(mr_stored_rows *self, mr_op *op, mr_row_heap *heap, mr_arena *arena)
{
    self->op = op;
    self->heap = heap;
    self->columns = mr_columns_describe(op->node, 0, arena);
    for (size_t i = 0; i < MR_KEY_GROUPS; i++)
        self->groups[i].first = NOWHERE;
    self->first_group = self->groups;
}

void mr_stored_rows_free(mr_stored_rows *self)
{
    for (size_t i = 0; i < MR_KEY_GROUPS; i++)
        mr_buf_free(&self->groups[i].chunk);
    mr_origins_free(&self->origins);
    mr_buf_free(&self->message);
}
