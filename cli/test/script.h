/* cli/test/script.h: a test script, read into steps, and written back for --update. */
#pragma once

#include "expr/json/json.h"

typedef enum { MR_STEP_TABLE, MR_STEP_SEND, MR_STEP_ADVANCE, MR_STEP_REFUSED } mr_step_kind;

/* A row that a sink was given. */
typedef struct {
    const char *sink;
    const mr_type *schema;
    mr_bytes json;
} mr_emitted;

typedef struct {
    mr_step_kind kind;
    uint32_t line;
    const mr_json *json;
    const char *operand; /* The table, the duration or the reason. */
    const char *says;    /* What a refusal must contain, or NULL. */
    const mr_json *expect;
    int64_t expected_rejects, advance_us;

    /* Once it has run: */
    mr_emitted *emitted;
    uint32_t emitted_count;
    uint64_t rejects;
} mr_script_step;

typedef struct {
    mr_arena arena;
    const char *path;
    mr_script_step *steps;
    uint32_t step_count;
    uint32_t line; /* The step that is running, which a failure refers to. */
} mr_script;

MR_MUST_USE bool mr_script_read(mr_script *script, mr_error *err);    /* From its path. */
MR_MUST_USE bool mr_script_rewrite(mr_script *script, mr_error *err); /* Rewrites the script to expect what happened. */

/* Compares what happened with what was expected. If they differ, says how, and returns false. */
bool mr_step_check(mr_script *script, const mr_script_step *step, mr_buf *report);

#define MR_SCRIPT_ERROR(err, ...) mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, __VA_ARGS__)
