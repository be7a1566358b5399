/* A join whose sides are both keyed state: two streams, or static inputs of which neither is broadcast. Each row looks
 * for its matches among the other side's rows of its key, and is then stored for the rows to come:
 *
 *     key      its mr_join_key │ the join's keys
 *     space    one for each side
 *     subkey   the row's `order` time │ a number that no other row has
 *     value    whether it has matched │ its stored columns │ its id, if the sink needs rt/row_ids.h
 *
 * A row reads only the stretch of time that the condition allows, so a hot key costs its matches and not its history.
 * A timer at each row's expiry drops it, and emits it if it is an outer row that never matched. Where rows
 * leave only by expiring, and in silence, a key's oldest row is enough to have a timer, which then sets the next. */
#include <endian.h>

#include "rt/op.h"
#include "rt/ops/join_rows.h"
#include "rt/ops/spaces.h"
#include "rt/row_ids.h"
#include "state/format.h"

enum { MATCHES_KEPT_MAX = 256 };

typedef struct {
    mr_op op;
    const mr_join_plan *plan;
    bool gives_pairs;
    int64_t sequence;
} join_op;

typedef struct {
    uint64_t order, sequence; /* Big-endian, with the sign flipped: they sort as bytes. */
} subkey;

typedef struct {
    subkey at;
    mr_bytes value;
} stored_row;

/* A walk over one side's rows of the current key, up to a time. */
typedef struct {
    uint32_t side;
    subkey at;
    mr_seek how;
    int64_t latest_us;
} cursor;

/* One row's search for its matches. */
typedef struct {
    join_op *join;
    mr_ctx *ctx;
    uint32_t side;
    mr_value *pair;
    cursor others;
    bool matched;
    uint64_t row_id;
} search;

static uint64_t sortable(int64_t number)
{
    return htobe64((uint64_t)number ^ (UINT64_C(1) << 63));
}

static mr_bytes bytes_of(const subkey *at)
{
    return (mr_bytes){ (const char *)at, sizeof *at };
}

static mr_space space_of(uint32_t side)
{
    return (mr_space)(MR_SPACE_ORDERED + side);
}

static cursor cursor_over(uint32_t side, int64_t earliest_us, int64_t latest_us)
{
    return (cursor){ side, { sortable(earliest_us), 0 }, MR_SEEK_AT_OR_AFTER, latest_us };
}

static bool advance(const join_op *self, cursor *walk, mr_ctx *ctx, stored_row *found)
{
    mr_state_entry entry;
    if (!mr_state_seek(self->op.state, &ctx->state, space_of(walk->side), walk->how, bytes_of(&walk->at), &entry))
        return false;
    memcpy(&walk->at, entry.subkey.data, sizeof walk->at);
    walk->how = MR_SEEK_AFTER;
    *found = (stored_row){ walk->at, entry.value };
    return be64toh(walk->at.order) <= be64toh(sortable(walk->latest_us));
}

/* Unpacks a stored row into the pair, and gives the origin that row's id. */
static void unpack(const join_op *self, uint32_t side, const stored_row *row, mr_value *pair, mr_ctx *ctx)
{
    mr_bytes packed = { row->value.data + 1, row->value.size - 1 };
    mr_bytes rest = mr_join_unpack(&self->plan->sides[side], packed, pair, &ctx->arena);
    if (MR_UNLIKELY(self->op.needs_row_ids))
        ctx->origin.id = rest.size == sizeof(uint64_t) ? mr_le64_load(rest.data) : row->at.sequence;
}

static mr_op *create(const mr_node *node, const mr_op_env *env)
{
    join_op *self = MR_NEW(join_op);
    self->plan = node->join.plan;
    self->gives_pairs = mr_join_gives_pairs(node->join.kind);
    self->sequence = mr_first_row_sequence();
    return &self->op;
}

