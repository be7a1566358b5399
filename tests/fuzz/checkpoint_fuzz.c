/* The body of a manifest, and of a changelog's block, which get their checksums here. The second is also read as it is,
 * as a segment and as a file of unpublished output. */
#include <stdlib.h>
#include <xxhash.h>

#include "base/file.h"
#include "connectors/two_phase/committable.h"
#include "rt/checkpoint/metadata.h"
#include "state/changelog.h"
#include "state/format.h"
#include "state/sorted.h"
#include "tests/fuzz/fuzz.h"

static char *directory;

static void remove_directory(void)
{
    mr_dir_remove(directory);
}

static const char *put(const char *name, mr_bytes contents, mr_arena *arena)
{
    const char *path = mr_arena_format(arena, "%s/%s", directory, name);
    MR_ASSERT(mr_file_replace(path, contents, false, &(mr_error){ 0 }));
    return path;
}

static void read_manifest(mr_bytes body, mr_arena *arena)
{
    mr_buf file = { .arena = arena };
    mr_buf_text(&file, "millrace");
    mr_buf_append(&file, body.data, body.size);
    mr_buf_append(&file, &(uint64_t){ htole64(XXH3_64bits(file.data, file.size)) }, sizeof(uint64_t));
    put("manifest", mr_buf_bytes(&file), arena);
    mr_manifest manifest;
    if (mr_manifest_read(directory, arena, &manifest, &(mr_error){ 0 }))
        mr_metadata_list(&file, &manifest, directory);
}

static void read_changelog(mr_bytes segment, mr_arena *arena)
{
    put("changelog-0000000000000000", segment, arena);
    mr_error err;
    mr_changelog log;
    mr_changelog_init(&log, directory, false, segment.size);
    mr_buf changes = { .arena = arena };
    if (mr_changelog_find_segments(&log, &err) &&
        mr_changelog_read(&log, &(uint64_t){ 0 }, segment.size, &changes, &err)) {
        mr_sorted_changes sorted;
        mr_logged_change change, last = { 0 };
        for (bool valid = mr_sorted_changes_init(&sorted, mr_buf_bytes(&changes));
             valid && mr_sorted_changes_next(&sorted, &change); last = change)
            MR_ASSERT(!last.key.data || mr_bytes_compare(last.key, change.key) < 0);
        mr_sorted_changes_free(&sorted);
    }
    mr_changelog_free(&log);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!directory) {
        directory = mr_dir_temporary(&(mr_error){ 0 });
        atexit(remove_directory);
    }
    mr_arena arena = { 0 };
    mr_bytes changes, manifest = split_input(data, size, &arena, &changes);
    read_manifest(manifest, &arena);

    mr_buf block = { .arena = &arena };
    mr_buf_append(&block, (char[MR_BLOCK_HEADER_SIZE]){ 0 }, MR_BLOCK_HEADER_SIZE);
    mr_buf_append(&block, changes.data, changes.size);
    mr_changelog_sign_block(&block, 0);
    read_changelog(size % 8 ? mr_buf_bytes(&block) : changes, &arena);

    mr_committable_rows rows = { changes };
    for (mr_bytes row; mr_committable_next(&rows, &row);)
        MR_ASSERT(row.size <= changes.size);
    mr_arena_free(&arena);
    return 0;
}
