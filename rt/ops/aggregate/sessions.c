/* Session windows. A key's open sessions never touch, and are stored by their start. A row opens a session of its own,
 * which is merged with those that it touches, in the order of their starts, as Spark does.
 *
 * A key always has a timer at or before the end of its first session. Extending a session leaves the timer alone: when
 * it fires too early, it is set again. */
#include "expr/time/calendar.h"
#include "expr/time/time.h"
#include "rt/ops/aggregate/grouping.h"

typedef struct {
    int64_t start_us, end_us;
    int64_t name_us; /* The id of its elements: the time of one of its rows, which no other session has. */
    int64_t tail_us; /* With `rows`, the position in its lists that comes after all others. */
    int64_t rows;
    mr_group group;
} session;

/* Returns the gap as a CALENDAR. A string that is no interval gives null, as in Spark. */
static mr_value gap_length(const mr_type *type, mr_value gap)
{
    mr_value length = gap;
    if (!gap.null && type->kind == MR_DAY_TIME)
        length = (mr_value){ .calendar.us = gap.integer };
    else if (!gap.null && type->kind == MR_STRING && !mr_interval_parse(gap.bytes, &length))
        length = MR_NULL;
    return length;
}

static mr_op *sessions_create(const mr_node *node, const mr_op_env *env)
{
    mr_grouping *self = (mr_grouping *)mr_grouping_create(node, env);
    const mr_expr *gap = self->inner->window->gap;
    self->fixed_gap = gap->kind == MR_EXPR_CONSTANT ? gap_length(gap->type, gap->constant) : MR_NULL;
    return &self->op;
}

/* The end of the session that a row opens. If it is not after the row's time, there is no such session. */
static bool find_end(const mr_grouping *self, int64_t time_us, mr_ctx *ctx, int64_t *end_us)
{
    const mr_expr *gap = self->inner->window->gap;
    mr_value length = self->fixed_gap;
    if (length.null) {
        if (!mr_expr_eval(gap, &ctx->eval, &length))
            return false;
        length = gap_length(gap->type, length);
    }
    const mr_zone *zone = self->inner->expr->type->kind == MR_TIMESTAMP ? gap->session->zone : mr_zone_utc();
    *end_us = time_us;
    return length.null ||
           (mr_timestamp_add(zone, time_us, length.calendar.months, length.calendar.days, length.calendar.us, end_us) &&
            *end_us != MR_TIME_END) ||
           mr_window_out_of_range(gap, ctx);
}

static mr_section sessions_of(const mr_grouping *self, mr_ctx *ctx, mr_bytes prefix)
{
    return (mr_section){ self->op.state, ctx, MR_SPACE_GROUPS, prefix };
}

static mr_group open_group(const mr_grouping *self, const mr_section *sessions, int64_t name_us, mr_bytes *packed)
{
    mr_bytes id = mr_subkey_number(sessions->ctx, sessions->prefix, name_us);
    return mr_group_open(&self->aggregates, sessions->state, sessions->ctx, id, packed);
}

static session read_session(const mr_grouping *self, const mr_section *sessions, mr_state_entry entry)
{
    session found = { .start_us = mr_key_read_int(&entry.subkey) };
    found.end_us = mr_key_read_int(&entry.value);
    found.name_us = mr_key_read_int(&entry.value);
    found.tail_us = mr_key_read_int(&entry.value);
    found.rows = mr_key_read_int(&entry.value);
    found.group = open_group(self, sessions, found.name_us, &entry.value);
    return found;
}

static mr_bytes subkey_of(const mr_section *sessions, int64_t start_us)
{
    return mr_subkey_number(sessions->ctx, MR_NO_SUBKEY, start_us);
}

static void write_session(const mr_section *sessions, const session *open)
{
    mr_buf packed = { .arena = &sessions->ctx->arena };
    mr_key_append_int(&packed, open->end_us);
    mr_key_append_int(&packed, open->name_us);
    mr_key_append_int(&packed, open->tail_us);
    mr_key_append_int(&packed, open->rows);
    mr_group_pack(&open->group, &packed);
    mr_section_put(sessions, subkey_of(sessions, open->start_us), mr_buf_bytes(&packed));
}

static void emit_session(mr_grouping *self, const session *found, mr_value *out)
{
    *mr_grouping_inner_column(self, out) = mr_window_value(found->group.elements.ctx, found->start_us, found->end_us);
    mr_grouping_emit(self, &found->group, out);
}

static void close_due_sessions(mr_grouping *self, mr_ctx *ctx)
{
    mr_section sessions = sessions_of(self, ctx, MR_NO_SUBKEY);
    for (mr_scan scan = mr_scan_all(&sessions); mr_scan_next(&scan);) {
        session first = read_session(self, &sessions, scan.at);
        if (!mr_time_has_passed(first.end_us, ctx->watermark_us)) {
            mr_state_set_timer(self->op.state, &ctx->state, first.end_us);
            return;
        }
        mr_bytes key = ctx->state.key.bytes;
        emit_session(self, &first, mr_grouping_read_keys(self, ctx, &key));
        mr_group_clear(&first.group);
        mr_section_delete(&sessions, scan.at.subkey);
    }
}

