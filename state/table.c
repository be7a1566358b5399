#include "state/table.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/prefetch.h"
#include "state/store.h"

enum { PREFETCHED_CHAIN_LENGTH = 6 };

/* A watermark that jumps empties a table that is about to fill again, so this many are not given back. */
enum { BUCKETS_KEPT = 1 << 20 };

static size_t bucket_count(const mr_entry_table *table)
{
    return (size_t)table->mask + 1 + table->split;
}

static mr_chain *bucket_at(const mr_entry_table *table, size_t index)
{
    return &table->segments[index / MR_SEGMENT_BUCKETS][index % MR_SEGMENT_BUCKETS];
}

static void add_segment(mr_entry_table *table, size_t index)
{
    if (index == table->segment_capacity) {
        table->segment_capacity = 2 * index + 1;
        table->segments = mr_realloc(table->segments, table->segment_capacity * sizeof *table->segments);
    }
    table->segments[index] = mr_calloc(MR_SEGMENT_BUCKETS, sizeof(mr_chain));
}

void mr_entry_table_init(mr_entry_table *table, uint64_t secret)
{
    *table = (mr_entry_table){ .mask = MR_SEGMENT_BUCKETS - 1, .secret = secret | 1 };
    add_segment(table, 0);
}

void mr_entry_table_free(mr_entry_table *table, void (*release)(mr_entry *entry))
{
    size_t count = bucket_count(table);
    for (size_t i = 0; i < count; i++)
        for (mr_entry *entry = mr_chain_first(*bucket_at(table, i)), *next; entry; entry = next) {
            next = mr_chain_first(entry->chain);
            release(entry);
        }
    for (size_t i = 0; i * MR_SEGMENT_BUCKETS < count; i++)
        free(table->segments[i]);
    free(table->segments);
}

static inline void lead_to(mr_chain *chain, mr_entry *entry)
{
    MR_ASSERT(mr_chain_first((uintptr_t)entry) == entry);
    *chain = (*chain - (uintptr_t)mr_chain_first(*chain)) | mr_chain_filter_bit(entry->hash) | (uintptr_t)entry;
}

static inline void push(mr_entry_table *table, mr_entry *entry)
{
    mr_chain *bucket = mr_entry_table_bucket(table, entry->hash);
    entry->chain = *bucket;
    lead_to(bucket, entry);
}

static void rehash_bucket(mr_entry_table *table, size_t index)
{
    mr_entry *entry = mr_chain_first(*bucket_at(table, index));
    *bucket_at(table, index) = 0;
    for (mr_entry *next; entry; entry = next) {
        next = mr_chain_first(entry->chain);
        push(table, entry);
    }
}

static void grow(mr_entry_table *table)
{
    size_t added = bucket_count(table), source = table->split;
    if (added % MR_SEGMENT_BUCKETS == 0)
        add_segment(table, added / MR_SEGMENT_BUCKETS);
    if (table->split++ == table->mask) {
        table->mask = 2 * table->mask + 1;
        table->split = 0;
    }
    rehash_bucket(table, source);
    /* These buckets' turns come soon. */
    mr_prefetch(mr_entry_searched_part(mr_chain_first(*bucket_at(table, table->split + 24))));
    const mr_entry *soon = mr_chain_first(*bucket_at(table, table->split + 12));
    if (soon)
        mr_prefetch(mr_entry_searched_part(mr_chain_first(soon->chain)));
}

static void shrink(mr_entry_table *table)
{
    if (table->split == 0) {
        table->mask /= 2;
        table->split = table->mask + 1;
    }
    table->split--;
    size_t removed = bucket_count(table);
    rehash_bucket(table, removed);
    if (removed % MR_SEGMENT_BUCKETS == 0)
        free(table->segments[removed / MR_SEGMENT_BUCKETS]);
}

static uint32_t far_hash(const mr_entry_table *table, mr_entry_name *name)
{
    if (!name->far_hash)
        name->far_hash = mr_entry_table_mix(
            table, XXH3_64bits_withSeed(name->subkey.data, name->subkey.size, name->key_hash + name->space));
    return name->far_hash;
}

mr_entry *mr_entry_table_find_far(const mr_entry_table *table, mr_entry_name *name)
{
    uint32_t hash = far_hash(table, name);
    for (mr_entry *entry = mr_entry_table_first(table, hash); entry; entry = mr_entry_next(entry))
        if (entry->space == name->space && mr_entry_has_name(entry, name))
            return entry;
    return NULL;
}

void mr_entry_table_add(mr_entry_table *table, mr_entry *entry, mr_entry_name *name, bool is_far)
{
    entry->hash = is_far ? far_hash(table, name) : name->hash;
    if (is_far)
        entry->flags |= MR_ENTRY_FAR;
    if (is_far && entry->space >= MR_SPACE_ORDERED) {
        table->far_counts[name->hash % MR_FAR_COUNTS]++;
        table->far_total++;
    }
    push(table, entry);
    table->count++;
    while (table->count * 3 > bucket_count(table) * 2 && table->mask < INT32_MAX)
        grow(table);
}

static mr_chain *holder_of(const mr_entry_table *table, const mr_entry *entry)
{
    mr_chain *holder = mr_entry_table_bucket(table, entry->hash);
    while (mr_chain_first(*holder) != entry)
        holder = &mr_chain_first(*holder)->chain;
    return holder;
}

void mr_entry_table_remove(mr_entry_table *table, const mr_entry *entry)
{
    *holder_of(table, entry) = entry->chain;
    table->count--;
    if (entry->flags & MR_ENTRY_FAR && entry->space >= MR_SPACE_ORDERED) {
        table->far_counts[mr_entry_table_mix(table, mr_key_of(mr_entry_key(entry)).hash) % MR_FAR_COUNTS]--;
        table->far_total--;
    }
    while (table->count * 8 + BUCKETS_KEPT < bucket_count(table))
        shrink(table);
}

void mr_entry_table_replace(mr_entry_table *table, const mr_entry *old, mr_entry *copy)
{
    lead_to(holder_of(table, old), copy);
}

/* Each pass starts its misses together, and finds those of the pass before it under way or done. */
void mr_entry_table_prefetch(const mr_entry_table *table, const uint32_t *hashes, size_t count)
{
    struct {
        const mr_chain *chain;
        mr_chain bit;
    } walks[MR_PREFETCH_KEYS];
    for (size_t i = 0; i < count; i++) {
        mr_prefetch(walks[i].chain = mr_entry_table_bucket(table, hashes[i]));
        walks[i].bit = mr_chain_filter_bit(hashes[i]);
    }
    for (int depth = 0; count && depth < PREFETCHED_CHAIN_LENGTH; depth++) {
        size_t longer_count = 0;
        for (size_t i = 0; i < count; i++) {
            mr_chain chain = *walks[i].chain, bit = walks[i].bit;
            walks[longer_count].chain =
                (const mr_chain *)((uintptr_t)mr_chain_first(chain) + offsetof(mr_entry, chain));
            walks[longer_count].bit = bit;
            longer_count += (chain & bit) != 0;
        }
        count = longer_count;
        for (size_t i = 0; i < count; i++) {
            const char *entry = (const char *)walks[i].chain - offsetof(mr_entry, chain);
            mr_prefetch(entry);
            mr_prefetch(entry + MR_CACHE_LINE - 1);
        }
    }
}
