/* connectors/files/known_objects.c: what has been read of a bucket's objects. A bookmark's `inode` is a hash of the
 * object's ETag, and its samples are taken when the object is fetched. */
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "connectors/files/objects.h"

typedef struct {
    mr_known_file file;
    mr_s3_etag etag;
} known_object;

struct mr_known_objects {
    const mr_file_table *table;
    const _Atomic bool *stopping;
    mr_s3 *s3;
    void *by_key; /* A tree of known_objects. */
    mr_arena arena;
};

/* The scheme may be spelled another way at a restart. */
static int by_key(const void *a, const void *b)
{
    return strcmp(mr_bucket_of(((const known_object *)a)->file.listed.path).data,
                  mr_bucket_of(((const known_object *)b)->file.listed.path).data);
}

static known_object *add(mr_known_objects *self, const char *url)
{
    known_object *object = MR_ARENA_NEW(&self->arena, known_object);
    object->file.listed.path = mr_arena_string(&self->arena, mr_bytes_of(url));
    known_object **slot = tsearch(object, &self->by_key, by_key);
    if (!slot)
        mr_out_of_memory();
    return *slot = object;
}

mr_known_objects *mr_known_objects_create(const mr_file_table *table, const mr_connector_env *env,
                                          const _Atomic bool *stopping)
{
    mr_known_objects *self = MR_NEW(mr_known_objects);
    *self = (mr_known_objects){ table, stopping };
    for (uint32_t i = 0; i < env->position_count; i++) {
        mr_bookmark bookmark;
        const char *url = mr_bookmark_parse(env->positions[i].partition, &self->arena, &bookmark);
        if (bookmark.replaced || !mr_is_bucket_url(url))
            continue;
        mr_known_file *file = &add(self, url)->file;
        file->bookmark = bookmark;
        file->saved_position = env->positions[i].position;
    }
    return self;
}

void mr_known_objects_destroy(mr_known_objects *self)
{
    if (!self)
        return;
    mr_tree_free_nodes(self->by_key);
    mr_s3_close(self->s3);
    mr_arena_free(&self->arena);
    free(self);
}

static bool explain_no_room(const char *url, mr_error *err)
{
    mr_error_system(err, "could not keep a temporary copy of \"%s\"", url);
    return mr_error_hint(err, "Set TMPDIR to a directory with room for it.");
}

static mr_s3_result copy_to(mr_s3 *s3, const mr_s3_object *object, int fd, mr_error *err)
{
    mr_buf range = { 0 };
    mr_s3_result result = MR_S3_OK;
    for (int64_t offset = 0; result == MR_S3_OK && offset < object->size; offset += (int64_t)range.size)
        if ((result = mr_s3_get_range(s3, object, offset, &range, err)) == MR_S3_OK &&
            !mr_fd_write(fd, mr_buf_bytes(&range)) && !explain_no_room(object->url, err))
            result = MR_S3_FAILED;
    mr_buf_free(&range);
    lseek(fd, 0, SEEK_SET);
    return result;
}

static mr_s3_result download(mr_s3 *s3, const mr_s3_object *object, int *fd, mr_error *err)
{
    char *path = mr_format("%s/millrace-XXXXXX", mr_environment("TMPDIR", P_tmpdir));
    bool is_made = ((*fd = mkostemp(path, O_CLOEXEC)) >= 0 && unlink(path) == 0) || explain_no_room(object->url, err);
    free(path);
    mr_s3_result result = is_made ? copy_to(s3, object, *fd, err) : MR_S3_FAILED;
    if (result != MR_S3_OK && *fd >= 0)
        close(*fd);
    return result;
}

mr_s3_result mr_known_objects_fetch(mr_known_objects *self, mr_known_file *file, int *fd, mr_error *err)
{
    const mr_s3_object object = { file->listed.path, file->listed.size, ((known_object *)file)->etag };
    mr_s3_result result = download(self->s3, &object, fd, err);
    mr_bookmark samples;
    if (result == MR_S3_OK && mr_bookmark_of(object.url, *fd, &samples)) {
        file->bookmark.whole = samples.whole;
        file->bookmark.head = samples.head;
    }
    file->is_there = result == MR_S3_OK;
    return result;
}

/* Whether the new object starts with all that the known one held. */
static mr_s3_result continues(mr_s3 *s3, const mr_known_file *file, const mr_s3_object *object, bool *does,
                              mr_error *err)
{
    int fd;
    mr_sample held = file->bookmark.whole;
    *does = !held.size;
    if (!held.size || object->size < held.size || (mr_path_is_gzip(object->url) && object->size != held.size))
        return MR_S3_OK;
    mr_s3_result result = download(s3, object, &fd, err);
    if (result == MR_S3_OK) {
        *does = mr_sample_compare(held, fd, false) == MR_SAMPLE_FITS;
        close(fd);
    }
    return result;
}

static bool notice(mr_known_objects *self, const mr_s3_object *listed, mr_arena *scratch, mr_known_list *out,
                   mr_error *err)
{
    known_object **slot = tfind(&(known_object){ .file.listed.path = listed->url }, &self->by_key, by_key);
    known_object *known = slot ? *slot : add(self, listed->url);
    uint64_t tag = XXH3_64bits(listed->etag.text, strlen(listed->etag.text)) | 1;
    if (known->file.bookmark.inode == tag && known->file.is_there)
        return true;
    bool is_same = known->file.bookmark.inode == tag;
    mr_s3_result result = is_same ? MR_S3_OK : continues(self->s3, &known->file, listed, &is_same, err);
    if (result == MR_S3_FAILED)
        return false;
    if (result != MR_S3_OK) { /* The object has changed again. It keeps its position until the next listing. */
        known->file.is_there = false;
    } else if (!is_same) {
        mr_log(MR_LOG_WARNING, "\"%s\" has been replaced, and is read from its start", listed->url);
        known->file.bookmark.replaced = known->file.bookmark.ended = known->file.changed = true;
        if (known->file.reading)
            MR_ARENA_PUSH(scratch, out->items, out->count, &known->file);
        known = add(self, listed->url);
    }
    mr_known_file *file = &known->file;
    if (result == MR_S3_OK) {
        known->etag = listed->etag;
        file->listed.size = listed->size;
        file->bookmark.inode = tag;
        file->bookmark.ended &= listed->size == file->bookmark.whole.size;
        file->is_there = true;
    }
    file->changed = true;
    MR_ARENA_PUSH(scratch, out->items, out->count, file);
    return true;
}

bool mr_known_objects_update(mr_known_objects *self, mr_lister *memory, mr_arena *scratch, mr_known_list *out,
                             mr_error *err)
{
    mr_s3_listing listing;
    if ((!self->s3 && !(self->s3 = mr_s3_open(self->table->path, self->stopping, 0, err))) ||
        !mr_objects_list(self->s3, memory, self->table, scratch, &listing, err))
        return false;
    for (size_t i = 0; i < listing.count; i++)
        if (!notice(self, &listing.items[i], scratch, out, err))
            return false;
    return true;
}
