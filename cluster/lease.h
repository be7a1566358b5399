/* cluster/lease.h: whether this process has stood still for so long that another may have taken its tasks.
 *
 * Kafka fences only transactions, and a process that wakes hears from its group too late to hold back what it writes to
 * other sinks. So a thread that does nothing else watches the clock, and workers ask it before they write. */
#pragma once

#include <pthread.h>

#include "base/error.h"

enum {
    MR_HAND_OVER_MS = 2000, /* How long a task's next owner waits for a record from the last one. */
    MR_HAND_OVER_LEASE_MS = 1500,
};

typedef struct {
    int64_t length_ns;
    _Atomic int64_t lapsed_ns; /* When the last pause of that length ended, or 0. */
} mr_lease_term;

typedef struct {
    mr_lease_term owning, handing_over; /* The second is for a task that the group has given to another. */
    _Atomic int64_t renewed_ns;
    bool is_open;
    pthread_mutex_t lock; /* For `is_open`, once the thread runs. */
    pthread_cond_t changed;
    pthread_t thread;
} mr_lease;

MR_MUST_USE bool mr_lease_open(mr_lease *lease, int64_t session_timeout_us, mr_error *err);
void mr_lease_close(mr_lease *lease); /* It may be zeroed. */

/* Whether there has been no pause as long as the term since that moment. Any thread may ask. */
bool mr_lease_holds(const mr_lease *lease, const mr_lease_term *term, int64_t since_ns);
