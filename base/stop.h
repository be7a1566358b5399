/* base/stop.h: pauses that end when a stop flag is set. Threads: any, and under any lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sets the flag and ends the pauses on it. A plain store would leave those to run their full time. */
void mr_stop_set(_Atomic bool *stopping);

bool mr_sleep_unless(const _Atomic bool *stopping, int64_t ms);                /* False once `stopping` is set. */
void mr_await_either(const _Atomic bool *stopping, const _Atomic bool *other); /* Until one of them is set. */
