/* state/entry.h: the unit of caching and logging, in one allocation:
 *
 *     [ mr_entry_location, or mr_timer, or nothing ] [ mr_entry ] [ mr_entry_sizes, if large ] [ key | subkey | value ]
 *
 * The allocation's size follows from these, so none is kept. A timer's subkey is the time in its mr_timer.
 * A value that has an mr_timer expires: it stands for itself and for a timer of its key. See state/expiry.c. */
#pragma once

#include "state/format.h"
#include "state/wheel.h"

/* Added to an ordered space, it names the entry that holds one key's mr_range. Never stored. */
enum { MR_SPACE_RANGE = 32 };

enum {
    MR_ENTRY_ABSENT = 1,     /* There is no such value: it was deleted, or looked for in vain. */
    MR_ENTRY_UNLOGGED = 2,   /* Its latest change is not in the changelog. */
    MR_ENTRY_FRESH = 4,      /* Neither RocksDB nor the changelog has a value for it, so deleting it leaves no trace. */
    MR_ENTRY_USED = 8,       /* Read since eviction last passed it. */
    MR_ENTRY_PLACED = 16,    /* In its range's tree, or in the wheel. */
    MR_ENTRY_GAP_KNOWN = 32, /* No value lies between it and the next in the tree. */
    MR_ENTRY_FIRST = 64,     /* It was fresh when it was logged, and has not changed since. */
    MR_ENTRY_FAR = 128,      /* It is not in its key's bucket. See state/table.h. */
};

enum { MR_ENTRY_LARGE = UINT16_MAX };

typedef uint64_t mr_chain; /* Leads to an entry, or is 0. See state/table.h. */

typedef struct mr_entry mr_entry;
struct mr_entry {
    mr_link link; /* In one of the lists that state/shard.h describes. */
    mr_chain chain;
    uint16_t state_index;
    bool has_location : 1, has_timer : 1;
    uint64_t epoch : 46; /* Of its latest change; 0 if it was only read. */
    uint32_t hash;
    mr_space space;
    uint8_t flags;
    uint16_t key_size, subkey_size, value_size; /* Unless key_size is MR_ENTRY_LARGE. */
    char data[];
};

_Static_assert(offsetof(mr_entry, data) == 44, "a number as the key and a time as the value fit in 64 bytes");

typedef struct {
    uint32_t key, subkey, value;
} mr_entry_sizes;

/* The entries of one key in one ordered space. See state/ordered.c. */
typedef struct {
    mr_tree tree;
    mr_tree_node *finger; /* The last that was found or added, or NULL. */
    bool first_gap_known; /* No value lies before the first in the tree. */
} mr_range;

typedef struct {
    mr_tree_node node;
    mr_range *range;
} mr_member;

typedef union {
    mr_member member;
    mr_range range;
} mr_entry_location;

static inline mr_entry_location *mr_entry_location_of(const mr_entry *entry)
{
    return (mr_entry_location *)entry - 1;
}

/* Takes a pointer to any part that starts an mr_entry_location. */
static inline mr_entry *mr_entry_at(const void *place)
{
    return (mr_entry *)((mr_entry_location *)place + 1);
}

/* The address to prefetch for a search of the table. The entry may be NULL. */
static inline const void *mr_entry_searched_part(const mr_entry *entry)
{
    return (const void *)((uintptr_t)entry + offsetof(mr_entry, hash));
}

static inline mr_timer *mr_entry_timer(const mr_entry *entry)
{
    return (mr_timer *)entry - 1;
}

static inline mr_entry *mr_entry_of_timer(const mr_timer *timer)
{
    return (mr_entry *)(timer + 1);
}

static inline bool mr_entry_expires(const mr_entry *entry)
{
    return entry->has_timer && entry->space != MR_SPACE_TIMERS;
}

static inline mr_entry_sizes mr_entry_sizes_of(const mr_entry *entry)
{
    mr_entry_sizes sizes = { entry->key_size, entry->subkey_size, entry->value_size };
    if (MR_UNLIKELY(entry->key_size == MR_ENTRY_LARGE))
        memcpy(&sizes, entry->data, sizeof sizes);
    return sizes;
}

enum { MR_ENTRY_BUCKET_BYTES = 12 }; /* An entry's part of the hash table, on average. */

static inline size_t mr_entry_prefix_size(bool has_location, bool has_timer)
{
    return has_location ? sizeof(mr_entry_location) : has_timer ? sizeof(mr_timer) : 0;
}

static inline bool mr_entry_is_large(mr_entry_sizes sizes)
{
    return (size_t)sizes.key + sizes.subkey + sizes.value >= MR_ENTRY_LARGE;
}

/* Four sizes to each doubling, as allocators have, so that what they would round up is counted and can be used. */
static inline size_t mr_entry_allocation_size(size_t before, mr_entry_sizes sizes)
{
    size_t size = before + offsetof(mr_entry, data) + sizes.key + sizes.subkey + sizes.value;
    if (MR_LIKELY(size <= 128))
        return (size + 15) & ~(size_t)15;
    size += mr_entry_is_large(sizes) ? sizeof sizes : 0;
    size_t step = (size_t)1 << (61 - __builtin_clzll(size - 1));
    return (size + step - 1) & ~(step - 1);
}

static inline size_t mr_entry_cost(const mr_entry *entry)
{
    return mr_entry_allocation_size(mr_entry_prefix_size(entry->has_location, entry->has_timer),
                                    mr_entry_sizes_of(entry)) +
           MR_ENTRY_BUCKET_BYTES;
}

static inline mr_bytes mr_entry_key(const mr_entry *entry)
{
    size_t start = MR_UNLIKELY(entry->key_size == MR_ENTRY_LARGE) ? sizeof(mr_entry_sizes) : 0;
    return (mr_bytes){ entry->data + start, mr_entry_sizes_of(entry).key };
}

static inline mr_bytes mr_entry_subkey(const mr_entry *entry)
{
    if (entry->space == MR_SPACE_TIMERS)
        return (mr_bytes){ (const char *)&mr_entry_timer(entry)->time_us, sizeof(int64_t) };
    mr_bytes key = mr_entry_key(entry);
    return (mr_bytes){ key.data + key.size, mr_entry_sizes_of(entry).subkey };
}

static inline mr_bytes mr_entry_value(const mr_entry *entry)
{
    mr_entry_sizes sizes = mr_entry_sizes_of(entry);
    return (mr_bytes){ mr_entry_key(entry).data + sizes.key + sizes.subkey, sizes.value };
}

static inline mr_bytes mr_bytes_copy(mr_arena *arena, mr_bytes bytes)
{
    return (mr_bytes){ mr_arena_copy(arena, bytes.data, bytes.size), bytes.size };
}
