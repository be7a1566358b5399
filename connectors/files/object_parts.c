/* connectors/files/object_parts.c: writes a sink's parts to a bucket. A static query whose path names one file writes
 * that object in place of a part. */
#include <stdlib.h>

#include "base/path.h"
#include "connectors/files/bucket_sink.h"
#include "connectors/files/header.h"
#include "connectors/files/objects.h"

struct mr_object_parts {
    mr_s3 *s3;
    const char *path;
    bool is_one_file, overwrite;
    _Atomic bool cannot_abort;
    mr_s3_object existing; /* The one file, as it was when rows were added to it. Its ETag is empty if it was absent. */
    mr_s3_listing replaced;
    mr_arena arena;
};

static bool list_replaced(mr_object_parts *self, const mr_file_table *table, mr_error *err)
{
    mr_lister memory = { .streaming = true, .may_be_missing = true, .told_of_directory = true };
    bool listed = mr_objects_list(self->s3, &memory, table, &self->arena, &self->replaced, err);
    mr_lister_free(&memory);
    for (size_t i = 0; listed && i < self->replaced.count; i++)
        listed = mr_files_check_replaceable(table, self->replaced.items[i].url, err);
    return listed;
}

/* As on a disk, a name such as "out.csv" is a directory if it is one already. */
static bool choose_layout(mr_object_parts *self, const mr_file_table *table, bool streaming, mr_error *err)
{
    mr_s3_listing below;
    if (!mr_s3_list(self->s3, mr_arena_format(&self->arena, "%s/", self->path), 1, &self->arena, &below, err))
        return false;
    if (below.count || !*mr_object_key_of(self->path))
        return true;
    mr_s3_result result = mr_s3_find(self->s3, self->path, &self->existing, err);
    bool needs_directory = streaming || table->partitioning.columns.count;
    if (result == MR_S3_OK && needs_directory)
        return mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                            "cannot write a directory at \"%s\", which is an object", self->path);
    self->is_one_file = !needs_directory && (result == MR_S3_OK || mr_path_has_data_suffix(table->path));
    return result != MR_S3_FAILED;
}

mr_object_parts *mr_object_parts_open(const mr_output *output, bool streaming, const _Atomic bool *closing,
                                      mr_error *err)
{
    const mr_file_table *table = output->connector_data;
    mr_object_parts *self = MR_NEW(mr_object_parts);
    self->path = mr_without_last_slashes(table->path, &self->arena);
    self->overwrite = output->overwrite;
    if ((self->s3 = mr_s3_open(self->path, closing, 0, err)) && choose_layout(self, table, streaming, err)) {
        char *directory = mr_arena_string(&self->arena, mr_bytes_of(self->path));
        if (self->is_one_file)
            *strrchr(directory, '/') = '\0';
        if (mr_objects_check_no_spark_log(self->s3, directory, err) &&
            mr_bucket_sink_prepare(self->s3, output->table, self->is_one_file, err) &&
            (self->is_one_file || !self->overwrite || list_replaced(self, table, err)))
            return self;
    }
    mr_object_parts_close(self);
    return NULL;
}

void mr_object_parts_close(mr_object_parts *self)
{
    if (!self)
        return;
    mr_s3_close(self->s3);
    mr_arena_free(&self->arena);
    free(self);
}

bool mr_object_parts_find_highest(mr_object_parts *self, const char *name_prefix, int64_t *number, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_s3_listing listing;
    bool listed = mr_s3_list(self->s3, mr_arena_format(&arena, "%s/", self->path), 0, &arena, &listing, err);
    for (size_t i = 0; listed && i < listing.count; i++) {
        const char *name = basename(listing.items[i].url);
        if (strncmp(name, name_prefix, strlen(name_prefix)) == 0)
            *number = MR_MAX(*number, (int64_t)strtoll(name + strlen(name_prefix), NULL, 10));
    }
    mr_arena_free(&arena);
    return listed;
}

/* Rows are added to a copy of the object, below the header that it has. */
static bool copy_existing(mr_object_parts *self, mr_bytes header, mr_s3_upload *upload, mr_error *err)
{
    mr_buf range = { 0 };
    bool copied = true;
    for (int64_t offset = 0; copied && offset < self->existing.size; offset += (int64_t)range.size)
        copied = mr_s3_get_range(self->s3, &self->existing, offset, &range, err) == MR_S3_OK &&
                 (offset || mr_file_check_header(self->path, header, mr_buf_bytes(&range), err)) &&
                 mr_s3_upload_append(upload, mr_buf_bytes(&range), err);
    copied = copied && (range.data[range.size - 1] == '\n' || mr_s3_upload_append(upload, MR_BYTES("\n"), err));
    mr_buf_free(&range);
    return copied;
}

mr_s3_result mr_object_parts_begin(mr_object_parts *self, const char *url, mr_bytes header, mr_s3_upload *upload,
                                   mr_error *err)
{
    *upload = (mr_s3_upload){ self->s3, self->is_one_file ? self->path : url };
    mr_s3_object object = { 0 };
    mr_s3_result found = mr_s3_find(self->s3, upload->url, &object, err);
    if (found == MR_S3_FAILED || (found == MR_S3_OK && !self->is_one_file))
        return found == MR_S3_OK ? MR_S3_CONFLICT : MR_S3_FAILED;
    if (self->is_one_file)
        self->existing = object;
    bool adds = self->is_one_file && !self->overwrite;
    upload->condition = adds ? &self->existing.etag : NULL;
    bool begun = adds && self->existing.size ? copy_existing(self, header, upload, err)
                                             : mr_s3_upload_append(upload, header, err);
    return begun ? MR_S3_OK : MR_S3_FAILED;
}

bool mr_object_parts_finish(mr_object_parts *self, mr_s3_upload *upload, mr_error *err)
{
    mr_s3_result result = mr_s3_upload_finish(upload, err);
    if (result != MR_S3_CONFLICT)
        return result == MR_S3_OK;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not add rows to \"%s\", which was changed meanwhile",
                 self->path);
    return mr_error_hint(err, "Run the query again, or have several writers share a directory.");
}

void mr_object_parts_abort_earlier(mr_object_parts *self, const char *url)
{
    mr_bucket_sink_abort_earlier(self->s3, url, &self->cannot_abort);
}

bool mr_object_parts_delete_replaced(mr_object_parts *self, mr_error *err)
{
    for (size_t i = 0; i < self->replaced.count; i++)
        if (!mr_s3_delete(self->s3, self->replaced.items[i].url, err))
            return false;
    return true;
}
