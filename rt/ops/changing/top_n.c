/* TOP_N: the first rows of each partition, kept as top_rows.h says. A change past the boundary touches only its own
 * entry. Any other reads the top at most once, ranking each row as it was and as it is. So the cost of a change follows
 * the limit, not the partition.
 *
 * Under LIMIT, or for the first row by row_number, at most one row leaves and one enters. The head entry is then a
 * `cut`, and no change reads the top. */
#include "rt/changes/change.h"
#include "rt/ops/changing/expiry.h"
#include "rt/ops/changing/top_rows.h"

enum { WAS, IS };

typedef mr_top_row entry;

/* What a walk down the top must keep from one row to the next. The first three are indexed by WAS and IS. */
enum { LAST_KEYS, UNPAIRED = 2, BOUNDARY = 4, POSITION, KEPT };

typedef struct {
    mr_op *op;
    mr_ctx *ctx;
    mr_section rows;
    mr_ranks ranks[2], unpaired_ranks[2];
    uint64_t unpaired_keys_size[2];
    bool has_unpaired[2];
    mr_bytes kept[KEPT];
} walk;

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    return MR_NEW(mr_op);
}

static uint64_t copies_of(const mr_section *rows, mr_bytes subkey)
{
    mr_bytes value;
    return mr_section_get(rows, subkey, &value) ? mr_top_row_read(subkey, &value).copies : 0;
}

static void emit_unpaired(walk *self)
{
    const mr_value *rows[2];
    for (int when = WAS; when <= IS; when++) {
        entry row = { self->kept[UNPAIRED + when], self->unpaired_keys_size[when] };
        rows[when] = self->has_unpaired[when]
                         ? mr_top_row_unpack(self->op->node, row, &self->unpaired_ranks[when], self->ctx)
                         : NULL;
        self->has_unpaired[when] = false;
    }
    if (rows[WAS] || rows[IS])
        mr_emit_change(self->op, rows[WAS], rows[IS], self->ctx);
}

/* A row that leaves waits for one that enters, so that the two can travel as an update. */
static void note_unpaired(walk *self, int when, entry at)
{
    if (self->has_unpaired[when])
        emit_unpaired(self);
    self->has_unpaired[when] = true;
    self->kept[UNPAIRED + when] = at.subkey;
    self->unpaired_keys_size[when] = at.keys_size;
    self->unpaired_ranks[when] = self->ranks[when];
}

static bool is_past_limit(const walk *self, int when)
{
    return mr_ranks_are_past_limit(&self->ranks[when], self->op->node);
}

/* Returns how many of the row's copies are within the limit. */
static uint64_t walk_entry(walk *self, entry at, const uint64_t copies[2])
{
    const mr_node *node = self->op->node;
    uint64_t within = 0;
    for (uint64_t i = 0; i < MR_MAX(copies[WAS], copies[IS]) && !(is_past_limit(self, WAS) && is_past_limit(self, IS));
         i++, mr_pause(self->ctx)) {
        bool is_given[2];
        for (int when = WAS; when <= IS; when++) {
            int64_t rank =
                i < copies[when] ? mr_ranks_next(&self->ranks[when], node, &self->kept[LAST_KEYS + when], at) : 0;
            is_given[when] = rank > node->top_n.offset && rank <= node->top_n.limit;
            within += when == IS && rank && rank <= node->top_n.limit;
        }
        if (is_given[WAS] != is_given[IS])
            note_unpaired(self, is_given[IS], at);
        else if (is_given[IS] && mr_ranks_differ_where_read(&self->ranks[WAS], &self->ranks[IS], node))
            mr_emit_change(self->op, mr_top_row_unpack(node, at, &self->ranks[WAS], self->ctx),
                           mr_top_row_unpack(node, at, &self->ranks[IS], self->ctx), self->ctx);
    }
    return within;
}

/* Whether the walk may stop, once it is past both rows of an update. It may if the remaining rows keep their ranks and
 * the top's last row is among them. */
static bool has_caught_up(const walk *self)
{
    return memcmp(&self->ranks[WAS], &self->ranks[IS], sizeof *self->ranks) == 0 &&
           mr_bytes_equal(self->kept[LAST_KEYS + WAS], self->kept[LAST_KEYS + IS]) &&
           !mr_ranks_fill_limit(&self->ranks[IS], self->op->node);
}

