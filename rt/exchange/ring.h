/* rt/exchange/ring.h: a bounded queue of messages of any size between two workers.
 * Threads:   one producer and one consumer, which may be the same. No call blocks or locks.
 * Batching:  the consumer sees nothing until the producer publishes, and the producer gets no room back until the
 *            consumer releases. So the two share a cache line once for each batch, not for each message.
 * When full: push returns false and changes nothing, which is how back-pressure travels. */
#pragma once

#include "base/base.h"

typedef struct mr_ring mr_ring;

mr_ring *mr_ring_create(size_t capacity); /* A power of two. */
void mr_ring_destroy(mr_ring *ring);

MR_MUST_USE bool mr_ring_push(mr_ring *ring, mr_bytes message); /* Copies it. */
/* As a push, but the caller writes the message before it publishes. NULL when full. */
void *mr_ring_claim(mr_ring *ring, size_t size);
void mr_ring_publish(mr_ring *ring);

bool mr_ring_peek(mr_ring *ring, mr_bytes *message); /* 8-byte aligned, and borrowed until the pop. */
void mr_ring_pop(mr_ring *ring);
/* After a peek: the starts of up to `count` messages from that one on. Returns how many there are. */
size_t mr_ring_look_ahead(const mr_ring *ring, const void **messages, size_t count);
bool mr_ring_release(mr_ring *ring); /* True if the producer found it full, and so must be woken. */

bool mr_ring_is_drained(const mr_ring *ring); /* Any thread: all that was published has been released. */
