/* A TOP_N whose rows are wanted by their row_number. A change only counts its row in or out. At the end of the step,
 * one walk down each changed partition emits the ranks that hold another row than before:
 *
 *     rank      1  2  3  4
 *     was       a  b  d  e
 *     is        a  c  d  f        b becomes c, and e becomes f
 *
 * So a row that pushes the others down costs one update for each rank, and a backlog costs one walk for each step.
 * Until that walk, an entry within the boundary that has changed is marked: its value ends with the copies that it had
 * when the step began. No checkpoint falls within a step, so none holds a mark. */
#include "rt/changes/change.h"
#include "rt/ops/changing/expiry.h"
#include "rt/ops/changing/top_rows.h"
#include "rt/ops/changing/touched.h"

enum { WAS, IS };

typedef struct {
    mr_op op;
    mr_touched touched; /* The partitions that have marks. */
} top_n_op;

/* An entry that has been read. A cursor that comes after another follows `next`, and reads nothing again. */
typedef struct entry {
    mr_top_row row;
    uint64_t old_copies;
    bool is_marked;
    struct entry *next;
} entry;

/* A cursor over the copies of a partition's rows, as they were when the step began or as they are now. */
typedef struct {
    int when;
    mr_top_row at;
    uint64_t copies_left;
    entry **next;
    mr_ranks ranks;
    mr_bytes last_keys;
    bool has_ended;
} cursor;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return &MR_NEW(top_n_op)->op;
}

static void destroy(mr_op *op)
{
    mr_touched_free(&((top_n_op *)op)->touched);
}

static entry read_entry(mr_bytes subkey, mr_bytes value)
{
    entry read = { mr_top_row_read(subkey, &value) };
    read.old_copies = read.row.copies;
    read.is_marked = value.size && mr_varint_read(&value, &read.old_copies);
    return read;
}

static void write_unmarked(const mr_section *rows, mr_top_row row)
{
    if (row.copies)
        mr_top_row_write(rows, row);
    else
        mr_section_delete(rows, row.subkey);
}

/* Adds or removes one copy of the row, and returns whether it marked the entry. The retraction of a row that is not
 * stored is ignored. */
static bool count_copy(const mr_section *rows, mr_top_row row, int sign, bool is_past)
{
    mr_bytes value;
    if (!row.subkey.data)
        return false;
    entry own = mr_section_get(rows, row.subkey, &value) ? read_entry(row.subkey, value) : (entry){ row };
    if (sign < 0 && !own.row.copies)
        return false;
    own.row.copies += (uint64_t)sign;
    if (is_past) {
        write_unmarked(rows, own.row);
        return false;
    }
    mr_buf marked = { .arena = &rows->ctx->arena };
    mr_varint_append(&marked, own.row.copies);
    mr_varint_append(&marked, own.row.keys_size);
    mr_varint_append(&marked, own.old_copies);
    mr_section_put(rows, row.subkey, mr_buf_bytes(&marked));
    return true;
}

/* False once the top has ended. The cursor for WAS passes every marked entry, and takes the marks off. */
static bool advance(cursor *self, const mr_node *node, const mr_section *rows)
{
    while (!self->has_ended && !self->copies_left) {
        mr_state_entry found;
        if (!*self->next && mr_section_seek(rows, self->at.subkey.data ? MR_SEEK_AFTER : MR_SEEK_AT_OR_AFTER,
                                            self->at.subkey, &found)) {
            *self->next = MR_ARENA_NEW(&rows->ctx->arena, entry);
            **self->next = read_entry(found.subkey, found.value);
        }
        entry *next = *self->next;
        if ((self->has_ended = !next))
            break;
        self->at = next->row;
        self->next = &next->next;
        self->copies_left = self->when == WAS ? next->old_copies : next->row.copies;
        if (self->when == WAS && next->is_marked)
            write_unmarked(rows, next->row);
        mr_pause(rows->ctx);
    }
    if (self->has_ended)
        return false;
    self->copies_left--;
    self->has_ended = mr_ranks_next(&self->ranks, node, &self->last_keys, self->at) > node->top_n.limit;
    return !self->has_ended;
}

typedef struct {
    mr_op *op;
    mr_section rows;
    mr_laps laps;
    cursor cursors[2];
    entry *unread[2];
    mr_top_row last; /* The last row of the current top. */
} walk;

static void begin_walk(walk *self, mr_op *op, mr_ctx *ctx)
{
    *self = (walk){ op, { op->state, ctx, MR_SPACE_GROUPS }, mr_laps_begin(ctx) };
    for (int when = WAS; when <= IS; when++)
        self->cursors[when] = (cursor){ when, .next = self->unread };
}

/* A long walk frees the entries that it has read. Cursors on different rows then read for themselves. */
static void free_read_entries(walk *self)
{
    if (!mr_laps_will_free(&self->laps))
        return;
    cursor *was = &self->cursors[WAS], *is = &self->cursors[IS];
    mr_bytes *held[] = { &was->at.subkey, &was->last_keys, &is->at.subkey, &is->last_keys, &self->last.subkey };
    mr_bytes kept[MR_COUNT(held)];
    for (size_t i = 0; i < MR_COUNT(held); i++)
        kept[i] = *held[i];
    mr_laps_next(&self->laps, kept, MR_COUNT(kept));
    for (size_t i = 0; i < MR_COUNT(held); i++)
        *held[i] = kept[i];
    self->unread[WAS] = self->unread[IS] = NULL;
    is->next = &self->unread[was->next == is->next ? WAS : IS];
    was->next = &self->unread[WAS];
}

