/* rt/op.h: an operator, and what it may ask of the runtime.
 *
 * Every call runs on a fiber, so an operator is written as straight code that yields and resumes inside mr_emit (the
 * next stage is full), a state read (the key is cold) and mr_pause (its time slice is over). Meanwhile the same
 * operator may be called for another key, never for the same one. So whatever must outlast such a point lives on the
 * stack or in ctx->arena, not in the operator. A suspended call may never resume, and so must own nothing else.
 *
 * To add an operator, start at sql/node_kinds.h. rt/ops/dedup.c is the smallest example with state.
 *
 * An operator evaluates all that can fail before it changes state. It reports a bad row itself, and returns. */
#pragma once

#include "base/fiber.h"
#include "connectors/connector.h"
#include "state/state.h"

typedef struct mr_op mr_op;

/* One call chain: a record, an exchanged row, a timer or the end of a step. */
typedef struct {
    mr_arena arena; /* Reset after the chain. A loop that emits many rows rewinds it after each. */
    mr_eval eval;   /* On this arena and error. Emitting reuses it, so begin again afterwards. */
    mr_error error;
    mr_origin origin;
    mr_state_caller state; /* For keyed operators. Holds the key of the row or timer; empty in on_step_end. */
    uint32_t port;         /* Which of the node's inputs the row came from. */
    /* For keyed operators: the watermark when the row arrived, or the clock for a node that is on_clock.
     * Rows may overtake timers that are due at or before it, so state that it has closed may still be there. */
    int64_t watermark_us;
    bool is_rehearsal;               /* The row will come again, as rt/lookahead.h says. */
    bool is_delete;                  /* For an upsert sink: the row's key has left the result. */
    struct mr_staged_change *change; /* While mr_emit_change runs the chain. Otherwise NULL. */
    mr_buf staged;                   /* What that call has yet to send. */
} mr_ctx;

typedef struct {
    const mr_settings *settings;
    const struct mr_side_table *joined_table; /* For a TABLE_JOIN. */
    uint32_t worker;
} mr_op_env;

typedef enum {
    MR_ROUTE_SEND,
    MR_ROUTE_DROP,
    MR_ROUTE_FAILED, /* ctx->error says why, and the row is rejected. */
} mr_route;

typedef struct mr_op_class {
    /* Returns a zeroed heap block that starts with an mr_op, which the runtime fills in and later frees. */
    mr_op *(*create)(const mr_node *node, const mr_op_env *env);
    /* Keyed operators: appends the row's key. Runs on the sender, before the exchange. NULL gives all rows the empty
     * key, and so one worker. */
    mr_route (*route)(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key);
    void (*on_row)(mr_op *op, const mr_value *row, mr_ctx *ctx); /* Borrows the row. */
    /* May also be called for a timer that was cancelled or overtaken while its key was busy. */
    void (*on_timer)(mr_op *op, int64_t time_us, mr_ctx *ctx);
    /* As node->steps says, and before a checkpoint if a step is open. No other call of this operator is under way.
     * For MR_STEPS_ALWAYS and MR_STEPS_END, only the owner of the empty key gets it. */
    void (*on_step_end)(mr_op *op, mr_ctx *ctx);
    void (*destroy)(mr_op *op);              /* Frees what the block points to. */
    bool (*start)(mr_op *op, mr_error *err); /* Once all of its worker's stages are made. May block. */
    /* Keyed operators with a changing input, whose `on_row` is mr_on_insert: rt/changes/change.h. One row may be NULL.
     */
    void (*on_change)(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx);
    /* For a node with state.ttl (rt/ttl.h): deletes the key's state. False if that must wait, with nothing deleted. */
    bool (*forget)(mr_op *op, mr_ctx *ctx);
    /* Keyed operators: the stage is about to seal this epoch of the store. It may take any key. */
    void (*on_checkpoint)(mr_op *op, uint64_t store_epoch, mr_ctx *ctx);
    /* Keyed operators: after each slice, if no other call is under way. It may take any key. */
    void (*on_poll)(mr_op *op, mr_ctx *ctx);
} mr_op_class;

struct mr_op {
    void (*on_row)(mr_op *op, const mr_value *row, mr_ctx *ctx);
    const mr_op_class *class;
    const mr_node *node;
    mr_op *next;
    mr_state *state;       /* Keyed operators. */
    uint32_t asking_round; /* Of a call in another process: its place among those in its chain, from 1. */
    bool needs_row_ids;    /* See rt/row_ids.h. */
    /* For rt/metrics/report.h: */
    uint64_t emitted, rejected, late;
    const char *error_class;
};

static inline void mr_emit(mr_op *op, const mr_value *row, mr_ctx *ctx)
{
    op->emitted += !ctx->is_rehearsal;
    op->next->on_row(op->next, row, ctx);
}

/* As mr_emit. Returns whether the row, or any made from it, reached the next keyed operator. */
bool mr_emit_to_exchange(mr_op *op, const mr_value *row, mr_ctx *ctx);

