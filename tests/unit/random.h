/* tests/unit/random.h: random numbers that a test can repeat, by setting `random_state` to its seed. */
#pragma once

#include <stdint.h>

static uint64_t random_state;

static inline uint32_t random_below(uint32_t bound)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(random_state >> 33) % bound;
}
