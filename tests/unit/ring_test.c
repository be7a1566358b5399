#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "rt/exchange/ring.h"
#include "tests/unit/unit.h"

enum { CAPACITY = 1024, MESSAGES = 20000, MESSAGE_MAX = 3000 };

/* Mostly small, now and then larger than the whole ring. */
static mr_bytes message_number(uint32_t number, char *space)
{
    size_t size = number * 2654435761U % (number % 50 ? 120 : MESSAGE_MAX);
    memset(space, (int)(number & 0xFF), size);
    return (mr_bytes){ space, size };
}

START_TEST(nothing_shows_before_it_is_published)
{
    mr_ring *ring = mr_ring_create(CAPACITY);
    mr_bytes seen;
    ck_assert(mr_ring_push(ring, MR_BYTES("row")));
    ck_assert(!mr_ring_peek(ring, &seen));
    mr_ring_publish(ring);
    ck_assert(mr_ring_peek(ring, &seen) && mr_bytes_equal(seen, MR_BYTES("row")));
    mr_ring_destroy(ring);
}
END_TEST

START_TEST(a_full_ring_asks_for_its_producer_to_be_woken)
{
    mr_ring *ring = mr_ring_create(CAPACITY);
    while (mr_ring_push(ring, MR_BYTES("12345678")))
        mr_ring_publish(ring);
    mr_bytes seen;
    ck_assert(mr_ring_peek(ring, &seen));
    mr_ring_pop(ring);
    ck_assert(!mr_ring_push(ring, MR_BYTES("12345678")));
    ck_assert(mr_ring_release(ring));
    ck_assert(mr_ring_push(ring, MR_BYTES("12345678")));
    mr_ring_destroy(ring);
}
END_TEST

static void *produce(void *ring)
{
    char space[MESSAGE_MAX];
    for (uint32_t i = 0; i < MESSAGES; i++) {
        while (!mr_ring_push(ring, message_number(i, space)))
            sched_yield();
        mr_ring_publish(ring);
    }
    return NULL;
}

START_TEST(messages_of_any_size_cross_threads_whole_and_in_order)
{
    mr_ring *ring = mr_ring_create(CAPACITY);
    pthread_t producer;
    ck_assert_int_eq(pthread_create(&producer, NULL, produce, ring), 0);
    char space[MESSAGE_MAX];
    uint32_t intact = 0;
    for (uint32_t i = 0; i < MESSAGES; i++) {
        mr_bytes seen;
        while (!mr_ring_peek(ring, &seen))
            sched_yield();
        intact += mr_bytes_equal(seen, message_number(i, space)) && (uintptr_t)seen.data % 8 == 0;
        mr_ring_pop(ring);
        mr_ring_release(ring);
    }
    pthread_join(producer, NULL);
    ck_assert_uint_eq(intact, MESSAGES);
    ck_assert(mr_ring_is_drained(ring));
    mr_ring_destroy(ring);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, nothing_shows_before_it_is_published);
    tcase_add_test(tests, a_full_ring_asks_for_its_producer_to_be_woken);
    tcase_add_test(tests, messages_of_any_size_cross_threads_whole_and_in_order);
}
