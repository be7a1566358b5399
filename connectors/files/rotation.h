/* connectors/files/rotation.h: says which of a stream's files is which, as they are renamed, copied, truncated, packed
 * and replaced, so that each line is read once. Calls block.
 *
 * A listed file is the known one that
 *   1. has its inode and starts as it did: it was added to, or renamed;
 *   2. is missing, had a name that this one is derived from, and held what this one starts with: it was copied and
 *      truncated, or packed. app.log.1, app.log.2.gz and app-2026-01-31.log are all derived from app.log;
 *   3. is missing, had this path, and held what this one starts with: it was written again, or restored.
 * A copy of a file that is still there is not read. Any other file is new, even if its content is not.
 * A file that goes missing is looked for in the rest of its directory, whatever the table's path matches. */
#pragma once

#include "connectors/files/bookmark.h"
#include "connectors/files/files.h"
#include "connectors/files/writers.h"

/* A known file lives as long as its mr_known_files. */
typedef struct mr_known_file mr_known_file;
struct mr_known_file {
    mr_listed_file listed; /* Where and how it was last seen. */
    mr_bookmark bookmark;  /* Its reader extends this, and sets `ended`. */
    int64_t saved_position;
    bool is_there, changed; /* As of the last update. */
    void *reading;          /* The reader's state for this file. */
    /* The rest is private to rotation.c and its parts. */
    uint64_t seen_in, missed_in; /* Numbers of updates. */
    mr_known_file *original;     /* Set if this file is a copy, which is not read. */
    const char *base;            /* The path that it was rotated from, or its own. */
};

typedef struct {
    mr_known_file **items;
    size_t count;
} mr_known_list;

typedef struct mr_known_files mr_known_files;

/* With `follows`, a file that cannot be identified yet is left to a later update. */
mr_known_files *mr_known_files_create(const mr_connector_env *env, const mr_writers *writers, bool follows);
void mr_known_files_destroy(mr_known_files *known);

/* Before the first update: whether the checkpoint has a file at this path, or one that was rotated away. */
bool mr_known_files_had(const mr_known_files *known, const char *path);

/* Gives the files that have changed or have not ended, by name, with rotated ones before their successors. Pipes are
 * left out. */
MR_MUST_USE bool mr_known_files_update(mr_known_files *known, const mr_listing *listing, mr_arena *scratch,
                                       mr_known_list *out, mr_error *err);