/* The open sessions that touch the row's, latest first. A closed one may be there, if the row overtook its timer. */
static size_t find_touching(mr_grouping *self, const mr_section *sessions, const session *own, session **touching)
{
    mr_ctx *ctx = sessions->ctx;
    mr_state_entry entry = { .subkey = subkey_of(sessions, own->end_us) };
    size_t count = 0;
    for (mr_seek how = MR_SEEK_AT_OR_BEFORE; mr_section_seek(sessions, how, entry.subkey, &entry);
         how = MR_SEEK_BEFORE) {
        session found = read_session(self, sessions, entry);
        if (found.end_us < own->start_us)
            break;
        if (self->inner_closes && mr_time_has_passed(found.end_us, ctx->watermark_us)) {
            close_due_sessions(self, ctx);
            break;
        }
        MR_ARENA_PUSH(&ctx->arena, *touching, count, found);
        if (found.start_us <= own->start_us)
            break;
        mr_pause(ctx);
    }
    return count;
}

/* Merges the row's session with those that it touches. The result keeps the id of the largest, so that only the other
 * sessions' elements move. */
static bool merge_sessions(mr_grouping *self, session *own, const mr_value *partial, const session *touching,
                           size_t count)
{
    mr_ctx *ctx = own->group.elements.ctx;
    size_t accumulators_size = self->aggregates.accumulators.field_count * sizeof(mr_value);
    const session *largest = NULL, *earlier = NULL;
    if (count && touching[count - 1].start_us <= own->start_us)
        earlier = &touching[count - 1];
    mr_value *accumulators = mr_arena_copy(&ctx->arena, earlier ? earlier->group.slots : partial, accumulators_size);
    if (earlier)
        mr_aggregates_merge(&self->aggregates, ctx, accumulators, partial);
    int64_t position_us = earlier ? earlier->tail_us : own->start_us;
    own->tail_us = count ? touching->tail_us : own->start_us;
    for (size_t i = count; i--;) {
        const session *other = &touching[i];
        if (other != earlier)
            mr_aggregates_merge(&self->aggregates, ctx, accumulators, other->group.slots);
        own->start_us = MR_MIN(own->start_us, other->start_us);
        own->end_us = MR_MAX(own->end_us, other->end_us);
        own->rows += other->rows;
        largest = largest && largest->rows >= other->rows ? largest : other;
    }
    if (largest) {
        own->name_us = largest->name_us;
        own->group = largest->group;
    }
    mr_copy(own->group.slots, accumulators, accumulators_size);
    mr_bytes position = mr_subkey_number(ctx, mr_subkey_number(ctx, MR_NO_SUBKEY, position_us), own->rows);
    mr_group_hold(&own->group, partial, position);
    if (!mr_group_check(&own->group)) {
        mr_group_release(&own->group, partial, position);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        if (&touching[i] != largest)
            mr_group_absorb(&own->group, &touching[i].group);
    mr_group_purge(&own->group);
    return true;
}

static bool add_to_session(mr_grouping *self, const mr_arrival *arrival, int64_t end_us, mr_ctx *ctx)
{
    const mr_value *partial = mr_aggregates_partial(&self->aggregates, ctx, 0);
    if (!partial)
        return false;
    mr_section sessions = sessions_of(self, ctx, arrival->prefix);
    int64_t time_us = arrival->time.integer;
    session own = { time_us, end_us, time_us, time_us, 1, open_group(self, &sessions, time_us, NULL) };
    session *touching = NULL;
    size_t count = find_touching(self, &sessions, &own, &touching);
    if (!merge_sessions(self, &own, partial, touching, count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (touching[i].start_us != own.start_us)
            mr_section_delete(&sessions, subkey_of(&sessions, touching[i].start_us));
    write_session(&sessions, &own);
    if (!count && self->inner_closes)
        mr_state_set_timer(self->op.state, &ctx->state, own.end_us);
    return true;
}

static void sessions_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    mr_grouping *self = (mr_grouping *)op;
    mr_arrival arrival;
    if (!mr_grouping_arrive(self, row, ctx, &arrival) || arrival.time.null)
        return;
    int64_t time_us = arrival.time.integer, end_us;
    if (!find_end(self, time_us, ctx, &end_us))
        mr_grouping_reject(self, row, ctx);
    else if (end_us <= time_us)
        return;
    else if (self->inner_closes && mr_time_has_passed(end_us, ctx->watermark_us))
        mr_late(op, row, time_us, ctx);
    else if (!add_to_session(self, &arrival, end_us, ctx))
        mr_grouping_reject(self, row, ctx);
}

static void sessions_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    close_due_sessions((mr_grouping *)op, ctx);
}

static void emit_all_sessions(mr_op *op, mr_ctx *ctx)
{
    mr_grouping *self = (mr_grouping *)op;
    mr_section all = sessions_of(self, ctx, MR_NO_SUBKEY);
    for (mr_scan scan = mr_scan_all(&all); mr_scan_next(&scan);) {
        mr_state_entry entry = scan.at;
        mr_value *out = mr_grouping_read_keys(self, ctx, &entry.subkey);
        mr_bytes outer = { scan.at.subkey.data, scan.at.subkey.size - entry.subkey.size };
        mr_section sessions = sessions_of(self, ctx, outer);
        session found = read_session(self, &sessions, entry);
        emit_session(self, &found, out);
    }
}

const mr_op_class mr_sessions_class = {
    .create = sessions_create,
    .route = mr_grouping_route,
    .on_row = sessions_on_row,
    .on_timer = sessions_on_timer,
    .destroy = mr_grouping_destroy,
};

const mr_op_class mr_whole_sessions_class = {
    .create = sessions_create,
    .on_row = sessions_on_row,
    .on_step_end = emit_all_sessions,
    .destroy = mr_grouping_destroy,
};
