/* state/sorted.h: a stretch of the changelog in order of key, with only the last change to each. */
#pragma once

#include "state/format.h"

typedef struct {
    mr_buf items;
    size_t next;
} mr_sorted_changes;

/* Borrows `changes`. False if they are malformed. Either way it must be freed. */
MR_MUST_USE bool mr_sorted_changes_init(mr_sorted_changes *sorted, mr_bytes changes);
bool mr_sorted_changes_next(mr_sorted_changes *sorted, mr_logged_change *change);
void mr_sorted_changes_free(mr_sorted_changes *sorted);
