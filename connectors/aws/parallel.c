#include "connectors/aws/parallel.h"

#include <stdatomic.h>

#include "base/thread.h"

typedef struct {
    const mr_parallel_steps *steps;
    _Atomic size_t next;
    _Atomic bool failed;
    mr_error failure;
} pool;

static void take_turns(pool *self)
{
    const mr_parallel_steps *steps = self->steps;
    mr_buf scratch = { 0 };
    for (size_t index; !self->failed && (index = self->next++) < steps->count;) {
        mr_error err;
        if (!steps->step(steps->context, index, &scratch, &err) && !atomic_exchange(&self->failed, true))
            self->failure = err;
    }
    mr_buf_free(&scratch);
}

static void *help(void *argument)
{
    pool *self = argument;
    if (self->steps->is_background)
        mr_thread_yield_to_workers();
    take_turns(self);
    return NULL;
}

/* The calling thread runs steps too, so the work is done even if no other thread can be started. */
bool mr_run_in_parallel(const mr_parallel_steps *steps, mr_error *err)
{
    pool self = { steps };
    pthread_t helpers[MR_PARALLEL_THREADS_MAX];
    size_t started = 0;
    MR_ASSERT(steps->threads <= MR_PARALLEL_THREADS_MAX);
    while (started + 1 < MR_MIN(steps->count, steps->threads) &&
           mr_thread_start(&helpers[started], "mr-bucket", help, &self, err))
        started++;
    take_turns(&self);
    while (started)
        pthread_join(helpers[--started], NULL);
    if (self.failed)
        *err = self.failure;
    return !self.failed;
}
