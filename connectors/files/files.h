/* connectors/files/files.h: the `json`, `csv` and `text` connectors, as their parts see each other.
 *
 *   listing ─► rotation ─► input (gzip, encoding) ─► framing, header ─► batches ─► decoding
 *   └───────────────────── reader.c's thread, which may block ────────────────┘    worker 0 */
#pragma once

#include "connectors/files/added_columns.h"
#include "connectors/files/partitions.h"
#include "connectors/files/spark_log.h"
#include "connectors/formats/format.h"

/* A file table as it is read or written. */
typedef struct {
    const mr_codec *codec; /* Of the columns in the files. */
    mr_partitioning partitioning;
    mr_added_columns added;
    const char *path;
    bool standard; /* The path is "-". */
} mr_file_table;

mr_source *mr_file_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err);
mr_sink *mr_file_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err);
mr_sink *mr_parts_sink_open(const mr_output *output, const mr_connector_env *env, mr_error *err);

/* For an option that only a stream takes, or only a static table. The same table may be read as both. */
void mr_option_note_unused(mr_plan *plan, const mr_table *table, const char *name, const char *how);

typedef struct {
    const char *path;
    int64_t size, modified_us;
    uint64_t inode;
    bool regular; /* Otherwise a pipe, which can be read only once. */
} mr_listed_file;

typedef struct {
    mr_listed_file *items; /* By name. */
    size_t count;
} mr_listing;

/* What one listing leaves to the next. It starts zeroed but for `streaming`. */
typedef struct {
    bool streaming;      /* A pattern need not match, and a file that Spark committed may have been removed. */
    bool may_be_missing; /* The path itself may be missing, as a log is for a moment when it is rotated. */
    bool told_of_directory;
    int64_t missing_since_ns;
    mr_buf spark_logs;
} mr_lister;

/* The files that a table's path names: itself, what a directory holds, or what a pattern matches. As in Spark, names
 * that start with . or _ are passed over, and so are the files that a directory's `_spark_metadata` does not list. */
MR_MUST_USE bool mr_files_list(mr_lister *memory, const mr_file_table *table, mr_arena *arena, mr_listing *out,
                               mr_error *err);
void mr_lister_free(mr_lister *memory);
mr_spark_log *mr_lister_spark_log(mr_lister *memory, const char *path); /* As the last listing left it. */
/* For a directory that the table does not read: warns of it, or fails if it is a partition. */
MR_MUST_USE bool mr_lister_pass_over(mr_lister *memory, const mr_table *table, const char *directory, mr_error *err);
bool mr_name_is_hidden(const char *name);

MR_MUST_USE bool mr_files_stat(const char *path, mr_listed_file *out); /* It borrows the path. */
/* `directory` is empty, or ends with a slash. Pipes are left out. */
mr_listing mr_files_list_directory(mr_bytes directory, mr_arena *arena);

bool mr_path_ends_with(const char *path, const char *suffix); /* In any letter case. */
bool mr_path_is_gzip(const char *path);
bool mr_path_has_data_suffix(const char *path);

/* What overwriting a directory removes. A mistyped path must not cost someone their files, so any that no query could
 * have written is an error. */
MR_MUST_USE bool mr_files_list_replaced(const mr_file_table *table, mr_arena *arena, mr_listing *out, mr_error *err);
MR_MUST_USE bool mr_files_check_replaceable(const mr_file_table *table, const char *path, mr_error *err);
