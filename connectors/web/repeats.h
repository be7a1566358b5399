/* connectors/web/repeats.h: tells apart the equal rows that one record makes, by counting them.
 * Other rows may come between them, even those of other records, so the latest few thousand are remembered too. */
#pragma once

#include "connectors/connector.h"

/* One worker's. Zeroed, it is ready. */
typedef struct {
    void *tree;
    struct mr_tally *oldest, *newest;
    size_t count;
} mr_repeats;

/* Notes a row, and returns how many with the same origin and body came before it. */
uint32_t mr_repeats_count(mr_repeats *repeats, const mr_origin *origin, mr_bytes body);
void mr_repeats_free(mr_repeats *repeats);
