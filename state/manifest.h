/* state/manifest.h: the one file that says what a checkpoint directory holds. Replacing it is the commit. */
#pragma once

#include "state/store.h"

typedef struct {
    mr_manifest shown;
    const uint32_t *ids;    /* One for each operator id. */
    uint32_t last_id;       /* The highest ever given. Id 0 is the store's own. */
    uint64_t changelog_end; /* What lies past it was never committed. */
} mr_stored_manifest;

/* These convert a manifest to and from its stored bytes. An error names `directory` as where the bytes came from. */
void mr_manifest_encode(const mr_stored_manifest *manifest, mr_buf *out); /* Replaces what `out` holds. */
MR_MUST_USE bool mr_manifest_decode(const char *directory, mr_bytes file, mr_arena *arena, mr_stored_manifest *out,
                                    mr_error *err);

MR_MUST_USE bool mr_manifest_load(const char *directory, mr_arena *arena, mr_stored_manifest *out, mr_error *err);
MR_MUST_USE bool mr_manifest_save(const char *directory, const mr_stored_manifest *manifest, bool sync, mr_error *err);
