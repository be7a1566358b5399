#include "cluster/input_gate/origins.h"

#include <stdio.h>
#include <stdlib.h>

#define OFFSET "offset "
#define ORDINAL "ordinal "

void mr_origins_forget(mr_origins *origins, uint32_t shuffle_edge, uint32_t task, uint32_t task_count)
{
    static const char before_number[] = ", partition ";
    char id[MR_EDGE_ID_DIGITS + 1];
    snprintf(id, sizeof id, "%0*x", MR_EDGE_ID_DIGITS, shuffle_edge);
    for (mr_known_origin *origin = origins->first; origin; origin = origin->next) {
        const char *number = strstr(origin->partition.label, before_number);
        if (strncmp(origin->key, id, MR_EDGE_ID_DIGITS) == 0 && number &&
            strtoul(number + strlen(before_number), NULL, 10) % task_count == task)
            origin->offset = origin->ordinal = -1;
    }
}

void mr_origins_save(const mr_origins *origins, mr_metadata *metadata, const char *owner)
{
    for (const mr_known_origin *origin = origins->first; origin; origin = origin->next) {
        if (origin->offset < 0)
            continue;
        mr_metadata_add(metadata, owner, mr_arena_format(&metadata->arena, OFFSET "%s", origin->key), origin->offset);
        if (origin->ordinal)
            mr_metadata_add(metadata, owner, mr_arena_format(&metadata->arena, ORDINAL "%s", origin->key),
                            origin->ordinal);
    }
}

void mr_origins_restore(mr_origins *origins, const mr_metadata_entry *entry)
{
    if (strncmp(entry->name, OFFSET, strlen(OFFSET)) == 0) {
        mr_known_origin *origin = mr_origins_find_by_key(origins, entry->name + strlen(OFFSET));
        origin->offset = entry->value;
        origin->ordinal = 0;
    } else if (strncmp(entry->name, ORDINAL, strlen(ORDINAL)) == 0) {
        mr_origins_find_by_key(origins, entry->name + strlen(ORDINAL))->ordinal = entry->value;
    }
}