/* Call in each turn of a loop that may be long. It costs a few instructions, and now and then lets other work run. */
void mr_pause(mr_ctx *ctx);

/* Keyed operators: lets the rows that have piled up for this key queue behind this call, then takes the next of them,
 * with its origin and watermark. NULL if there is none. */
void mr_let_rows_gather(mr_ctx *ctx);
const mr_value *mr_next_row_of_key(mr_ctx *ctx);

/* Keyed operators: returns the time up to which this row may have overtaken timers, or MR_TIME_NONE if it has overtaken
 * none. */
int64_t mr_overtaken_timers_us(mr_ctx *ctx);

/* Emits the row of a GENERATE once for each struct in `made`, with that struct's fields added. */
void mr_emit_generated(mr_op *op, const mr_value *row, mr_value made, mr_ctx *ctx);

/* ctx->error was raised on this row, whose columns `schema` describes. */
void mr_reject(mr_op *op, const mr_type *schema, const mr_value *row, mr_ctx *ctx);

/* The row, of input ctx->port, came too late for ctx->watermark_us. Call once for it. */
void mr_late(mr_op *op, const mr_value *row, int64_t time_us, mr_ctx *ctx);

/* ctx->error must stop the pipeline. Never returns. */
__attribute__((noreturn)) void mr_abort(mr_ctx *ctx);

/* Each row of sql/node_kinds.h names a function in rt/ops/ that picks the class which suits a node of that kind. */
#define MR_DECLARE_CLASS_OF(kind, planning, class_of) const mr_op_class *class_of(const mr_node *node);
MR_NODE_KINDS(MR_DECLARE_CLASS_OF)
const mr_op_class *mr_op_class_of(const mr_node *node);
const mr_op_class *mr_op_own_class(const mr_node *node); /* The same, without what state.ttl puts around it. */

/* Computes the live columns of one of the projections of a PROJECT, EXPAND or VALUES node. */
MR_MUST_USE bool mr_project(const mr_node *node, uint32_t projection, mr_eval *eval, mr_value *out);

/* A timestamp itself, or a window's end. MR_TIME_END for null. */
int64_t mr_closing_time(const mr_type *type, const mr_value *value);

/* Whether a watermark has reached a time. MR_TIME_END is never reached. */
static inline bool mr_time_has_passed(int64_t time_us, int64_t watermark_us)
{
    return time_us <= watermark_us && time_us != MR_TIME_END && watermark_us != MR_TIME_NONE;
}

uint64_t mr_id_combine(uint64_t first, uint64_t second); /* Never 0. See rt/row_ids.h. */

/* Gives row ids to the rows that this keyed operator emits next. `which` tells their result from the key's others. */
static inline void mr_identify_result(const mr_op *op, mr_ctx *ctx, uint64_t which)
{
    if (MR_UNLIKELY(op->needs_row_ids))
        ctx->origin.id = mr_id_combine(mr_id_combine(ctx->state.key.hash, op->node->id), which);
}

/* Whether the checkpoint that the job started from has this operator. Call it in `start`. */
bool mr_op_was_restored(const mr_op *op);

/* A section is the entries of one space of state whose subkeys share a prefix. Subkeys here leave the prefix out, and
 * loops over a section run in constant memory. */
typedef struct {
    mr_state *state;
    mr_ctx *ctx;
    mr_space space;
    mr_bytes prefix;
    struct mr_bundle *bundle; /* Or NULL. With one, any call may wait as a read does. */
} mr_section;

/* rt/ops/bundle.h, for the functions below. These subkeys have the prefix. */
bool mr_bundle_get(const mr_section *section, mr_bytes subkey, mr_bytes *value);
void mr_bundle_put(const mr_section *section, mr_bytes subkey, mr_bytes value);
void mr_bundle_delete(const mr_section *section, mr_bytes subkey);
bool mr_bundle_seek(const mr_section *section, mr_seek how, mr_bytes subkey, mr_state_entry *found);

/* A class's `route`, for a key that is a list of expressions. */
mr_route mr_route_by(mr_expr *const *exprs, uint32_t count, const mr_value *row, mr_ctx *ctx, mr_buf *key);

mr_bytes mr_subkey_join(mr_ctx *ctx, mr_bytes first, mr_bytes second);
mr_bytes mr_subkey_number(mr_ctx *ctx, mr_bytes first, int64_t second);
mr_bytes mr_subkey_index(mr_ctx *ctx, mr_bytes first, int64_t second); /* The subkey is shorter, but does not sort. */
mr_bytes mr_subkey_after(mr_ctx *ctx, mr_bytes subkey);                /* The least that is greater. */

static inline mr_bytes mr_section_subkey(const mr_section *section, mr_bytes subkey)
{
    if (!section->prefix.size)
        return subkey;
    return subkey.size ? mr_subkey_join(section->ctx, section->prefix, subkey) : section->prefix;
}

