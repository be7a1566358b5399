/* rt/ops/bundle.h: keeps a key's few small entries of an ordered space in one value, which lies in the key's bucket.
 * They then cost no cache miss, tree or allocation each. A section that names a bundle works on it unchanged.
 *
 * Stored format: the value has no subkey, and lists the entries in order, each as a byte for the size of its subkey,
 * one for the size of its value, and those two. Entries that outgrow it move to the ordered space, and stay there until
 * the last has gone. So a key has entries in one place or the other. */
#pragma once

#include "rt/ops/spaces.h"

enum { MR_BUNDLE_BYTES_MAX = 512 };

/* Lasts for one call of the operator, on one key. It is read when it is first used. */
typedef struct mr_bundle {
    enum { MR_BUNDLE_UNREAD, MR_BUNDLE_READ, MR_BUNDLE_CHANGED, MR_BUNDLE_SPREAD } status;
    uint32_t size;
    uint32_t finger; /* Where an entry starts, or 0. A search for a later one goes on from there. */
    char bytes[MR_BUNDLE_BYTES_MAX];
} mr_bundle;

static inline void mr_bundle_init(mr_bundle *bundle)
{
    bundle->status = MR_BUNDLE_UNREAD;
}

/* For MR_SPACE_GROUPS and MR_SPACE_ELEMENTS, which alone may be bundled. */
static inline mr_space mr_bundle_space(mr_space ordered)
{
    return (mr_space)(MR_SPACE_BUNDLES + ordered - MR_SPACE_GROUPS);
}

/* Writes what has changed. Call it before the operator's call ends. */
void mr_bundle_store(const mr_section *section);

/* Reads the next entry of a stored bundle, and advances it. */
bool mr_bundle_read_entry(mr_bytes *stored, mr_state_entry *entry);