static mr_route route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key)
{
    const mr_join_plan *plan = node->join.plan;
    size_t start = key->size;
    mr_join_key kind;
    mr_buf_byte(key, 0);
    if (!mr_join_append_key(plan, &plan->sides[port], row, &ctx->eval, key, &kind))
        return MR_ROUTE_FAILED;
    key->data[start] = (char)kind;
    return kind == MR_JOIN_KEY_USABLE || plan->sides[port].preserved ? MR_ROUTE_SEND : MR_ROUTE_DROP;
}

typedef enum { FOUND, EXHAUSTED, FAILED } outcome;

/* Finds the next match, and unpacks it into the pair. Its bytes stay in the arena. */
static outcome next_match(search *self, stored_row *match)
{
    mr_ctx *ctx = self->ctx;
    const mr_conjuncts *residual = &self->join->plan->residual;
    for (mr_arena_mark mark = mr_arena_here(&ctx->arena); advance(self->join, &self->others, ctx, match);) {
        bool passes;
        unpack(self->join, 1 - self->side, match, self->pair, ctx);
        mr_eval_begin(&ctx->eval, self->pair);
        if (!mr_join_test(residual, &ctx->eval, &passes))
            return FAILED;
        if (passes)
            return FOUND;
        mr_arena_rewind(&ctx->arena, mark);
        mr_pause(ctx);
    }
    return EXHAUSTED;
}

/* Handles a match that is already unpacked in the pair. */
static void take_match(search *self, const stored_row *match)
{
    mr_op *op = &self->join->op;
    mr_ctx *ctx = self->ctx;
    uint32_t other = 1 - self->side;
    self->matched = true;
    if (!self->join->gives_pairs) {
        /* One match settles a left row of a semi or anti join. */
        mr_state_delete(op->state, &ctx->state, space_of(other), bytes_of(&match->at));
    } else if (self->join->plan->sides[other].preserved && !match->value.data[0]) {
        *(char *)match->value.data = true;
        mr_state_put(op->state, &ctx->state, space_of(other), bytes_of(&match->at), match->value);
    }
    if (MR_UNLIKELY(op->needs_row_ids) && self->join->gives_pairs) /* The id is the same whichever row came first. */
        ctx->origin.id =
            self->side ? mr_id_combine(ctx->origin.id, self->row_id) : mr_id_combine(self->row_id, ctx->origin.id);
    if (op->node->join.kind != MR_JOIN_ANTI)
        mr_emit(op, self->pair, ctx);
}

/* Goes through the remaining matches. With `take` false, it only checks that the condition raises no error on them. */
static outcome run_through(search *self, bool take)
{
    mr_arena_mark mark = mr_arena_here(&self->ctx->arena);
    stored_row match;
    outcome result;
    while ((result = next_match(self, &match)) == FOUND) {
        if (take)
            take_match(self, &match);
        mr_arena_rewind(&self->ctx->arena, mark);
        mr_pause(self->ctx);
    }
    return result;
}

/* A row that raises an error must change and emit nothing, so all its pairs are tested first. The first matches are
 * kept meanwhile. Any beyond those are found a second time, which keeps the memory of a huge result small. */
static bool take_all_matches(search *self)
{
    mr_ctx *ctx = self->ctx;
    if (self->join->plan->residual.count == 0)
        return run_through(self, true) != FAILED;
    stored_row *kept = NULL, match;
    uint32_t count = 0;
    outcome result = FOUND;
    while (count < MATCHES_KEPT_MAX && (result = next_match(self, &match)) == FOUND)
        MR_ARENA_PUSH(&ctx->arena, kept, count, match);
    cursor rest = self->others;
    if (result == FAILED || (result == FOUND && run_through(self, false) == FAILED))
        return false;

    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    for (uint32_t i = 0; i < count; i++) {
        unpack(self->join, 1 - self->side, &kept[i], self->pair, ctx);
        take_match(self, &kept[i]);
        mr_arena_rewind(&ctx->arena, mark);
        mr_pause(ctx);
    }
    self->others = rest;
    return result == EXHAUSTED || run_through(self, true) != FAILED;
}

