/* rt/rejects/reject_causes.h: counts rejections by source and cause, in words that quote no record. Threads: any. */
#pragma once

#include "base/buf.h"
#include "rt/rejects/rejects.h"

enum { MR_REJECT_CAUSES_MAX = 32 };

typedef struct {
    const char *source; /* A table or query. "" for the last entry, which takes all that find no room. */
    const char *cause;
    const char *position; /* Of the last one, or "". */
    const char *file;     /* That keeps them, or "". */
    bool read_by_query;   /* They go to system.rejected. */
    uint64_t count;
    int64_t last_ns;
} mr_reject_cause;

typedef struct mr_reject_causes mr_reject_causes;

mr_reject_causes *mr_reject_causes_create(void);
void mr_reject_causes_destroy(mr_reject_causes *causes);
void mr_reject_causes_add(mr_reject_causes *causes, const mr_rejection *rejection, const char *file); /* Or NULL. */

mr_reject_causes *mr_rejects_causes(mr_rejects *rejects);

/* A message names fields, tables and the like, and may go on to quote a value after a colon or in quotes. Appends it
 * up to there. */
void mr_append_without_values(mr_buf *out, const char *message, bool hides_numbers);

/* A copy in the arena, in the order in which they first came. */
mr_reject_cause *mr_reject_causes_list(mr_reject_causes *causes, mr_arena *arena, uint32_t *count);
