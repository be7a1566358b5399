/* rt/exchange/column_map.h: describes the columns of a packed row, so that another version of the pipeline can read the
 * row. Each column is encoded as its lineage, name and type, and each of those as "SIZE:TEXT". All three are empty for
 * a column that nothing reads. Columns match by lineage and type, or else by name and type. */
#pragma once

#include "sql/plan.h"

const char *mr_columns_describe(const mr_node *keyed, uint32_t port, mr_arena *arena);

/* The name of a column that is wanted and not sent, or NULL. */
const char *mr_columns_missing(const char *sent, const char *wanted, mr_arena *arena);

typedef struct {
    const char *sent;
    const mr_type *sent_schema, *own_schema;
    int *sources; /* For each own column: the sent one, or -1 for null. */
} mr_column_map;

/* False if a sent type means nothing to this program. */
MR_MUST_USE bool mr_column_map_init(mr_column_map *map, mr_bytes sent, const char *own, const mr_type *own_schema,
                                    mr_arena *arena);
void mr_column_map_repack(const mr_column_map *map, mr_bytes packed, mr_buf *out, mr_arena *scratch); /* Appends. */
