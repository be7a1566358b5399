/* GROUP BY with one entry for each group: no window, tumbling windows, and sliding windows that are emitted before they
 * close. An entry's subkey is the group's id: the arrival's prefix, then the inner key if there is one. So a plain
 * keyed aggregate reads and writes one entry with an empty subkey. */
#include "rt/ops/aggregate/grouping.h"
#include "rt/row_ids.h"
#include "rt/ttl.h"

/* A group with the row added, which is stored only once no other group of the row can fail. */
typedef struct {
    mr_group group;
    mr_value *out;
    int64_t closes_us;
    mr_bytes stored; /* Unless it is new. */
    bool is_new;
} change;

/* Groups are stored in order only where they are scanned: for a whole table, or inner windows that close together. */
static mr_section groups_of(const mr_grouping *self, mr_ctx *ctx)
{
    bool scanned = self->whole || (self->inner && self->outer_closes && !self->inner_closes);
    return (mr_section){ self->op.state, ctx, scanned ? MR_SPACE_GROUPS : MR_SPACE_HEADS };
}

static const mr_type *inner_type(const mr_grouping *self)
{
    return self->op.node->schema->fields[self->inner - self->op.node->aggregate.keys].type;
}

static mr_bytes window_id(const mr_grouping *self, mr_ctx *ctx, mr_bytes prefix, const mr_value *window)
{
    mr_buf id = { .arena = &ctx->arena };
    mr_buf_append(&id, prefix.data, prefix.size);
    mr_key_append(&id, inner_type(self), window);
    return mr_buf_bytes(&id);
}

/* No row can join a group once any of its keys has closed. Returns that key, or NULL. */
static const mr_group_key *first_to_close(const mr_grouping *self, const mr_value *out, int64_t *closes_us)
{
    const mr_node *node = self->op.node;
    const mr_group_key *first = NULL;
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        int64_t time_us = key->closes ? mr_closing_time(node->schema->fields[i].type, &out[i]) : MR_TIME_END;
        if (time_us < *closes_us) {
            *closes_us = time_us;
            first = key;
        }
    }
    return first;
}

static bool is_late(const mr_grouping *self, int64_t closes_us, const mr_ctx *ctx)
{
    return mr_time_has_passed(closes_us, ctx->watermark_us) && !self->op.node->on_clock;
}

static void report_late(mr_grouping *self, const mr_group_key *key, const mr_value *row, mr_ctx *ctx)
{
    mr_value time;
    if (!mr_expr_eval(key->expr, &ctx->eval, &time))
        time = MR_NULL;
    mr_late(&self->op, row, mr_closing_time(key->expr->type, &time), ctx);
}

static void forget_row(const change *made, const mr_value *partial)
{
    mr_group_release(&made->group, partial, MR_NO_SUBKEY);
}

/* Adds a row to a copy of its group. With no partial aggregate, the evaluator's current row is evaluated into the
 * group. */
static inline bool prepare(mr_grouping *self, mr_ctx *ctx, mr_bytes id, const mr_value *partial, change *made)
{
    mr_section groups = groups_of(self, ctx);
    made->stored = (mr_bytes){ 0 };
    made->is_new = !mr_section_get(&groups, id, &made->stored);
    mr_bytes packed = made->stored;
    made->group = mr_group_open(&self->aggregates, self->op.state, ctx, id, made->is_new ? NULL : &packed);
    if (partial)
        mr_aggregates_merge(&self->aggregates, ctx, made->group.slots, partial);
    else if (!mr_aggregates_add(&self->aggregates, ctx, made->group.slots))
        return false;
    if (self->aggregates.holder_count)
        mr_group_hold(&made->group, partial, MR_NO_SUBKEY);
    const mr_node *node = self->op.node;
    if (node->emit == MR_EMIT_UPDATES ? mr_group_results(&made->group, made->out + node->aggregate.key_count)
                                      : mr_group_check(&made->group))
        return true;
    forget_row(made, partial);
    return false;
}

