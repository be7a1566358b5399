#include "rt/checkpoint/bucket/index.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "state/damaged.h"

#define OWNER "bucket"
#define GENERATION "generation"
#define NONCE "nonce"
#define EXTENT_OWNER "extent"

#define PATH_PATTERN "@(changelog-+([0-9a-f])|rocksdb/[0-9A-Z]*([0-9A-Za-z.-])|output/+([0-9a-f])/*([0-9]))"

void mr_bucket_index_encode(const mr_bucket_index *index, mr_buf *out)
{
    mr_arena arena = { 0 };
    mr_stored_manifest manifest = { 0 };
    MR_ASSERT(!index->manifest.size ||
              mr_manifest_decode("", mr_buf_bytes(&index->manifest), &arena, &manifest, &(mr_error){ 0 }));
    mr_metadata_entry *entries = NULL;
    uint32_t count = 0;
    int64_t nonce;
    arc4random_buf(&nonce, sizeof nonce);
    for (uint32_t i = 0; i < manifest.shown.metadata_count; i++)
        MR_ARENA_PUSH(&arena, entries, count, manifest.shown.metadata[i]);
    MR_ARENA_PUSH(&arena, entries, count, (mr_metadata_entry){ OWNER, GENERATION, (int64_t)index->generation });
    MR_ARENA_PUSH(&arena, entries, count, (mr_metadata_entry){ OWNER, NONCE, nonce });
    MR_FOR_EACH_EXTENT (extent, &index->extents) {
        const char *name = mr_arena_format(&arena, "%s %s %" PRId64 " %" PRId64 " %" PRId64, extent->path,
                                           extent->object, extent->offset, extent->size, extent->modified_seconds);
        MR_ARENA_PUSH(&arena, entries, count, (mr_metadata_entry){ EXTENT_OWNER, name, (int64_t)extent->checksum });
    }
    manifest.shown.metadata = entries;
    manifest.shown.metadata_count = count;
    mr_manifest_encode(&manifest, out);
    mr_arena_free(&arena);
}

static bool take_text(char **rest, const char *pattern, char *to, size_t capacity)
{
    const char *word = strsep(rest, " ");
    return word && (size_t)snprintf(to, capacity, "%s", word) < capacity && fnmatch(pattern, word, FNM_EXTMATCH) == 0;
}

static bool take_number(char **rest, int64_t max, int64_t *number)
{
    const char *word = strsep(rest, " ");
    return word && mr_parse_int(word, number) && *number >= 0 && *number <= max;
}

static bool add_extent(const mr_metadata_entry *entry, mr_arena *arena, mr_buf *extents)
{
    mr_extent extent = { .checksum = (uint64_t)entry->value };
    char *rest = mr_arena_string(arena, mr_bytes_of(entry->name));
    bool is_valid = take_text(&rest, PATH_PATTERN, extent.path, sizeof extent.path) &&
                    take_text(&rest, "*([0-9a-f-])", extent.object, sizeof extent.object) &&
                    take_number(&rest, INT64_MAX / 2, &extent.offset) &&
                    take_number(&rest, MR_EXTENT_BYTES_MAX, &extent.size) &&
                    take_number(&rest, INT64_MAX, &extent.modified_seconds);
    mr_buf_append(extents, &extent, sizeof extent);
    return is_valid;
}

static bool split(const char *url, mr_stored_manifest *manifest, mr_arena *arena, mr_bucket_index *out, mr_error *err)
{
    mr_metadata_entry *kept = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < manifest->shown.metadata_count; i++) {
        const mr_metadata_entry *entry = &manifest->shown.metadata[i];
        if (strcmp(entry->owner, OWNER) == 0) {
            out->generation = strcmp(entry->name, GENERATION) == 0 ? (uint64_t)entry->value : out->generation;
        } else if (strcmp(entry->owner, EXTENT_OWNER) != 0) {
            MR_ARENA_PUSH(arena, kept, count, *entry);
        } else if (!add_extent(entry, arena, &out->extents)) {
            mr_error_damaged(err, url);
            return mr_error_cause(err, "Its object \"manifest\" is malformed.");
        }
    }
    if (!out->generation) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "\"%s\" holds a copy of a checkpoint directory", url);
        mr_error_cause(err, "A checkpoint in a bucket has another layout.");
        return mr_error_hint(err, "Run from that copy on a disk, or start over with an empty prefix.");
    }
    manifest->shown.metadata = kept;
    manifest->shown.metadata_count = count;
    if (manifest->shown.epoch)
        mr_manifest_encode(manifest, &out->manifest);
    return true;
}

bool mr_bucket_index_decode(const char *url, mr_bytes stored, mr_bucket_index *out, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_stored_manifest manifest = { 0 };
    mr_bucket_index_free(out);
    bool decoded = mr_manifest_decode(url, stored, &arena, &manifest, err) && split(url, &manifest, &arena, out, err);
    mr_arena_free(&arena);
    return decoded;
}

void mr_bucket_index_free(mr_bucket_index *index)
{
    mr_buf_free(&index->extents);
    mr_buf_free(&index->manifest);
    *index = (mr_bucket_index){ 0 };
}

bool mr_extent_is_in(const mr_extent *extent, const char *start_of_path)
{
    return strncmp(extent->path, start_of_path, strlen(start_of_path)) == 0;
}
