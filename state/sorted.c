#include "state/sorted.h"

#include <stdlib.h>

#include "base/prefetch.h"

enum {
    FEW = 40,             /* Insertion sorts this many faster than counting does. */
    RADIX_DEPTH_MAX = 64, /* Keys that share more bytes than this are compared, which bounds the recursion. */
};

/* A change, with eight bytes of its key as a number, so that sorting seldom has to visit the change. */
typedef struct {
    uint64_t digits;
    const char *encoded; /* NULL once a later change to its key is known. */
} sortable;

static mr_logged_change change_of(const sortable *item)
{
    mr_bytes in = { item->encoded, SIZE_MAX }; /* It has been read once, within its real bounds. */
    mr_logged_change change = { 0 };
    mr_change_read(&in, &change);
    return change;
}

static uint64_t digits_at(mr_bytes key, size_t depth)
{
    uint64_t digits = 0;
    if (key.size >= depth + sizeof digits)
        memcpy(&digits, key.data + depth, sizeof digits);
    else if (key.size > depth)
        memcpy(&digits, key.data + depth, key.size - depth);
    return be64toh(digits);
}

static int by_key_then_age(const void *first, const void *second)
{
    const sortable *a = first, *b = second;
    int order = mr_bytes_compare(change_of(a).key, change_of(b).key);
    return order ? order : (a->encoded > b->encoded) - (a->encoded < b->encoded);
}

static void sort_by_comparing(sortable *items, size_t count)
{
    qsort(items, count, sizeof *items, by_key_then_age);
    for (size_t i = 0; i + 1 < count; i++)
        if (mr_bytes_equal(change_of(&items[i]).key, change_of(&items[i + 1]).key))
            items[i].encoded = NULL;
}

static void sort(sortable *items, sortable *spare, size_t count, size_t depth);

/* The keys agree on all their bytes before `depth`, if zeros are put after their ends. */
static void sort_ties(sortable *items, sortable *spare, size_t count, size_t depth)
{
    size_t longest = 0;
    for (size_t i = 0; i < count; i++) {
        mr_prefetch(items[MR_MIN(i + 8, count - 1)].encoded);
        mr_bytes key = change_of(&items[i]).key;
        items[i].digits = digits_at(key, depth);
        longest = MR_MAX(longest, key.size);
    }
    if (longest <= depth || depth >= RADIX_DEPTH_MAX)
        sort_by_comparing(items, count);
    else
        sort(items, spare, count, depth);
}

static void sort_few(sortable *items, sortable *spare, size_t count, size_t depth)
{
    for (size_t i = 1; i < count; i++) {
        sortable item = items[i];
        size_t at = i;
        for (; at && items[at - 1].digits > item.digits; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && items[end].digits == items[start].digits)
            end++;
        if (end - start > 1)
            sort_ties(items + start, spare, end - start, depth + sizeof items->digits);
    }
}

/* A radix sort from the most significant byte, on the highest eight bits in which the digits differ. The digits are the
 * keys' bytes from `depth`. */
static void sort(sortable *items, sortable *spare, size_t count, size_t depth)
{
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= items[i].digits ^ items->digits;
    if (count <= FEW || !differing) {
        sort_few(items, spare, count, depth);
        return;
    }
    int shift = MR_MAX(56 - __builtin_clzll(differing), 0);
    size_t ends[UINT8_MAX + 2] = { 0 };
    for (size_t i = 0; i < count; i++)
        ends[(uint8_t)(items[i].digits >> shift) + 1]++;
    for (size_t digit = 1; digit <= UINT8_MAX; digit++)
        ends[digit] += ends[digit - 1];
    for (size_t i = 0; i < count; i++)
        spare[ends[(uint8_t)(items[i].digits >> shift)]++] = items[i];
    memcpy(items, spare, count * sizeof *items);
    for (size_t digit = 0, start = 0; digit <= UINT8_MAX; start = ends[digit++])
        if (ends[digit] - start > 1)
            sort(items + start, spare, ends[digit] - start, depth);
}

bool mr_sorted_changes_init(mr_sorted_changes *sorted, mr_bytes changes)
{
    *sorted = (mr_sorted_changes){ 0 };
    while (changes.size) {
        sortable item = { .encoded = changes.data };
        mr_logged_change change;
        if (!mr_change_read(&changes, &change))
            return false;
        item.digits = digits_at(change.key, 0);
        mr_buf_append(&sorted->items, &item, sizeof item);
    }
    sortable *spare = mr_malloc(sorted->items.size);
    sort((sortable *)sorted->items.data, spare, sorted->items.size / sizeof *spare, 0);
    free(spare);
    return true;
}

bool mr_sorted_changes_next(mr_sorted_changes *sorted, mr_logged_change *change)
{
    enum { PREFETCH_AHEAD = 8 };
    const sortable *items = (const sortable *)sorted->items.data;
    size_t count = sorted->items.size / sizeof *items;
    while (sorted->next < count && !items[sorted->next].encoded)
        sorted->next++;
    if (sorted->next == count)
        return false;
    mr_prefetch(items[MR_MIN(sorted->next + PREFETCH_AHEAD, count - 1)].encoded);
    *change = change_of(&items[sorted->next++]);
    return true;
}

void mr_sorted_changes_free(mr_sorted_changes *sorted)
{
    mr_buf_free(&sorted->items);
}
