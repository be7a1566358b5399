/* connectors/files/known_files.h: what rotation.c and identify.c remember of a stream's files. No other file uses it.
 */
#pragma once

#include "connectors/files/file_index.h"

enum { MR_FILE_HANDLES_MAX = 32 };

/* A path that its file has left. */
typedef struct {
    mr_known_file *file;
    const char *path;
    int64_t modified_us;
    bool was_unlisted;
} mr_vacated_path;

struct mr_known_files {
    const mr_writers *writers;
    bool follows;
    mr_arena arena;
    mr_file_index index;
    mr_buf present; /* Pointers to the files that the last update saw. */
    mr_buf vacated; /* The vacated paths are kept for as long as any file is not identified. */
    /* The files that changed last are kept open, so that they can be found if they leave their directory. */
    struct {
        const mr_known_file *file;
        int fd;
    } handles[MR_FILE_HANDLES_MAX];
    size_t handle_count;
    uint64_t update; /* The number of the latest update. */
    /* These belong to the update that is under way: */
    mr_arena *scratch;
    mr_known_list seen, missed;
    struct mr_unknown_file *unknown;
    size_t unknown_count;
    bool undecided; /* Some file cannot be identified until a later update. */
};

typedef enum { MR_FOUND_IN_LISTING, MR_FOUND_BY_FOLLOWING, MR_FOUND_AS_SIBLING } mr_found_by;

typedef struct mr_unknown_file {
    mr_listed_file listed;
    mr_found_by found_by;
    bool is_identified;
    mr_known_file *copy; /* The copy that an earlier update took this file for. */
    /* These are set while the file is examined: */
    int fd;
    mr_bookmark bookmark;
} mr_unknown_file;

int mr_open_to_read(const char *path); /* It does not wait for a pipe's writer. */
void mr_close_handle(int *fd);         /* Sets it to -1. It may be NULL, or closed already. */

bool mr_known_file_is_at(const mr_known_file *file, const char *path);
bool mr_known_file_is_missing(const mr_known_files *known, const mr_known_file *file); /* So far, in this update. */
int *mr_known_file_handle(mr_known_files *known, const mr_known_file *file); /* NULL if it is not kept open. */

/* These record that the file is where it was; that it has left its path; and that it is now at `path`. */
void mr_known_file_see(mr_known_files *known, mr_known_file *file, bool changed);
void mr_known_file_vacate(mr_known_files *known, mr_known_file *file);
void mr_known_file_locate(mr_known_files *known, mr_known_file *file, const char *path, mr_bookmark bookmark,
                          mr_found_by by);
