/* An input gate's watermarks and progress by channel, and the messages that it pushes to its keyed stage. */
#include "cluster/input_gate/gate.h"

static void find_watermark(const mr_input_gate *self, mr_gate_edge *at)
{
    at->watermark_us = MR_TIME_END;
    for (uint32_t i = 0; i < self->task_count; i++)
        at->watermark_us = MR_MIN(at->watermark_us, at->channels[i].watermark_us);
}

/* A restarted sender's lower watermark is ignored. Only an idle channel (MR_TIME_ANY) may go back, when its task gains
 * a partition. */
void mr_gate_note_watermark(const mr_input_gate *self, mr_gate_edge *at, uint64_t sender, int64_t watermark_us)
{
    int64_t before_us = at->channels[sender].watermark_us;
    if (watermark_us == before_us || (watermark_us < before_us && before_us != MR_TIME_ANY))
        return;
    at->channels[sender].watermark_us = watermark_us;
    if (before_us == at->watermark_us || watermark_us < before_us)
        find_watermark(self, at);
}

bool mr_gate_push(mr_input_gate *self, mr_gate_edge *at, mr_envelope *envelope, size_t size)
{
    envelope->watermark_us = at->watermark_us;
    if (!mr_ring_push(at->ring, (mr_bytes){ (const char *)envelope, size }))
        return false;
    at->pushed_watermark_us = at->watermark_us;
    self->shuffle->worker->progress++;
    return true;
}

bool mr_gate_push_control(mr_input_gate *self, mr_gate_edge *at, mr_message_kind kind, uint64_t epoch)
{
    return mr_gate_push(self, at, &(mr_envelope){ .kind = kind, .hash = epoch }, offsetof(mr_envelope, origin));
}

bool mr_gate_push_progress(mr_input_gate *self, mr_gate_edge *at)
{
    int64_t progress_us = MR_TIME_END;
    for (uint32_t i = 0; i < self->task_count; i++)
        progress_us = MR_MIN(progress_us, at->channels[i].progress_us);
    if (progress_us != at->pushed_progress_us &&
        !mr_gate_push_control(self, at, MR_MESSAGE_PROGRESS, (uint64_t)progress_us))
        return false;
    at->pushed_progress_us = progress_us;
    return true;
}

bool mr_input_gate_take_local(mr_input_gate *self, uint32_t shuffle_edge, mr_bytes message)
{
    mr_gate_edge *at = &self->edges[shuffle_edge];
    mr_envelope *envelope = (mr_envelope *)message.data;
    int64_t own_us = envelope->watermark_us;
    mr_gate_note_watermark(self, at, self->index, own_us);
    bool taken = mr_gate_push(self, at, envelope, message.size);
    envelope->watermark_us = own_us;
    return taken;
}
