/* base/log.h: messages for the user, on standard error. Any thread may call; each message is written whole. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef enum { MR_LOG_NOTE, MR_LOG_WARNING, MR_LOG_ERROR } mr_log_level;

void mr_log(mr_log_level level, const char *format, ...) MR_PRINTF(2, 3);

/* With the cause, the hint and, if it has a span, the file, line, column, source line and caret. */
void mr_log_error(mr_log_level level, const mr_error *err);
void mr_log_format_error(mr_buf *out, mr_log_level level, const mr_error *err);

/* The kind of a warning decides how the status page shows it. */
typedef enum {
    MR_WARNING_EVENT,       /* Something that happened once. mr_log and mr_log_error give this. */
    MR_WARNING_REJECTION,   /* A rejected record. */
    MR_WARNING_OUTAGE,      /* A service or a disk keeps failing. */
    MR_WARNING_RETRY,       /* Such a failure, of a call that is being retried. */
    MR_WARNING_FETCH_RETRY, /* Such a retry, of reading a table's records. */
    MR_WARNING_STALE_TABLE, /* A joined table could not be refreshed. */
} mr_warning_kind;

void mr_log_warning(mr_warning_kind kind, const mr_error *warning);

/* Sets the SQL file that spans refer to, and forgets the secrets of the previous one. The name and text are copied.
 * NULL clears them. */
void mr_log_set_source(const char *name, mr_bytes text);

/* From here on no secret is forgotten: an earlier pipeline of this process may still be running. */
void mr_log_keep_secrets(void);

/* These bytes of the SQL hold a secret, so a quoted line shows stars in their place. */
void mr_log_hide_span(mr_span span);

/* This text is a secret, so any message shows stars in its place. Copied. */
void mr_log_hide_text(mr_bytes secret);

void mr_log_append_masked(mr_buf *out, const char *text); /* For a message that is kept somewhere else. */

/* A note that an outage is over: "SERVICE answers again for SUBJECT". */
void mr_log_recovery(const char *service, const char *subject);

/* A message with its secrets hidden. A part that it lacks is "". */
typedef struct {
    mr_log_level level;
    mr_fault fault;
    const char *text; /* All of it, as standard error would get it. */
    const char *where, *what, *code, *cause, *hint, *name, *suggestion;
    const char *recovered; /* The subject of mr_log_recovery, or NULL. */
    mr_warning_kind kind;
} mr_log_entry;

extern const char *const mr_log_level_names[];
void mr_log_redirect(
    void (*take)(const mr_log_entry *entry)); /* In place of standard error. Before any thread starts. */
