/* base/fiber.h: a call chain with a stack of its own, which can stop anywhere and go on later.
 * Threads: a fiber stays on the thread that made it, and is resumed only from that thread's own stack. */
#pragma once

#include "base/base.h"

typedef struct mr_fiber mr_fiber;

/* `run` starts at the first resume, and never returns. Stack pages cost memory only once they are touched. */
mr_fiber *mr_fiber_create(void (*run)(void *argument), void *argument);
void mr_fiber_destroy(mr_fiber *fiber); /* Wherever it is suspended: nothing is unwound. */

void mr_fiber_resume(mr_fiber *fiber);  /* Returns when it suspends. */
void mr_fiber_suspend(mr_fiber *fiber); /* From the fiber itself. */