static bool find_matches(search *self)
{
    if (self->join->gives_pairs || self->side == 1)
        return take_all_matches(self);
    stored_row match;
    outcome result = next_match(self, &match);
    self->matched = result == FOUND;
    self->ctx->origin.id = self->row_id;
    if (self->matched && self->join->op.node->join.kind == MR_JOIN_SEMI)
        mr_emit(&self->join->op, self->pair, self->ctx);
    return result != FAILED;
}

/* Leaves *time as it is if the plan has no expression for it. */
static inline bool evaluate(mr_row_time moment, mr_eval *eval, mr_value *time)
{
    if (!moment.expr)
        return true;
    if (!mr_expr_eval(moment.expr, eval, time))
        return false;
    if (!time->null)
        time->integer = mr_add_saturating(time->integer, moment.plus_us);
    return true;
}

static bool shares_timers(const join_op *self, uint32_t side)
{
    return self->gives_pairs && !self->plan->sides[side].preserved;
}

static void store(join_op *self, const mr_value *row, int64_t order_us, bool matched, mr_ctx *ctx)
{
    const mr_join_side *side = &self->plan->sides[ctx->port];
    mr_buf value = { .arena = &ctx->arena };
    mr_buf_byte(&value, (char)matched);
    for (uint32_t i = 0; i < side->stored_count; i++)
        mr_pack_value(&value, side->schema->fields[side->stored[i]].type, &row[side->stored[i]]);
    if (MR_UNLIKELY(self->op.needs_row_ids))
        mr_buf_append(&value, &(uint64_t){ htole64(ctx->origin.id) }, sizeof(uint64_t));
    subkey at = { sortable(order_us), sortable(self->sequence++) };
    mr_state *state = self->op.state;
    int64_t expiry_us = mr_add_saturating(order_us, side->keep_us);
    mr_space space = space_of(ctx->port);
    bool needs_timer = side->expires && !(shares_timers(self, ctx->port) &&
                                          mr_state_knows_earlier(state, &ctx->state, space, bytes_of(&at)));
    if (needs_timer && (matched || !side->preserved)) {
        mr_state_put_expiring(state, &ctx->state, space, bytes_of(&at), mr_buf_bytes(&value), expiry_us);
        return;
    }
    mr_state_put(state, &ctx->state, space, bytes_of(&at), mr_buf_bytes(&value));
    if (needs_timer)
        mr_state_set_timer(state, &ctx->state, expiry_us);
}

/* False on an error. A time that is null matches nothing, since the condition compares it. */
static bool join_row(join_op *self, const mr_value *row, mr_ctx *ctx)
{
    const mr_join_side *own = &self->plan->sides[ctx->port], *other = &self->plan->sides[1 - ctx->port];
    mr_join_key key = (mr_join_key)ctx->state.key.bytes.data[0];
    mr_value order = key == MR_JOIN_KEY_FILTERED ? MR_NULL : MR_INTEGER(0);
    mr_value earliest = MR_INTEGER(INT64_MIN), latest = MR_INTEGER(INT64_MAX);
    if (!order.null &&
        !(evaluate((mr_row_time){ own->order }, &ctx->eval, &order) &&
          evaluate(other->earliest, &ctx->eval, &earliest) && evaluate(other->latest, &ctx->eval, &latest)))
        return false;

    bool has_watermark = ctx->watermark_us != MR_TIME_NONE;
    search hunt = { self, ctx, ctx->port, mr_join_pair(self->plan, ctx->port, row, &ctx->arena) };
    if (MR_UNLIKELY(self->op.needs_row_ids))
        hunt.row_id = mr_id_combine(mr_row_id(&self->op, ctx), ctx->port);
    if (key == MR_JOIN_KEY_USABLE && !order.null && !earliest.null && !latest.null) {
        /* Rows that have expired may still be there, waiting for their timers. */
        if (other->expires && has_watermark)
            earliest.integer = MR_MAX(earliest.integer, mr_add_saturating(ctx->watermark_us, 1 - other->keep_us));
        hunt.others = cursor_over(1 - ctx->port, earliest.integer, latest.integer);
        if (!find_matches(&hunt))
            return false;
    }

    ctx->origin.id = hunt.row_id;
    bool is_settled =
        order.null || (hunt.matched && !self->gives_pairs && ctx->port == 0) ||
        (own->expires && has_watermark && mr_add_saturating(order.integer, own->keep_us) <= ctx->watermark_us);
    if (!is_settled) {
        store(self, row, order.integer, hunt.matched, ctx);
    } else if (own->preserved && !hunt.matched) {
        mr_join_clear(other, hunt.pair);
        mr_emit(&self->op, hunt.pair, ctx);
    }
    return true;
}

