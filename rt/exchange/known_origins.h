/* rt/exchange/known_origins.h: stand-ins for the source partitions that the items of rt/exchange/shuffle_items.h name.
 */
#pragma once

#include "connectors/connector.h"

enum { MR_EDGE_ID_DIGITS = 8 };

typedef struct mr_known_origin mr_known_origin;
struct mr_known_origin {
    const char *key;         /* The shuffle edge's id in hex, the table, a tab and the partition's label. */
    mr_partition partition;  /* Only its names. */
    int64_t offset, ordinal; /* Of the last row from it, for a caller that drops repeats. At first -1. */
    mr_known_origin *next;
};

/* Zeroed, it is empty. */
typedef struct {
    mr_arena arena;
    void *tree;
    mr_known_origin *first;
    mr_buf key;
} mr_origins;

/* Both add the origin if it is new. The result lasts until mr_origins_free. */
mr_known_origin *mr_origins_find(mr_origins *origins, uint32_t shuffle_edge, mr_bytes name);
mr_known_origin *mr_origins_find_by_key(mr_origins *origins, const char *key);
void mr_origins_free(mr_origins *origins);