/* The entries have their new counts. One that has just lost its last copy is still there. Returns false if it stopped
 * early, because the rest of the top and its boundary are as they were. */
static bool walk_top(walk *self, entry going, entry coming)
{
    int passed = 0;
    const mr_node *node = self->op->node;
    mr_laps laps = mr_laps_begin(self->ctx);
    mr_state_entry found;
    for (mr_seek how = MR_SEEK_AT_OR_AFTER; !(is_past_limit(self, WAS) && is_past_limit(self, IS)) &&
                                            mr_section_seek(&self->rows, how, self->kept[POSITION], &found);
         how = MR_SEEK_AFTER, mr_laps_next(&laps, self->kept, KEPT)) {
        entry at = mr_top_row_read(self->kept[POSITION] = found.subkey, &found.value);
        bool is_going = going.subkey.data && mr_bytes_equal(at.subkey, going.subkey);
        bool is_coming = coming.subkey.data && mr_bytes_equal(at.subkey, coming.subkey);
        const uint64_t copies[2] = { [WAS] = at.copies + is_going - is_coming, [IS] = at.copies };
        if (walk_entry(self, at, copies))
            self->kept[BOUNDARY] = mr_top_boundary_at(node, at);
        else if (node->inputs[0]->changes == MR_APPENDS)
            mr_section_delete(&self->rows, at.subkey);
        passed += is_going + is_coming;
        if (passed == 2 && has_caught_up(self)) {
            emit_unpaired(self);
            return false;
        }
    }
    emit_unpaired(self);
    return true;
}

/* Removes one copy of the row. The retraction of a row that is not stored is ignored. */
static void count_out(const mr_section *rows, entry *going)
{
    if (going->subkey.data && (going->copies = copies_of(rows, going->subkey))) {
        going->copies--;
        mr_top_row_write(rows, *going);
    } else {
        going->subkey.data = NULL;
    }
}

static void count_in(const mr_section *rows, entry *coming)
{
    if (!coming->subkey.data)
        return;
    coming->copies = copies_of(rows, coming->subkey) + 1;
    mr_top_row_write(rows, *coming);
}

static void drop_if_empty(const mr_section *rows, entry counted_out)
{
    if (counted_out.subkey.data && !counted_out.copies)
        mr_section_delete(rows, counted_out.subkey);
}

/* These two return whether the partition may be new. */
static bool change_ranks(walk *self, entry going, entry coming)
{
    mr_section heads = { self->op->state, self->ctx, MR_SPACE_HEADS };
    mr_bytes boundary;
    bool was_full = mr_section_get(&heads, MR_NO_SUBKEY, &boundary);
    bool is_past = was_full && mr_top_row_lies_past(going, boundary) && mr_top_row_lies_past(coming, boundary);
    if (is_past && self->op->node->inputs[0]->changes == MR_APPENDS)
        return false;
    count_out(&self->rows, &going);
    count_in(&self->rows, &coming);
    if (!is_past && walk_top(self, going, coming)) {
        if (mr_ranks_fill_limit(&self->ranks[IS], self->op->node))
            mr_section_put(&heads, MR_NO_SUBKEY, self->kept[BOUNDARY]);
        else if (was_full)
            mr_section_delete(&heads, MR_NO_SUBKEY);
    }
    drop_if_empty(&self->rows, going);
    return !was_full;
}

/* The top has `count` rows, and ends with `last.copies` copies of `last`. */
typedef struct {
    uint64_t count;
    entry last;
} cut;

static cut load_cut(const mr_section *heads)
{
    cut loaded = { 0 };
    mr_bytes *rest = &loaded.last.subkey;
    if (mr_section_get(heads, MR_NO_SUBKEY, rest) && mr_varint_read(rest, &loaded.count) &&
        mr_varint_read(rest, &loaded.last.copies))
        mr_varint_read(rest, &loaded.last.keys_size);
    return loaded;
}

static void store_cut(const mr_section *heads, cut stored)
{
    mr_buf value = { .arena = &heads->ctx->arena };
    mr_varint_append(&value, stored.count);
    mr_varint_append(&value, stored.last.copies);
    mr_varint_append(&value, stored.last.keys_size);
    mr_buf_append(&value, stored.last.subkey.data, stored.last.subkey.size);
    if (stored.count)
        mr_section_put(heads, MR_NO_SUBKEY, mr_buf_bytes(&value));
    else
        mr_section_delete(heads, MR_NO_SUBKEY);
}

