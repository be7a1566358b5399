/* rt/rejects/repeated_rejects.h: complete mode makes its whole table at each step, so a group that fails would be
 * rejected again and again. A stage remembers what it rejected in the last step. Zeroed, it remembers nothing. */
#pragma once

#include "base/buf.h"

typedef struct {
    mr_buf last, current; /* Hashes. The last step's are sorted. */
} mr_repeated_rejects;

/* Notes a rejection of this step. True if the last step had it too. */
bool mr_reject_is_repeated(mr_repeated_rejects *self, const char *error, mr_bytes row);
void mr_repeated_rejects_end_step(mr_repeated_rejects *self);
void mr_repeated_rejects_free(mr_repeated_rejects *self);
