/* rt/changes/change.h: how a changing result moves from one keyed operator to the next.
 *
 *     mr_emit_change(before, after) ─► the chain runs for `before`, then for `after` ─► exchange ─► on_change
 *
 * The filters, projections and generators of the chain know nothing of signs. What reaches the exchange is held until
 * both halves have run, and is then sent:
 *
 *   - A row that goes and a row that comes travel as one message if they have the same key, and not at all if they are
 *     alike. Otherwise they part, and either may arrive first. A row's retraction never overtakes the row itself.
 *   - If the chain or the next operator's `route` rejects `after`, nothing is sent, and `before` stands in for it until
 *     it changes again. So `route` should try whatever the operator will evaluate on that row alone.
 *   - If a later stage rejects a row, the table takes the whole update back (rt/changes/rollback.h).
 *   - If the node `remembers`, what was sent is kept, and a retraction takes back just that. That makes rand(), the
 *     clock, users' functions and joined tables right.
 *
 * The last two use MR_SPACE_SENT of the emitting operator, so a row must be retracted under the key that emitted it.
 * An operator must ignore the retraction of a row that it does not hold, since state.ttl may have dropped it. */
#pragma once

#include "rt/op.h"

enum { MR_SPACE_SENT = MR_SPACE_ORDERED - 1 }; /* Stored format, beside those of rt/ops/spaces.h. */

/* For a keyed operator whose node is MR_EMIT_CHANGES. Either row may be NULL. `before` must equal, in its live columns,
 * a row that was emitted earlier. */
void mr_emit_change(mr_op *op, const mr_value *before, const mr_value *after, mr_ctx *ctx);

/* The operator is dropping a row that it emitted, and will never retract it. */
void mr_forget_change(mr_op *op, const mr_value *row, mr_ctx *ctx);

/* The `on_row` of a class that has `on_change`. */
void mr_on_insert(mr_op *op, const mr_value *row, mr_ctx *ctx);

/* The rest is for the runtime. A message's `port` is the number of the input, plus one of these unless it inserts. */
enum { MR_PORT_INPUT = 1, MR_PORT_RETRACTS = 2, MR_PORT_UPDATES = 4 }; /* Stored format. An update has two rows. */

/* Whether the node can take a message with this port, which another version of the pipeline may have sent. */
static inline bool mr_takes_port(const mr_node *keyed, uint64_t port)
{
    uint64_t input = port & MR_PORT_INPUT;
    return input < keyed->input_count &&
           (port == input || (port <= MR_PORT_UPDATES + input && keyed->inputs[input]->changes == MR_RETRACTIONS));
}

typedef struct mr_staged_change {
    const mr_value *row; /* As it was emitted. */
    bool is_retracting;  /* The row was rejected when it came, if at all, and is not reported again. */
    bool has_failed;
    /* The record to blame if it fails. NULL if the row that it replaces has been failing since an earlier step. */
    const mr_origin *culprit;
} mr_staged_change;

struct mr_stage;
/* The last operator of a chain that leads from a changing `input` into `keyed`. */
mr_op *mr_change_exchange_create(struct mr_stage *stage, const mr_node *keyed, const mr_node *input);
/* Calls the operator with the packed rows of a message that retracts or updates. ctx->port is the message's. */
void mr_run_change(mr_op *op, mr_bytes packed, mr_ctx *ctx);
