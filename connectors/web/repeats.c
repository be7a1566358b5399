#include "connectors/web/repeats.h"

#include <search.h>
#include <stdlib.h>

#include "expr/encode.h"

/* The second bounds what is kept of a single record. */
enum { REMEMBERED = 4096, REMEMBERED_MAX = 1 << 20 };

typedef struct mr_tally {
    uintptr_t partition;
    int64_t offset;
    uint64_t hash;
    uint32_t count;
    struct mr_tally *newer;
} tally;

static int by_origin(const tally *a, const tally *b)
{
    return a->partition != b->partition ? MR_ORDER(a->partition, b->partition) : MR_ORDER(a->offset, b->offset);
}

static int by_origin_then_hash(const void *a, const void *b)
{
    int order = by_origin(a, b);
    return order ? order : MR_ORDER(((const tally *)a)->hash, ((const tally *)b)->hash);
}

static void forget_old(mr_repeats *repeats)
{
    for (;; repeats->count--) {
        tally *oldest = repeats->oldest;
        bool is_current = oldest->partition && by_origin(oldest, repeats->newest) == 0;
        if (repeats->count <= (is_current ? REMEMBERED_MAX : REMEMBERED))
            return;
        repeats->oldest = oldest->newer;
        tdelete(oldest, &repeats->tree, by_origin_then_hash);
        free(oldest);
    }
}

uint32_t mr_repeats_count(mr_repeats *repeats, const mr_origin *origin, mr_bytes body)
{
    tally *fresh = MR_NEW(tally);
    *fresh = (tally){ (uintptr_t)origin->partition, origin->partition ? origin->offset : 0, mr_key_of(body).hash };
    tally **found = tsearch(fresh, &repeats->tree, by_origin_then_hash);
    if (!found)
        mr_out_of_memory();
    if (*found != fresh) {
        free(fresh);
        return ++(*found)->count;
    }
    *(repeats->count++ ? &repeats->newest->newer : &repeats->oldest) = fresh;
    repeats->newest = fresh;
    forget_old(repeats);
    return 0;
}

void mr_repeats_free(mr_repeats *repeats)
{
    tdestroy(repeats->tree, free);
}
