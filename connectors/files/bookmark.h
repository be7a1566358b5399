/* connectors/files/bookmark.h: what a checkpoint keeps beside a file's position, so as to know the file again. Stored
 * as
 *
 *   PATH@PLACE-SAMPLE-SIZE-ENDED      the first two in hexadecimal. A path alone is taken on trust. */
#pragma once

#include "connectors/connector.h"

enum { MR_BOOKMARK_TEXT_BYTES = 64 };

/* Zeroed, it fits any file. */
typedef struct {
    uint64_t place;  /* A hash of its real path, which is the same however that is spelled. */
    uint64_t sample; /* A hash of both ends of its first `size` bytes. */
    int64_t size;
    bool ended; /* No record in those bytes lies past the position. */
} mr_bookmark;

uint64_t mr_bookmark_place(const char *path);
bool mr_bookmark_fits(const mr_bookmark *bookmark, int fd); /* Whether the file is the same, but for what was added. */
bool mr_bookmark_fits_path(const mr_bookmark *bookmark, const char *path); /* True if it cannot be opened. */
bool mr_bookmark_extend(mr_bookmark *bookmark,
                        int fd); /* To the file's end. False, with no change, if it does not fit. */
void mr_bookmark_format(const mr_bookmark *bookmark, char text[MR_BOOKMARK_TEXT_BYTES]);

typedef struct {
    const char *path;
    mr_bookmark bookmark;
    int64_t position;
} mr_saved_file;

typedef struct {
    mr_saved_file *by_path, *by_place;
    size_t count;
} mr_saved_files;

mr_saved_files mr_saved_files_of(const mr_connector_env *env, mr_arena *arena);

/* The file that was read at this place; or under this path, if it has moved and is still the same. Otherwise NULL. */
const mr_saved_file *mr_saved_files_find(const mr_saved_files *saved, const char *path, uint64_t place);
