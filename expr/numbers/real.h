/* expr/numbers/real.h: floating-point numbers to and from decimal digits, correctly rounded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* digits × 10^exponent. */
typedef struct {
    int64_t digits;
    int exponent;
} mr_real_digits;

/* The fewest digits that read back as the same finite number: as a FLOAT if `single`. */
mr_real_digits mr_real_shortest(double number, bool single);

/* All of the text, as -1.5e3. What is too large is infinite, and what is too small is zero. */
bool mr_real_parse(const char *text, size_t size, bool single, double *out);

#ifdef __cplusplus
}
#endif
