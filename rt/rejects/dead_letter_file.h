/* rt/rejects/dead_letter_file.h: the file that keeps rejected records, a line each. A thread of its own writes it, and
 * creates it with the first line. Threads: any. Only mr_dead_letter_file_sync and mr_dead_letter_file_close wait for
 * the disk.
 */
#pragma once

#include "base/error.h"

typedef struct mr_dead_letter_file mr_dead_letter_file;

typedef struct {
    const char *checkpoint; /* With NULL, the file gets a new name in the user's state directory. */
    int64_t keep_bytes;     /* Past this size the oldest lines are deleted. With 0, none ever is. */
    /* Called once, on the file's thread, if a write fails. Or NULL. */
    void (*failed)(void *context);
    void *context;
    /* If `checkpoint` is a URL: stores some lines there, in place of the file. It is called on the file's thread. */
    bool (*upload)(void *uploader, mr_bytes lines, mr_error *err);
    void *uploader;
} mr_dead_letter_config;

char *mr_dead_letter_default_directory(void); /* For a pipeline with no checkpoint. The caller frees it. */

mr_dead_letter_file *mr_dead_letter_file_open(const mr_dead_letter_config *config, mr_error *err);
void mr_dead_letter_file_close(mr_dead_letter_file *file); /* It writes what is left first. */
const char *mr_dead_letter_file_path(const mr_dead_letter_file *file);

/* Takes a copy even when it is full, so callers hold back while it is. False once a write has failed. */
MR_MUST_USE bool mr_dead_letter_file_append(mr_dead_letter_file *file, mr_bytes line, mr_error *err);
bool mr_dead_letter_file_is_full(const mr_dead_letter_file *file);

/* Waits until every line that was appended is on disk. */
MR_MUST_USE bool mr_dead_letter_file_sync(mr_dead_letter_file *file, mr_error *err);