static inline bool mr_section_get(const mr_section *section, mr_bytes subkey, mr_bytes *value)
{
    subkey = mr_section_subkey(section, subkey);
    return section->bundle ? mr_bundle_get(section, subkey, value)
                           : mr_state_get(section->state, &section->ctx->state, section->space, subkey, value);
}

static inline void mr_section_put(const mr_section *section, mr_bytes subkey, mr_bytes value)
{
    subkey = mr_section_subkey(section, subkey);
    if (section->bundle)
        mr_bundle_put(section, subkey, value);
    else
        mr_state_put(section->state, &section->ctx->state, section->space, subkey, value);
}

static inline void mr_section_delete(const mr_section *section, mr_bytes subkey)
{
    subkey = mr_section_subkey(section, subkey);
    if (section->bundle)
        mr_bundle_delete(section, subkey);
    else
        mr_state_delete(section->state, &section->ctx->state, section->space, subkey);
}

/* `how` may be anything but MR_SEEK_LAST. */
bool mr_section_seek(const mr_section *section, mr_seek how, mr_bytes subkey, mr_state_entry *found);
void mr_section_clear(const mr_section *section);
void mr_section_delete_before(const mr_section *section, mr_bytes subkey);

/* Frees what a long loop allocates as it goes, with mr_laps_next. */
typedef struct {
    mr_ctx *ctx;
    mr_arena_mark mark;
    size_t held;
} mr_laps;

static inline mr_laps mr_laps_begin(mr_ctx *ctx)
{
    return (mr_laps){ ctx, mr_arena_here(&ctx->arena), ctx->arena.held };
}

/* Short loops, which are nearly all, never free anything. */
static inline bool mr_laps_will_free(const mr_laps *laps)
{
    enum { GARBAGE_BYTES_MAX = 128 << 10 };
    return laps->ctx->arena.held > laps->held + GARBAGE_BYTES_MAX;
}

/* Call between turns. Pauses, and may free all that the loop has allocated, except `kept`, which then moves. */
void mr_laps_next(const mr_laps *laps, mr_bytes *kept, size_t count);

/*   for (mr_scan scan = mr_scan_all(&section); mr_scan_next(&scan);)
 * What a turn allocates lasts only for that turn, unless it is left in `kept`. */
typedef struct {
    const mr_section *section;
    mr_laps laps;
    mr_seek how;
    mr_state_entry at;
    mr_bytes kept;
} mr_scan;

/* Runs backwards if `how` looks backwards. */
static inline mr_scan mr_scan_from(const mr_section *section, mr_seek how, mr_bytes subkey)
{
    return (mr_scan){ section, mr_laps_begin(section->ctx), how, { .subkey = subkey } };
}

static inline mr_scan mr_scan_all(const mr_section *section)
{
    return mr_scan_from(section, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY);
}

bool mr_scan_next(mr_scan *scan);

static inline bool mr_scan_next_before(mr_scan *scan, mr_bytes end)
{
    return mr_scan_next(scan) && mr_bytes_compare(scan->at.subkey, end) < 0;
}

/* The rest is for an operator or a writer that waits for another process. All calls are made on the worker. */
typedef struct mr_worker mr_worker;

/* Something outside the worker that its operators wait for. It is polled after each pass, and closed after them. */
typedef struct mr_helper mr_helper;
struct mr_helper {
    bool (*poll)(mr_helper *helper, mr_error *err);
    void (*close)(mr_helper *helper);
    mr_helper *next;
};

typedef struct {
    uint32_t number; /* Differs for each of the pipeline's workers, on any machine. */
    mr_loop *loop;
    const mr_settings *settings;
    const _Atomic bool *stopping;
    uint64_t restored_epoch; /* The epoch of the checkpoint that the job started from. */
    mr_helper **helpers;     /* The head of the worker's list. */
} mr_worker_env;

mr_worker *mr_worker_current(void); /* The calling thread's, or NULL. */
mr_worker_env mr_worker_env_of(mr_worker *worker);
void mr_worker_note_progress(mr_worker *worker); /* The worker makes another pass before it sleeps. */
/* Work is unfinished. The worker's next pass comes at `due_ns` at the latest, unless that is 0. */
void mr_worker_note_waiting(mr_worker *worker, int64_t due_ns);
void mr_worker_request_checkpoint(mr_worker *worker);

mr_fiber *mr_fiber_of(mr_ctx *ctx); /* A call that suspends it is resumed on the worker's next pass. */

/* Where a call chain stands in its stage's lookahead (rt/lookahead.h). */
typedef struct {
    uint64_t batch;    /* Changes with each batch of records. */
    uint32_t round;    /* 0 when the rows run for real. */
    uint32_t *awaited; /* The round ends when this count of unanswered requests is 0. */
} mr_lookahead_round;

mr_lookahead_round mr_lookahead_round_of(mr_ctx *ctx);
