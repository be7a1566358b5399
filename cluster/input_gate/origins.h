/* cluster/input_gate/origins.h: the source partitions that an input gate has had rows from, and the last row of each.
 * A sender writes a partition's rows in order and without gaps, starting again no later than where it stopped. So a row
 * that is not past the last has come before, whichever senders have taken turns or written side by side. */
#pragma once

#include "rt/checkpoint/metadata.h"
#include "rt/exchange/known_origins.h"

/* Forgets the last rows of the partitions that one task reads. */
void mr_origins_forget(mr_origins *origins, uint32_t shuffle_edge, uint32_t task, uint32_t task_count);

/* As the metadata entries "offset KEY" and "ordinal KEY". Restoring passes over any other. */
void mr_origins_save(const mr_origins *origins, mr_metadata *metadata, const char *owner);
void mr_origins_restore(mr_origins *origins, const mr_metadata_entry *entry);
