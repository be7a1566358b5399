/* expr/text/digits.h: a finite number as decimal digits, to be rounded and laid out by a format. */
#pragma once

#include "expr/value.h"

/* 0.digits × 10^point. Zero has no digits, and no other number ends in one. */
typedef struct {
    char digits[40];
    int count, point;
    bool negative;
} mr_digits;

/* A FLOAT or DOUBLE gets the fewest digits that tell it from other doubles, as in Java. */
mr_digits mr_digits_of(const mr_type *type, const mr_value *number);

typedef enum { MR_TIE_DOWN, MR_TIE_UP, MR_TIE_EVEN } mr_tie;

/* Keeps the first `count` digits, which may be none or fewer. */
void mr_digits_round(mr_digits *number, int count, mr_tie tie);

/* The last `width` places before the point, with a comma between groups of `group_size`, unless that is 0. */
void mr_digits_put_whole(mr_buf *out, const mr_digits *number, int width, int group_size);
void mr_digits_put_fraction(mr_buf *out, const mr_digits *number, int width);