/* Takes the next copy into the top, and returns it, if there is one. */
static entry extend(const mr_section *rows, cut *top)
{
    mr_state_entry next;
    if (!top->last.subkey.data || copies_of(rows, top->last.subkey) <= top->last.copies) {
        if (!mr_section_seek(rows, top->last.subkey.data ? MR_SEEK_AFTER : MR_SEEK_AT_OR_AFTER, top->last.subkey,
                             &next))
            return (entry){ 0 };
        top->last = mr_top_row_read(next.subkey, &next.value);
        top->last.copies = 0;
    }
    top->last.copies++;
    top->count++;
    return top->last;
}

static bool change_members(walk *self, entry going, entry coming)
{
    const mr_node *node = self->op->node;
    mr_section heads = { self->op->state, self->ctx, MR_SPACE_HEADS };
    cut top = load_cut(&heads);
    bool was_empty = !top.count, only_appends = node->inputs[0]->changes == MR_APPENDS;
    bool enters = coming.subkey.data && !was_empty && mr_bytes_compare(coming.subkey, top.last.subkey) < 0;
    uint64_t limit = (uint64_t)node->top_n.limit;
    if (only_appends && !enters && top.count == limit)
        return false;
    count_out(&self->rows, &going);
    drop_if_empty(&self->rows, going);
    count_in(&self->rows, &coming);
    int order = going.subkey.data && !was_empty ? mr_bytes_compare(going.subkey, top.last.subkey) : 1;
    bool leaves = order < 0 || (order == 0 && going.copies < top.last.copies);
    const entry none = { 0 };
    entry moved[2] = { [WAS] = leaves ? going : none, [IS] = enters ? coming : none };
    top.count = top.count + enters - leaves;
    top.last.copies -= leaves && order == 0;
    if (top.count > limit) {
        moved[WAS] = top.last;
        top.last.copies--;
        top.count--;
        if (only_appends) {
            mr_top_row_write(&self->rows, top.last);
            drop_if_empty(&self->rows, top.last);
        }
    } else if (top.count < limit && !enters) {
        moved[IS] = extend(&self->rows, &top);
    }
    if (!moved[WAS].subkey.data && !moved[IS].subkey.data)
        return was_empty;

    mr_state_entry before;
    if (!top.last.copies && mr_section_seek(&self->rows, MR_SEEK_BEFORE, top.last.subkey, &before))
        top.last = mr_top_row_read(before.subkey, &before.value);
    store_cut(&heads, top);
    for (int when = WAS; when <= IS; when++)
        if (moved[when].subkey.data)
            note_unpaired(self, when, moved[when]);
    emit_unpaired(self);
    return was_empty;
}

static void on_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx)
{
    const mr_node *node = op->node;
    if (mr_top_reports_late(op, after, ctx))
        return;
    walk self = { op, ctx, { op->state, ctx, MR_SPACE_GROUPS } };
    entry going = mr_top_row_of(node, before, ctx), coming = mr_top_row_of(node, after, ctx);
    if (before && after && mr_bytes_equal(going.subkey, coming.subkey))
        return;
    bool has_ranks = node->schema->field_count > node->inputs[0]->schema->field_count;
    bool only_members =
        node->top_n.bounded_rank == MR_RANK_ROW_NUMBER && !node->top_n.offset && (!has_ranks || node->top_n.limit == 1);
    for (int kind = 0; only_members && kind < MR_RANK_KINDS; kind++)
        self.ranks[WAS].of[kind] = self.ranks[IS].of[kind] = 1;
    if ((only_members ? change_members : change_ranks)(&self, going, coming) && after)
        mr_set_expiry(op, node->top_n.expires, after, ctx);
}

/* If the node's partitions do not expire, the timer belongs to state.ttl. */
static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    if (op->node->top_n.expires)
        mr_top_forget(op, ctx);
}

const mr_op_class *mr_top_n_class(const mr_node *node)
{
    static const mr_op_class class = { .create = create,
                                       .route = mr_top_route,
                                       .on_row = mr_on_insert,
                                       .on_change = on_change,
                                       .on_timer = on_timer,
                                       .forget = mr_top_forget };
    return node->steps == MR_STEPS_WHOLE ? &mr_top_n_by_steps_class : &class;
}