static inline void commit(mr_grouping *self, mr_ctx *ctx, const change *made)
{
    const mr_node *node = self->op.node;
    mr_section groups = groups_of(self, ctx);
    mr_bytes id = made->group.elements.prefix;
    if (self->aggregates.holder_count)
        mr_group_purge(&made->group);
    mr_buf packed = { .arena = &ctx->arena };
    mr_group_pack(&made->group, &packed);
    /* A changing result skips an update that changes nothing, unless state.ttl needs the update to refresh its key. */
    if (node->changes == MR_UPSERTS && !made->is_new && !node->ttl_us && !self->aggregates.holder_count &&
        mr_bytes_equal(mr_buf_bytes(&packed), made->stored))
        return;
    mr_section_put(&groups, id, mr_buf_bytes(&packed));
    if (made->is_new && made->closes_us != MR_TIME_END)
        mr_state_set_timer(self->op.state, &ctx->state, made->closes_us);
    if (node->emit != MR_EMIT_UPDATES)
        return;
    if (node->steps == MR_STEPS_NONE)
        mr_emit(&self->op, made->out, ctx);
    else
        mr_updates_put(&self->updates, mr_subkey_join(ctx, ctx->state.key.bytes, id), node->schema, made->out,
                       self->op.needs_row_ids ? mr_row_id(&self->op, ctx) : 0);
}

static void add_to_windows(mr_grouping *self, const mr_arrival *arrival, int64_t outer_closes_us,
                           const mr_value *partial, mr_ctx *ctx)
{
    const mr_window *window = self->inner->window;
    bool timed = !arrival->time.null;
    int64_t time_us = timed ? arrival->time.integer : 0, start_us = mr_window_last_start(window, time_us);
    size_t count = timed ? (size_t)((start_us - mr_window_first_start(window, time_us)) / window->slide_us) + 1 : 1;
    change *changes = mr_arena_alloc(&ctx->arena, count * sizeof *changes);
    size_t open = 0;
    for (; open < count; open++, start_us -= window->slide_us) {
        change *made = &changes[open];
        made->closes_us = !self->inner_closes ? outer_closes_us : timed ? start_us + window->size_us : MR_TIME_END;
        if (is_late(self, made->closes_us, ctx))
            break;
        made->out = mr_arena_copy(&ctx->arena, arrival->out, self->op.node->schema->field_count * sizeof(mr_value));
        mr_value *column = mr_grouping_inner_column(self, made->out);
        *column = timed ? mr_window_value(ctx, start_us, start_us + window->size_us) : MR_NULL;
        if (!prepare(self, ctx, window_id(self, ctx, arrival->prefix, column), partial, made)) {
            while (open--)
                forget_row(&changes[open], partial);
            mr_grouping_reject(self, arrival->row, ctx);
            return;
        }
        mr_pause(ctx);
    }
    if (open < count)
        mr_late(&self->op, arrival->row, time_us, ctx);
    for (mr_laps laps = mr_laps_begin(ctx); open--; mr_laps_next(&laps, NULL, 0))
        commit(self, ctx, &changes[open]);
}

static void groups_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_grouping *self = (mr_grouping *)op;
    mr_arrival arrival;
    if (!mr_grouping_arrive(self, row, ctx, &arrival))
        return;
    change made = { .out = arrival.out, .closes_us = MR_TIME_END };
    if (self->outer_closes) {
        const mr_group_key *key = first_to_close(self, arrival.out, &made.closes_us);
        if (key && is_late(self, made.closes_us, ctx)) {
            report_late(self, key, row, ctx);
            return;
        }
    }
    bool needs_partial = self->inner || self->aggregates.holder_count;
    const mr_value *partial = needs_partial ? mr_aggregates_partial(&self->aggregates, ctx, 0) : NULL;
    if (partial && self->inner)
        add_to_windows(self, &arrival, made.closes_us, partial, ctx);
    else if ((partial || !needs_partial) && prepare(self, ctx, arrival.prefix, partial, &made))
        commit(self, ctx, &made);
    else
        mr_grouping_reject(self, row, ctx);
}

