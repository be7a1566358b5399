/* connectors/files/objects.h: the files of a table whose path is in a bucket. Calls block, and wait out outages. */
#pragma once

#include "connectors/aws/s3.h"
#include "connectors/files/rotation.h"

/* object_listing.c. As mr_files_list does for a local path. A prefix with no objects is an error only for a static
 * table, since a bucket has no empty directories. */
MR_MUST_USE bool mr_objects_list(mr_s3 *s3, mr_lister *memory, const mr_file_table *table, mr_arena *arena,
                                 mr_s3_listing *out, mr_error *err);
MR_MUST_USE bool mr_objects_check_no_spark_log(mr_s3 *s3, const char *directory, mr_error *err);

/* known_objects.c says which objects are yet to be read. An object is known by its key. One that is written again is
 * read on if it starts with what it held, and is otherwise a new file. */
typedef struct mr_known_objects mr_known_objects;

mr_known_objects *mr_known_objects_create(const mr_file_table *table, const mr_connector_env *env,
                                          const _Atomic bool *stopping);
void mr_known_objects_destroy(mr_known_objects *self); /* Or NULL. */

/* Gives the objects that are new, have changed, or are seen for the first time since a restart. */
MR_MUST_USE bool mr_known_objects_update(mr_known_objects *self, mr_lister *memory, mr_arena *scratch,
                                         mr_known_list *out, mr_error *err);

/* Copies the object, as it was listed, to a temporary file that has no name. */
mr_s3_result mr_known_objects_fetch(mr_known_objects *self, mr_known_file *file, int *fd, mr_error *err);

/* object_parts.c: where a sink's parts go. */
typedef struct mr_object_parts mr_object_parts;

/* `closing` ends a wait for the store. */
mr_object_parts *mr_object_parts_open(const mr_output *output, bool streaming, const _Atomic bool *closing,
                                      mr_error *err);
void mr_object_parts_close(mr_object_parts *self); /* Or NULL. */
MR_MUST_USE bool mr_object_parts_find_highest(mr_object_parts *self, const char *name_prefix, int64_t *number,
                                              mr_error *err);

/* Gives MR_S3_CONFLICT if the part is there already. Otherwise append its lines to the upload, and finish it.
 * Several threads may each write a part. */
mr_s3_result mr_object_parts_begin(mr_object_parts *self, const char *url, mr_bytes header, mr_s3_upload *upload,
                                   mr_error *err);
MR_MUST_USE bool mr_object_parts_finish(mr_object_parts *self, mr_s3_upload *upload, mr_error *err);
/* For a part that is there, and that an earlier run may have been killed while uploading. A failure is a warning. */
void mr_object_parts_abort_earlier(mr_object_parts *self, const char *url);
MR_MUST_USE bool mr_object_parts_delete_replaced(mr_object_parts *self, mr_error *err);
