#include "state/manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "state/damaged.h"
#include "state/disk.h"

#define MAGIC MR_BYTES("millrace")
enum { CHECKSUM_SIZE = 8, MANIFEST_SIZE_MAX = 1 << 28 };

static void append_text(mr_buf *out, const char *text)
{
    mr_varint_append(out, strlen(text));
    mr_buf_text(out, text);
}

void mr_manifest_encode(const mr_stored_manifest *manifest, mr_buf *out)
{
    const mr_manifest *shown = &manifest->shown;
    out->size = 0;
    mr_buf_append(out, MAGIC.data, MAGIC.size);
    mr_varint_append(out, shown->version ? shown->version : MR_FORMAT_VERSION);
    mr_varint_append(out, shown->epoch);
    mr_varint_append(out, manifest->changelog_end);
    mr_varint_append(out, manifest->last_id);
    mr_varint_append(out, shown->operator_id_count);
    for (uint32_t i = 0; i < shown->operator_id_count; i++) {
        mr_varint_append(out, manifest->ids[i]);
        append_text(out, shown->operator_ids[i]);
    }
    mr_varint_append(out, shown->metadata_count);
    for (uint32_t i = 0; i < shown->metadata_count; i++) {
        append_text(out, shown->metadata[i].owner);
        append_text(out, shown->metadata[i].name);
        mr_varint_append(out, (uint64_t)shown->metadata[i].value);
    }
    uint64_t checksum = XXH3_64bits(out->data, out->size);
    mr_le64_store(mr_buf_reserve(out, CHECKSUM_SIZE), checksum);
    out->size += CHECKSUM_SIZE;
}

bool mr_manifest_save(const char *directory, const mr_stored_manifest *manifest, bool sync, mr_error *err)
{
    mr_buf out = { 0 };
    mr_manifest_encode(manifest, &out);
    char *path = mr_format("%s/manifest", directory);
    bool ok = mr_file_replace_private(path, mr_buf_bytes(&out), sync, err);
    free(path);
    mr_buf_free(&out);
    return ok;
}

/* Once anything is wrong, `failed` stays set and every number reads as 0. */
typedef struct {
    mr_bytes rest;
    mr_arena *arena;
    bool failed;
} parser;

static uint64_t read_number(parser *in, uint64_t max)
{
    uint64_t number;
    in->failed |= !mr_varint_read(&in->rest, &number) || number > max;
    return in->failed ? 0 : number;
}

static const char *read_text(parser *in)
{
    mr_bytes text = { 0 };
    uint64_t size = read_number(in, UINT32_MAX);
    in->failed |= !mr_bytes_read(&in->rest, size, &text);
    return mr_arena_string(in->arena, text);
}

static bool parse_body(parser *in, mr_stored_manifest *out)
{
    mr_manifest *shown = &out->shown;
    shown->epoch = read_number(in, INT64_MAX);
    out->changelog_end = read_number(in, INT64_MAX);
    out->last_id = read_number(in, INT32_MAX);

    shown->operator_id_count = read_number(in, in->rest.size);
    uint32_t *ids = MR_ARENA_ARRAY(in->arena, uint32_t, shown->operator_id_count);
    const char **operator_ids = MR_ARENA_ARRAY(in->arena, const char *, shown->operator_id_count);
    for (uint32_t i = 0; i < shown->operator_id_count; i++) {
        ids[i] = read_number(in, out->last_id);
        operator_ids[i] = read_text(in);
    }
    shown->metadata_count = read_number(in, in->rest.size);
    mr_metadata_entry *metadata = MR_ARENA_ARRAY(in->arena, mr_metadata_entry, shown->metadata_count);
    for (uint32_t i = 0; i < shown->metadata_count; i++) {
        metadata[i].owner = read_text(in);
        metadata[i].name = read_text(in);
        metadata[i].value = (int64_t)read_number(in, UINT64_MAX);
    }
    out->ids = ids;
    shown->operator_ids = operator_ids;
    shown->metadata = metadata;
    return !in->failed && in->rest.size == 0;
}

static bool damaged(mr_error *err, const char *directory, const char *problem)
{
    mr_error_damaged(err, directory);
    return mr_error_cause(err, "Its file \"manifest\" %s.", problem);
}

/* The magic, the version and the checksum keep their places in every version. */
bool mr_manifest_decode(const char *directory, mr_bytes file, mr_arena *arena, mr_stored_manifest *out, mr_error *err)
{
    if (file.size < MAGIC.size + CHECKSUM_SIZE || memcmp(file.data, MAGIC.data, MAGIC.size) != 0)
        return damaged(err, directory, "is not a millrace manifest");
    file.size -= CHECKSUM_SIZE;
    if (XXH3_64bits(file.data, file.size) != mr_le64_load(file.data + file.size))
        return damaged(err, directory, "fails its checksum");
    parser in = { { file.data + MAGIC.size, file.size - MAGIC.size }, arena };
    uint64_t version = read_number(&in, UINT64_MAX);
    if (version > MR_FORMAT_VERSION) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "checkpoint directory \"%s\" was written by a newer millrace",
                     directory);
        mr_error_cause(err, "It has format version %" PRIu64 ", and this program reads version %d.", version,
                       MR_FORMAT_VERSION);
        return mr_error_hint(err, "Run the newer program, or start over with an empty directory.");
    }
    out->shown.version = (uint32_t)version;
    return (version > 0 && parse_body(&in, out)) || damaged(err, directory, "is malformed");
}

bool mr_manifest_load(const char *directory, mr_arena *arena, mr_stored_manifest *out, mr_error *err)
{
    *out = (mr_stored_manifest){ 0 };
    /* RocksDB is created only after a commit. It is looked for first, as another process may be making both. */
    bool has_committed = mr_disk_exists(directory);
    const char *path = mr_arena_format(arena, "%s/manifest", directory);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return !has_committed || damaged(err, directory, "is missing");
    mr_buf file = { 0 };
    bool ok = mr_file_read(path, MANIFEST_SIZE_MAX, &file, err) &&
              mr_manifest_decode(directory, mr_buf_bytes(&file), arena, out, err);
    mr_buf_free(&file);
    return ok;
}

bool mr_manifest_read(const char *directory, mr_arena *arena, mr_manifest *out, mr_error *err)
{
    mr_stored_manifest stored;
    bool ok = mr_manifest_load(directory, arena, &stored, err);
    *out = stored.shown;
    return ok;
}