static mr_group emit_entry(mr_grouping *self, mr_ctx *ctx, mr_state_entry entry)
{
    mr_bytes id = entry.subkey, key = ctx->state.key.bytes;
    mr_value *out = mr_grouping_read_keys(self, ctx, self->whole ? &id : &key);
    if (self->inner)
        *mr_grouping_inner_column(self, out) = mr_key_read(&id, inner_type(self), &ctx->arena);
    mr_group group = mr_group_open(&self->aggregates, self->op.state, ctx, entry.subkey, &entry.value);
    mr_grouping_emit(self, &group, out);
    return group;
}

static void close_entry(mr_grouping *self, const mr_section *groups, mr_state_entry entry)
{
    if (self->op.node->emit == MR_EMIT_CLOSED)
        emit_entry(self, groups->ctx, entry);
    mr_group_clear(&(mr_group){ &self->aggregates, { groups->state, groups->ctx, MR_SPACE_ELEMENTS, entry.subkey } });
    mr_section_delete(groups, entry.subkey);
}

static void groups_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    mr_grouping *self = (mr_grouping *)op;
    if (!self->inner_closes && !self->outer_closes)
        return; /* The timer is one of state.ttl, which may have been turned off since. */
    mr_section groups = groups_of(self, ctx);
    if (groups.space == MR_SPACE_GROUPS) {
        for (mr_scan scan = mr_scan_all(&groups); mr_scan_next(&scan);)
            close_entry(self, &groups, scan.at);
        return;
    }
    mr_state_entry entry = { MR_NO_SUBKEY };
    if (self->inner) {
        mr_value window = mr_window_value(ctx, time_us - self->inner->window->size_us, time_us);
        entry.subkey = window_id(self, ctx, MR_NO_SUBKEY, &window);
    }
    if (op->node->emit != MR_EMIT_CLOSED || mr_section_get(&groups, entry.subkey, &entry.value))
        close_entry(self, &groups, entry);
}

static void emit_updates(mr_op *op, mr_ctx *ctx)
{
    mr_updates_emit(&((mr_grouping *)op)->updates, op, ctx);
}

static void emit_table(mr_op *op, mr_ctx *ctx)
{
    mr_grouping *self = (mr_grouping *)op;
    mr_section groups = groups_of(self, ctx);
    bool empty = true;
    for (mr_scan scan = mr_scan_all(&groups); mr_scan_next(&scan); empty = false) {
        mr_group group = emit_entry(self, ctx, scan.at);
        if (!self->aggregates.holder_count || !op->node->streaming)
            continue;
        /* A percentile has moved its bookmark, and the next table should start from there. */
        mr_buf packed = { .arena = &ctx->arena };
        mr_group_pack(&group, &packed);
        if (!mr_bytes_equal(mr_buf_bytes(&packed), scan.at.value))
            mr_section_put(&groups, scan.at.subkey, mr_buf_bytes(&packed));
    }
    if (empty && !op->node->aggregate.key_count) {
        mr_group group = mr_group_open(&self->aggregates, op->state, ctx, MR_NO_SUBKEY, NULL);
        mr_grouping_emit(self, &group, mr_nulls(ctx, op->node->schema->field_count));
    }
}

const mr_op_class mr_groups_class = {
    .create = mr_grouping_create,
    .route = mr_grouping_route,
    .on_row = groups_on_row,
    .on_timer = groups_on_timer,
    .on_step_end = emit_updates,
    .forget = mr_forget_key,
    .destroy = mr_grouping_destroy,
};

const mr_op_class mr_whole_groups_class = {
    .create = mr_grouping_create,
    .on_row = groups_on_row,
    .on_step_end = emit_table,
    .destroy = mr_grouping_destroy,
};
