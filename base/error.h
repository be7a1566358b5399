/* base/error.h: what went wrong, where, why and what to do. The code that knows fills it in; mr_log_error prints it.
 * The setters that return bool always return false, so that a failing function can end with `return mr_error_…`. */
#pragma once

#include "base/base.h"

typedef enum {
    MR_FAULT_NONE,
    MR_FAULT_USAGE,    /* Wrong SQL, option or flag: refuse. */
    MR_FAULT_RECORD,   /* One record or row is bad: reject it. */
    MR_FAULT_EXTERNAL, /* A disk or a service failed for good: stop. */
} mr_fault;

/* Bytes of the SQL text as the user wrote it, before ${NAME} is expanded. */
typedef struct {
    uint32_t start, end;
} mr_span;

#define MR_NO_SPAN ((mr_span){ 0, 0 })

typedef struct {
    mr_fault fault;
    bool is_outage; /* EXTERNAL, but only because patience ran out: another try may work. */
    mr_span where;
    const char *code; /* Spark's error class, a string that lives for ever; or NULL. */
    char what[384];   /* Lower case, no full stop. Stands alone in a log. */
    char cause[384];  /* Fact, as a sentence. */
    char hint[512];   /* Advice, as a sentence. */
    /* For programs, which must not parse the text. Each may be empty. */
    char name[128];      /* The option or the column that is unknown or unused. */
    char suggestion[64]; /* The name that was probably meant. */
} mr_error;

/* Both start a new error, clearing the other fields. */
bool mr_error_set(mr_error *err, mr_fault fault, mr_span where, const char *format, ...) MR_PRINTF(4, 5);
bool mr_error_raise(mr_error *err, mr_fault fault, mr_span where, const char *code, const char *format, ...)
    MR_PRINTF(5, 6);

bool mr_error_cause(mr_error *err, const char *format, ...) MR_PRINTF(2, 3);
bool mr_error_cause_errno(mr_error *err, int number);
bool mr_error_hint(mr_error *err, const char *format, ...) MR_PRINTF(2, 3);
bool mr_error_name(mr_error *err, const char *name);
bool mr_error_suggest(mr_error *err, const char *name); /* Also hints: Did you mean "name"? NULL does nothing. */

/* An EXTERNAL error whose cause is errno: `return mr_error_system(err, "could not open \"%s\"", path);` */
bool mr_error_system(mr_error *err, const char *format, ...) MR_PRINTF(2, 3);