static void on_row(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    join_op *self = (join_op *)op;
    const mr_join_side *side = &self->plan->sides[ctx->port];
    mr_value time = MR_NULL;
    mr_eval_begin(&ctx->eval, row);
    bool is_sound = evaluate(side->late, &ctx->eval, &time);
    if (is_sound && !time.null && time.integer <= ctx->watermark_us && ctx->watermark_us != MR_TIME_NONE)
        mr_late(op, row, mr_add_saturating(time.integer, -side->late.plus_us), ctx);
    else if (!is_sound || !join_row(self, row, ctx))
        mr_reject(op, side->schema, row, ctx);
}

static void expire(join_op *self, uint32_t side, int64_t order_us, mr_ctx *ctx)
{
    mr_value *pair = self->plan->sides[side].preserved ? mr_join_pair(self->plan, side, NULL, &ctx->arena) : NULL;
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    cursor walk = cursor_over(side, order_us, order_us);
    for (stored_row row; advance(self, &walk, ctx, &row); mr_pause(ctx)) {
        mr_state_delete(self->op.state, &ctx->state, space_of(side), bytes_of(&row.at));
        if (pair && !row.value.data[0]) {
            unpack(self, side, &row, pair, ctx);
            mr_emit(&self->op, pair, ctx);
        }
        mr_arena_rewind(&ctx->arena, mark);
    }
}

/* Drops all the rows from this time on that have expired. If there were any, the next one needs a timer. */
static void expire_in_bulk(join_op *self, uint32_t side, int64_t order_us, mr_ctx *ctx)
{
    mr_arena_mark mark = mr_arena_here(&ctx->arena);
    cursor walk = cursor_over(side, order_us, INT64_MAX);
    bool has_dropped = false;
    for (stored_row row; advance(self, &walk, ctx, &row); mr_pause(ctx)) {
        int64_t expiry_us = mr_add_saturating(mr_key_read_int(&(mr_bytes){ (const char *)&row.at, sizeof row.at }),
                                              self->plan->sides[side].keep_us);
        if (expiry_us > ctx->watermark_us) {
            if (has_dropped)
                mr_state_set_timer(self->op.state, &ctx->state, expiry_us);
            return;
        }
        mr_state_delete(self->op.state, &ctx->state, space_of(side), bytes_of(&row.at));
        has_dropped = true;
        mr_arena_rewind(&ctx->arena, mark);
    }
}

static void on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx)
{
    join_op *self = (join_op *)op;
    for (uint32_t side = 0; side < 2; side++) {
        int64_t order_us = mr_add_saturating(time_us, -self->plan->sides[side].keep_us);
        if (self->plan->sides[side].expires)
            (shares_timers(self, side) ? expire_in_bulk : expire)(self, side, order_us, ctx);
    }
}

/* For state.ttl. A side whose rows expire by time is left to its timers, which may have outer rows to emit. */
static bool forget(mr_op *op, mr_ctx *ctx)
{
    for (uint32_t side = 0; side < 2; side++)
        if (!((join_op *)op)->plan->sides[side].expires)
            mr_section_clear(&(mr_section){ op->state, ctx, space_of(side) });
    return true;
}

const mr_op_class *mr_join_class(const mr_node *node)
{
    static const mr_op_class class = {
        .create = create, .route = route, .on_row = on_row, .on_timer = on_timer, .forget = forget
    };
    return &class;
}
