/* state/table.h: entries by name, in a chained hash table that uses linear hashing: it grows and shrinks by a bucket
 * or two with each change, so no call ever rehashes more than that. Buckets lie in segments, which never move.
 *
 * A visit to a bucket is a cache miss, which costs more than all else that a row does here. So a key's bucket holds all
 * that most keys have, and one prefetch serves them: the values with no subkey, the ranges, a value that began as the
 * only one of its ordered space, and two timers. Any other entry is far: its bucket depends on its subkey too.
 *
 * A visit to an entry is another miss. So the top 16 bits of each pointer in a chain, which no address uses, are a
 * filter of the hashes that lie ahead, and a search seldom visits another key's entries. */
#pragma once

#include "state/entry.h"

enum { MR_SEGMENT_BUCKETS = 1024, MR_FAR_COUNTS = 2048 };

enum { MR_CHAIN_ADDRESS_BITS = 48 };

typedef struct {
    mr_chain **segments;
    uint32_t mask, split; /* There are mask + 1 + split buckets. Those below `split` use one more bit of the hash. */
    uint64_t secret;      /* Odd and random, so that keys cannot be chosen to share a bucket. */
    size_t count, segment_capacity, far_total;
    uint32_t far_counts[MR_FAR_COUNTS]; /* Of far timers and ordered values, by their key's hash. 0 saves a look. */
} mr_entry_table;

typedef struct {
    mr_bytes key, subkey;
    uint64_t key_hash;
    uint32_t hash, far_hash; /* The second is 0 until it is needed. */
    uint32_t near_count;     /* A search that fails counts the entries of this space in the key's bucket. */
    mr_space space;
} mr_entry_name;

void mr_entry_table_init(mr_entry_table *table, uint64_t secret);
void mr_entry_table_free(mr_entry_table *table, void (*release)(mr_entry *entry));
void mr_entry_table_add(mr_entry_table *table, mr_entry *entry, mr_entry_name *name, bool is_far);
void mr_entry_table_remove(mr_entry_table *table, const mr_entry *entry);
void mr_entry_table_prefetch(const mr_entry_table *table, const uint32_t *hashes, size_t count); /* MR_PREFETCH_KEYS. */
void mr_entry_table_replace(mr_entry_table *table, const mr_entry *old, mr_entry *copy);
mr_entry *mr_entry_table_find_far(const mr_entry_table *table, mr_entry_name *name);

static inline uint32_t mr_entry_table_mix(const mr_entry_table *table, uint64_t hash)
{
    return (uint32_t)(hash * table->secret >> 32);
}

static inline mr_entry_name mr_entry_table_name(const mr_entry_table *table, mr_key key, mr_space space,
                                                mr_bytes subkey)
{
    return (mr_entry_name){ key.bytes, subkey, key.hash, mr_entry_table_mix(table, key.hash), .space = space };
}

static inline mr_chain *mr_entry_table_bucket(const mr_entry_table *table, uint32_t hash)
{
    uint32_t index = hash & ((hash & table->mask) < table->split ? 2 * table->mask + 1 : table->mask);
    return &table->segments[index / MR_SEGMENT_BUCKETS][index % MR_SEGMENT_BUCKETS];
}

static inline mr_entry *mr_chain_first(mr_chain chain)
{
    return (mr_entry *)(uintptr_t)(chain & ((UINT64_C(1) << MR_CHAIN_ADDRESS_BITS) - 1));
}

static inline mr_chain mr_chain_filter_bit(uint32_t hash)
{
    return UINT64_C(1) << (MR_CHAIN_ADDRESS_BITS + (hash >> 28));
}

/* The chain's first entry with this hash, or NULL. */
static inline mr_entry *mr_chain_find(mr_chain chain, uint32_t hash)
{
    for (; chain & mr_chain_filter_bit(hash); chain = mr_chain_first(chain)->chain)
        if (mr_chain_first(chain)->hash == hash)
            return mr_chain_first(chain);
    return NULL;
}

static inline mr_entry *mr_entry_table_first(const mr_entry_table *table, uint32_t hash)
{
    return mr_chain_find(*mr_entry_table_bucket(table, hash), hash);
}

/* The next with the same hash. */
static inline mr_entry *mr_entry_next(const mr_entry *entry)
{
    return mr_chain_find(entry->chain, entry->hash);
}

/* False if the key has no far timer or ordered value. */
static inline bool mr_entry_table_may_have_far(const mr_entry_table *table, uint32_t hash)
{
    return table->far_total && table->far_counts[hash % MR_FAR_COUNTS];
}

/* As mr_bytes_equal, with no call for the sizes that most keys have. */
static inline bool mr_short_bytes_equal(mr_bytes a, mr_bytes b)
{
    if (a.size != b.size || a.size - 8 > 56)
        return mr_bytes_equal(a, b);
    size_t last = a.size - 8;
    uint64_t differing = mr_le64_load(a.data + last) ^ mr_le64_load(b.data + last);
    for (size_t at = 0; at < last; at += 8)
        differing |= mr_le64_load(a.data + at) ^ mr_le64_load(b.data + at);
    return !differing;
}

static inline __attribute__((always_inline)) bool mr_entry_has_name(const mr_entry *entry, const mr_entry_name *name)
{
    return mr_short_bytes_equal(mr_entry_subkey(entry), name->subkey) &&
           mr_short_bytes_equal(mr_entry_key(entry), name->key);
}

static inline bool mr_entry_name_is_always_far(const mr_entry_name *name)
{
    return name->space < MR_SPACE_ORDERED && name->subkey.size;
}

static inline __attribute__((always_inline)) mr_entry *mr_entry_table_find(const mr_entry_table *table,
                                                                           mr_entry_name *name)
{
    if (mr_entry_name_is_always_far(name))
        return mr_entry_table_find_far(table, name);
    for (mr_entry *entry = mr_entry_table_first(table, name->hash); entry; entry = mr_entry_next(entry)) {
        if (entry->space != name->space)
            continue;
        if (mr_entry_has_name(entry, name))
            return entry;
        name->near_count++;
    }
    bool may_be_far = name->space >= MR_SPACE_ORDERED && mr_entry_table_may_have_far(table, name->hash);
    return may_be_far ? mr_entry_table_find_far(table, name) : NULL;
}
