/* expr/time/pattern.h: a compiled datetime pattern, shared by the files that compile it, parse with it and format
 * with it. It is a flat list of steps, one for each run of a letter, each piece of fixed text and each bracket:
 *
 *   yyyyMMdd[ HH]   YEAR(reserves 4)  NUMBER(M)  NUMBER(d)  OPEN  TEXT(" ")  NUMBER(H)  CLOSE */
#pragma once

#include "expr/time/calendar.h"

enum { MR_PATTERN_SIZE_MAX = 1000, MR_PATTERN_DEPTH_MAX = 16 };

typedef enum {
    MR_STEP_TEXT,
    MR_STEP_NUMBER,
    MR_STEP_NAME, /* Of a month, a weekday, a quarter, an era or a half of the day. */
    MR_STEP_FRACTION,
    MR_STEP_OFFSET,
    MR_STEP_GMT_OFFSET,
    MR_STEP_ZONE_ID,
    MR_STEP_ZONE_NAME,
    MR_STEP_OPEN,
    MR_STEP_CLOSE,
} mr_pattern_step_kind;

typedef struct {
    mr_pattern_step_kind kind;
    char letter;              /* With L as M and q as Q, and y as u where the year has no era. */
    uint8_t count;            /* Of the letter. A NUMBER has at least so many digits. */
    uint8_t digits_max;       /* NUMBER. */
    uint16_t reserved;        /* NUMBER: digits that belong to the numbers of fixed width right after it. */
    uint16_t close;           /* OPEN: the index of its CLOSE. */
    bool zero_is_z;           /* OFFSET. */
    const char *const *names; /* NAME: by value, and ended by NULL. */
    mr_bytes text;            /* TEXT. */
} mr_pattern_step;

struct mr_time_pattern {
    mr_pattern_step *steps;
    size_t count;
};

/* What z and zzzz read and write. */
typedef struct {
    const char *abbreviation, *name, *zone;
    int offset_minutes; /* Tells apart the zones that share an abbreviation. */
} mr_zone_name;

extern const mr_zone_name mr_zone_names[]; /* Ended by one with no abbreviation. */

static inline bool mr_pattern_step_is_year(const mr_pattern_step *step)
{
    return step->letter == 'u' || step->letter == 'y';
}