static bool advance_to_next_rank(walk *self)
{
    bool is_there = advance(&self->cursors[IS], self->op->node, &self->rows);
    if (is_there)
        self->last = self->cursors[IS].at;
    return is_there;
}

/* After a walk, moves the boundary, and drops what a stream has pushed past it. While the step is open, the rows that
 * it began with must stay. */
static void cut_off(const walk *self, bool keeps_old_rows)
{
    const mr_node *node = self->op->node;
    const mr_ranks *ranks = &self->cursors[IS].ranks;
    mr_section heads = { self->op->state, self->rows.ctx, MR_SPACE_HEADS };
    if (!mr_ranks_fill_limit(ranks, node)) {
        mr_section_delete(&heads, MR_NO_SUBKEY);
        return;
    }
    mr_section_put(&heads, MR_NO_SUBKEY, mr_top_boundary_at(node, self->last));
    if (node->inputs[0]->changes != MR_APPENDS || !mr_ranks_are_past_limit(ranks, node))
        return;
    for (mr_scan scan = mr_scan_from(&self->rows, MR_SEEK_AFTER, self->last.subkey); mr_scan_next(&scan);)
        if (!keeps_old_rows || !read_entry(scan.at.subkey, scan.at.value).old_copies)
            mr_section_delete(&self->rows, scan.at.subkey);
}

static void emit_changed_ranks(mr_op *op, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    walk self;
    begin_walk(&self, op, ctx);
    const cursor *was = &self.cursors[WAS], *is = &self.cursors[IS];
    for (;; free_read_entries(&self), mr_pause(ctx)) {
        bool was_there = advance(&self.cursors[WAS], node, &self.rows), is_there = advance_to_next_rank(&self);
        if (!was_there && !is_there)
            break;
        if (was_there != is_there || !mr_bytes_equal(was->at.subkey, is->at.subkey) ||
            mr_ranks_differ_where_read(&was->ranks, &is->ranks, node))
            mr_emit_change(op, was_there ? mr_top_row_unpack(node, was->at, &was->ranks, ctx) : NULL,
                           is_there ? mr_top_row_unpack(node, is->at, &is->ranks, ctx) : NULL, ctx);
    }
    cut_off(&self, false);
}

/* Moves the boundary within a step. Otherwise a long step would store every row of a stream that ranks ahead of the
 * boundary that the step began with. */
static void tighten_boundary(mr_op *op, mr_ctx *ctx)
{
    walk self;
    for (begin_walk(&self, op, ctx); advance_to_next_rank(&self); mr_pause(ctx))
        free_read_entries(&self);
    cut_off(&self, true);
}

static void on_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    if (mr_top_reports_late(op, after, ctx))
        return;
    mr_top_row going = mr_top_row_of(node, before, ctx), coming = mr_top_row_of(node, after, ctx);
    if (before && after && mr_bytes_equal(going.subkey, coming.subkey))
        return;
    mr_bytes boundary;
    bool is_full = mr_state_get(op->state, &ctx->state, MR_SPACE_HEADS, MR_NO_SUBKEY, &boundary);
    bool only_appends = node->inputs[0]->changes == MR_APPENDS;
    bool comes_past = is_full && mr_top_row_lies_past(coming, boundary);
    if (only_appends && comes_past)
        return;
    mr_section rows = { op->state, ctx, MR_SPACE_GROUPS };
    bool has_gone = count_copy(&rows, going, -1, is_full && mr_top_row_lies_past(going, boundary));
    if (!count_copy(&rows, coming, 1, comes_past) && !has_gone)
        return;
    if (!is_full && after)
        mr_set_expiry(op, node->top_n.expires, after, ctx);

    mr_touched_key *partition = mr_touched_add(&((top_n_op *)op)->touched, ctx->state.key, (mr_bytes){ 0 });
    partition->origin = ctx->origin;
    if (!partition->changes++) /* A cold top is read now, while other keys can go on. */
        mr_section_seek(&rows, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY, &(mr_state_entry){ 0 });
    else if (only_appends && partition->changes % (2 * (uint64_t)node->top_n.limit) == 0)
        tighten_boundary(op, ctx);
}

static void emit_partition(mr_op *op, const mr_touched_key *partition, mr_ctx *ctx)
{
    emit_changed_ranks(op, ctx);
}

static void on_step_end(mr_op *op, mr_ctx *ctx)
{
    mr_touched_drain(&((top_n_op *)op)->touched, emit_partition, op, ctx);
}

static bool forget(mr_op *op, mr_ctx *ctx)
{
    const mr_touched_key *partition = mr_touched_find(&((top_n_op *)op)->touched, ctx->state.key);
    if (partition) {
        mr_origin origin = ctx->origin;
        ctx->origin = partition->origin;
        emit_changed_ranks(op, ctx);
        ctx->origin = origin;
    }
    return mr_top_forget(op, ctx);
}

/* If the node's partitions do not expire, the timer belongs to state.ttl. */
static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    if (op->node->top_n.expires)
        forget(op, ctx);
}

const mr_op_class mr_top_n_by_steps_class = {
    .create = create,
    .route = mr_top_route,
    .on_row = mr_on_insert,
    .on_change = on_change,
    .on_timer = on_timer,
    .on_step_end = on_step_end,
    .forget = forget,
    .destroy = destroy,
};
