/* Messages lie end to end, each behind a frame:
 *
 *     tail              head      written
 *      ▼                 ▼           ▼
 *   ...[frame|message][frame|message][frame|message].....[SKIP........]
 *
 * A message never wraps: a SKIP frame fills the end. One that is larger than a quarter of the ring goes on the heap,
 * and its frame still takes a quarter, so that a ring holds at most four such. Positions only grow. */
#include "rt/exchange/ring.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/prefetch.h"

enum { SKIP = UINT32_MAX, PREFETCH_BYTES = 1024 };

typedef struct {
    uint32_t size;   /* Of the message, or SKIP. */
    uint32_t stride; /* To the next frame. */
} frame;

struct mr_ring {
    char *data;
    size_t capacity;
    _Alignas(MR_CACHE_LINE) uint64_t written, tail_seen;
    _Alignas(MR_CACHE_LINE) uint64_t read, head_seen;
    _Alignas(MR_CACHE_LINE) _Atomic uint64_t head;
    _Alignas(MR_CACHE_LINE) _Atomic uint64_t tail;
    _Atomic bool producer_waits;
};

mr_ring *mr_ring_create(size_t capacity)
{
    MR_ASSERT(capacity >= 256 && (capacity & (capacity - 1)) == 0);
    mr_ring *ring = mr_calloc_aligned(1, sizeof *ring);
    ring->data = mr_malloc(capacity);
    ring->capacity = capacity;
    return ring;
}

void mr_ring_destroy(mr_ring *ring)
{
    if (!ring)
        return;
    mr_ring_publish(ring);
    for (mr_bytes message; mr_ring_peek(ring, &message);)
        mr_ring_pop(ring);
    free(ring->data);
    free(ring);
}

static frame *frame_at(const mr_ring *ring, uint64_t position)
{
    return (frame *)(ring->data + (position & (ring->capacity - 1)));
}

static bool goes_on_heap(const mr_ring *ring, size_t size)
{
    return size + sizeof(frame) > ring->capacity / 4;
}

static bool has_room(mr_ring *ring, size_t needed)
{
    if (MR_LIKELY(ring->written + needed - ring->tail_seen <= ring->capacity))
        return true;
    ring->tail_seen = atomic_load(&ring->tail);
    if (ring->written + needed - ring->tail_seen <= ring->capacity)
        return true;
    /* Either the consumer sees the flag, or this sees its release. */
    atomic_store(&ring->producer_waits, true);
    ring->tail_seen = atomic_load(&ring->tail);
    return ring->written + needed - ring->tail_seen <= ring->capacity;
}

void *mr_ring_claim(mr_ring *ring, size_t size)
{
    MR_ASSERT(size < SKIP);
    bool on_heap = goes_on_heap(ring, size);
    size_t stride = on_heap ? ring->capacity / 4 : (sizeof(frame) + size + 7) & ~(size_t)7;
    size_t to_end = ring->capacity - (ring->written & (ring->capacity - 1));
    size_t skipped = stride > to_end ? to_end : 0;
    if (!has_room(ring, skipped + stride))
        return NULL;
    if (skipped)
        *frame_at(ring, ring->written) = (frame){ SKIP, (uint32_t)skipped };

    frame *at = frame_at(ring, ring->written + skipped);
    *at = (frame){ (uint32_t)size, (uint32_t)stride };
    void *body = at + 1;
    if (on_heap)
        body = *(void **)body = mr_malloc(size);
    ring->written += skipped + stride;
    return body;
}

bool mr_ring_push(mr_ring *ring, mr_bytes message)
{
    void *body = mr_ring_claim(ring, message.size);
    if (body)
        mr_copy(body, message.data, message.size);
    return body;
}

void mr_ring_publish(mr_ring *ring)
{
    atomic_store_explicit(&ring->head, ring->written, memory_order_release);
}

bool mr_ring_peek(mr_ring *ring, mr_bytes *message)
{
    if (ring->read == ring->head_seen) {
        ring->head_seen = atomic_load_explicit(&ring->head, memory_order_acquire);
        if (ring->read == ring->head_seen)
            return false;
    }
    const frame *at = frame_at(ring, ring->read);
    if (at->size == SKIP) {
        ring->read += at->stride;
        at = frame_at(ring, ring->read);
    }
    *message = (mr_bytes){ goes_on_heap(ring, at->size) ? *(char *const *)(at + 1) : (const char *)(at + 1), at->size };
    return true;
}

void mr_ring_pop(mr_ring *ring)
{
    frame *at = frame_at(ring, ring->read);
    if (goes_on_heap(ring, at->size))
        free(*(void **)(at + 1));
    ring->read += at->stride;
}

size_t mr_ring_look_ahead(const mr_ring *ring, const void **messages, size_t count)
{
    size_t found = 0;
    for (uint64_t position = ring->read; position != ring->head_seen && found < count;) {
        const frame *at = frame_at(ring, position);
        mr_prefetch(frame_at(ring, MR_MIN(position + PREFETCH_BYTES, ring->head_seen - 1) & ~UINT64_C(7)));
        if (at->size != SKIP)
            messages[found++] = goes_on_heap(ring, at->size) ? *(const void *const *)(at + 1) : at + 1;
        position += at->stride;
    }
    return found;
}

bool mr_ring_release(mr_ring *ring)
{
    if (ring->read == atomic_load_explicit(&ring->tail, memory_order_relaxed))
        return false;
    atomic_store(&ring->tail, ring->read);
    return atomic_load(&ring->producer_waits) && atomic_exchange(&ring->producer_waits, false);
}

bool mr_ring_is_drained(const mr_ring *ring)
{
    return atomic_load(&ring->tail) == atomic_load(&ring->head);
}
