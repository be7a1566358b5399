#include "rt/keyed/lockstep.h"

#include "rt/keyed/stage.h"

enum { ROUNDS_IN_A_SLICE = 64 };

static bool shows_every_change(const mr_node *node, bool is_dry_run)
{
    return node->steps == MR_STEPS_WHOLE &&
           (is_dry_run || (node->kind == MR_NODE_CHANGES && node->changes != MR_UPSERTS));
}

bool mr_needs_lockstep(const mr_graph *graph, bool is_dry_run)
{
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (shows_every_change(graph->nodes[id], is_dry_run))
            return true;
    return false;
}

void mr_lockstep_start(mr_worker *worker)
{
    const mr_job *job = worker->job;
    bool is_dry_run = job->config.clock->manual && job->config.available_now;
    if (job->config.worker_count > 1 || job->config.is_partial)
        return;
    for (uint32_t last = 0; last < job->topology.stage_count; last++) {
        const mr_stage_plan *plan = &job->topology.stages[last];
        if (!shows_every_change(plan->heads[0], is_dry_run) || plan->heads[0]->query->reads_system)
            continue;
        worker->in_lockstep = worker->stages[last]->in_lockstep = true;
        for (uint32_t i = 0; i < last; i++)
            worker->stages[i]->in_lockstep |= plan->upstream[i];
    }
}

static mr_keyed_stage *keyed_in_lockstep(mr_stage *stage)
{
    return stage->in_lockstep && stage->plan->kind == MR_STAGE_KEYED ? (mr_keyed_stage *)stage : NULL;
}

/* A channel at a barrier does not count. Its later messages cannot be read until the current turn is over. */
static bool has_messages(const mr_inbox *inbox)
{
    mr_bytes message;
    for (const mr_channel_in *channel = inbox->channels; channel < inbox->channels + inbox->channel_count; channel++)
        if (!channel->at_barrier && mr_ring_peek(channel->ring, &message))
            return true;
    return false;
}

static bool has_finished_turn(const mr_keyed_stage *self)
{
    return mr_keyed_has_finished_calls(self) &&
           (self->stage.awaits_turn || (!mr_keyed_has_due_rows(self) && !has_messages(&self->inbox)));
}

static bool is_at_rest(mr_stage *stage)
{
    const mr_keyed_stage *keyed = keyed_in_lockstep(stage);
    if (!keyed)
        return !stage->in_lockstep || !stage->is_within_slice;
    return (keyed->between_slices || !keyed->fibers.dispatcher) && !keyed->step.is_open && has_finished_turn(keyed);
}

bool mr_keyed_turn_is_over(const mr_keyed_stage *self)
{
    const mr_stage_plan *plan = self->stage.plan;
    for (uint32_t i = 0; i < plan->index; i++)
        if (plan->upstream[i] && !is_at_rest(self->stage.worker->stages[i]))
            return false;
    return has_finished_turn(self);
}

int64_t mr_keyed_time_in_turn(mr_keyed_stage *self, int64_t time_us)
{
    mr_keyed_turn *turn = &self->turn;
    int64_t timer_us = mr_state_next_timer_us(self->op->state);
    if (time_us <= MR_MAX(turn->time_us, self->time_us) || timer_us > time_us)
        return time_us;
    self->stage.awaits_turn = true;
    turn->next_time_us = time_us;
    turn->next = (mr_origin){ .order_us = mr_order_of(mr_add_saturating(timer_us, self->order.trail_us - 1)) };
    return MR_MAX(self->time_us, turn->time_us);
}

static bool is_same_turn(const mr_origin *a, const mr_origin *b)
{
    return a->order_us == b->order_us && a->offset == b->offset && a->sent_us == b->sent_us &&
           !a->partition == !b->partition;
}

/* The timers that a record makes due are among its effects. */
static void admit_record(mr_keyed_stage *self, const mr_origin *origin)
{
    if (origin->order_us && origin->partition)
        self->turn.time_us = MR_MAX(self->turn.time_us, mr_add_saturating(origin->order_us, -self->order.trail_us));
}

bool mr_keyed_takes_turn(mr_keyed_stage *self, const mr_envelope *envelope)
{
    const mr_origin *origin = &envelope->origin, *own = &self->turn.own;
    if (self->stage.awaits_turn)
        return false;
    if (envelope->kind != MR_MESSAGE_ROW)
        return true;
    if (!self->order.is_releasing || (is_same_turn(own, origin) && own->partition == origin->partition)) {
        admit_record(self, origin);
        return true;
    }
    self->stage.awaits_turn = true;
    self->turn.next = *origin;
    self->turn.next_time_us = MR_TIME_NONE;
    return false;
}

/* Returns the earliest turn that a keyed stage waits for, or NULL. */
static const mr_origin *find_earliest(mr_worker *worker)
{
    const mr_origin *earliest = NULL;
    for (uint32_t i = 0; i < worker->job->topology.stage_count; i++) {
        const mr_keyed_stage *keyed = keyed_in_lockstep(worker->stages[i]);
        if (keyed && keyed->stage.awaits_turn && (!earliest || keyed->turn.next.order_us <= earliest->order_us))
            earliest = &keyed->turn.next;
    }
    return earliest;
}

/* Stages that hold rows of the same record share its turn. False if none waits. */
static bool give_turn_to_earliest(mr_worker *worker)
{
    const mr_origin *earliest = find_earliest(worker);
    for (uint32_t i = 0; earliest && i < worker->job->topology.stage_count; i++) {
        mr_keyed_stage *keyed = keyed_in_lockstep(worker->stages[i]);
        if (!keyed || !keyed->stage.awaits_turn || !is_same_turn(&keyed->turn.next, earliest))
            continue;
        keyed->stage.awaits_turn = false;
        keyed->turn.own = keyed->turn.next;
        keyed->turn.time_us = MR_MAX(keyed->turn.time_us, keyed->turn.next_time_us);
        worker->progress++;
    }
    return earliest;
}

/* The turn goes to the first source that has a record, starting after the one that had the last. */
static void poll_sources(mr_worker *worker, bool may_read)
{
    uint32_t count = worker->job->topology.stage_count, first = worker->next_in_turn;
    for (uint32_t i = 0; i < count; i++) {
        mr_stage *stage = worker->stages[(first + i) % count];
        if (!stage->in_lockstep || stage->plan->kind != MR_STAGE_SOURCE)
            continue;
        uint64_t read = worker->totals.read;
        stage->awaits_turn = !may_read && stage->plan->heads[0]->streaming; /* All static rows are one turn. */
        stage->poll(stage);
        if (read != worker->totals.read || stage->is_within_slice) {
            may_read = false;
            worker->next_in_turn = stage->plan->index + 1;
        }
    }
}

static bool all_are_at_rest(mr_worker *worker)
{
    for (uint32_t i = 0; i < worker->job->topology.stage_count; i++)
        if (!is_at_rest(worker->stages[i]))
            return false;
    return true;
}

void mr_lockstep_poll(mr_worker *worker)
{
    bool is_over = all_are_at_rest(worker);
    for (int round = 0; round < ROUNDS_IN_A_SLICE; round++) {
        uint64_t progress = worker->progress;
        bool may_read = is_over && !give_turn_to_earliest(worker);
        poll_sources(worker, may_read);
        for (uint32_t i = 0; i < worker->job->topology.stage_count; i++)
            if (keyed_in_lockstep(worker->stages[i]))
                worker->stages[i]->poll(worker->stages[i]);
        is_over = all_are_at_rest(worker);
        if (worker->progress == progress && (!is_over || (may_read && !find_earliest(worker))))
            return;
    }
}
