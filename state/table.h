/* state/table.h: entries by name, in a chained hash table that uses linear hashing: it grows and shrinks by a bucket
 * or two with each change, so no call ever rehashes more than that. Buckets lie in segments, which never move. */
#pragma once

#include <xxhash.h>

#include "state/entry.h"

enum { MR_SEGMENT_BUCKETS = 1024 };

typedef struct {
    mr_entry ***segments;
    uint32_t mask, split; /* There are mask + 1 + split buckets. Those below `split` use one more bit of the hash. */
    uint64_t secret;      /* Odd and random, so that keys cannot be chosen to share a bucket. */
    size_t count, segment_capacity;
} mr_entry_table;

typedef struct {
    mr_bytes key, subkey;
    uint32_t hash;
    mr_space space;
} mr_entry_name;

void mr_entry_table_init(mr_entry_table *table, uint64_t secret);
void mr_entry_table_free(mr_entry_table *table, void (*release)(mr_entry *entry));
void mr_entry_table_add(mr_entry_table *table, mr_entry *entry);
void mr_entry_table_remove(mr_entry_table *table, const mr_entry *entry);
void mr_entry_table_replace(mr_entry_table *table, const mr_entry *old, mr_entry *copy);

static inline uint32_t mr_entry_table_mix(const mr_entry_table *table, uint64_t hash)
{
    return (uint32_t)(hash * table->secret >> 32);
}

/* A key's entries without a subkey share a bucket, so that one prefetch serves them all. */
static inline mr_entry_name mr_entry_table_name(const mr_entry_table *table, mr_key key, mr_space space,
                                                mr_bytes subkey)
{
    uint64_t hash = subkey.size ? XXH3_64bits_withSeed(subkey.data, subkey.size, key.hash + space) : key.hash;
    return (mr_entry_name){ key.bytes, subkey, mr_entry_table_mix(table, hash), space };
}

static inline mr_entry **mr_entry_table_bucket(const mr_entry_table *table, uint32_t hash)
{
    uint32_t index = hash & ((hash & table->mask) < table->split ? 2 * table->mask + 1 : table->mask);
    return &table->segments[index / MR_SEGMENT_BUCKETS][index % MR_SEGMENT_BUCKETS];
}

static inline mr_entry *mr_entry_table_find(const mr_entry_table *table, const mr_entry_name *name)
{
    mr_entry *entry = *mr_entry_table_bucket(table, name->hash);
    while (entry &&
           !(entry->hash == name->hash && entry->space == name->space &&
             mr_bytes_equal(mr_entry_key(entry), name->key) && mr_bytes_equal(mr_entry_subkey(entry), name->subkey)))
        entry = entry->chain;
    return entry;
}
