/* rt/checkpoint/entries.h: the owners of the entries in rt/checkpoint/metadata.h, for the files of this folder. */
#pragma once

#include "rt/checkpoint/metadata.h"

#define MR_SOURCE_PREFIX "source:"
#define MR_SINK_PREFIX "sink:"
#define MR_REWOUND "rewound"
#define MR_MOVED "moved"

const char *mr_source_owner(mr_arena *arena, const mr_table *table);
const char *mr_sink_owner(mr_arena *arena, const mr_graph *graph, uint32_t query);
const char *mr_node_owner(mr_arena *arena, const mr_node *node); /* Of a keyed node or a WATERMARK node. */

bool mr_manifest_has_state(const mr_manifest *manifest, const mr_node *node);
bool mr_entry_is_of_source(const mr_metadata_entry *entry);
/* Whether the entry names output that a two-phase sink has committed in `directory` and not yet published. */
bool mr_entry_is_unpublished(const mr_metadata_entry *entry, const char *directory);
