/* udf/call.h: one call of a user's code, in any language: where it allocates, what it emits, and how it fails. */
#pragma once

#include "include/millrace.h"
#include "rt/op.h"

_Static_assert(sizeof(millrace_value) == sizeof(mr_value) && offsetof(millrace_value, null) == offsetof(mr_value, null),
               "values pass to and from C code as they are");

typedef struct mr_processor mr_processor;

struct millrace_call {
    const mr_routine *routine;
    mr_arena *arena;
    mr_error *error;
    bool failed;              /* `error` says why. */
    bool has_unrounded_float; /* A checked value has a FLOAT whose `real` no float can hold. */
    void **data;
    mr_value *emitted; /* Structs. */
    size_t emitted_count;

    /* Of a processor. `ctx` is NULL in init and close. */
    mr_processor *processor;
    mr_ctx *ctx;
    struct mr_undo *undo;
    int64_t firing_ms; /* The timer that it handles, or INT64_MIN. */
    struct mr_last_read {
        const millrace_state *state; /* A write to this variable can take its undo value from here. */
        mr_bytes stored;
    } last_read;
};

/* Takes what a C callback returned. False if it failed, whether or not it said why. */
MR_MUST_USE bool mr_call_succeeded(millrace_call *call, bool returned);

/* Refuses a result that its type cannot hold, since the rest of the engine trusts values. */
MR_MUST_USE bool mr_call_check_value(millrace_call *call, const mr_type *type, const mr_value *value);

/* Copies a checked value into the call's arena, and rounds each FLOAT in it to a float. */
mr_value mr_call_copy_value(const millrace_call *call, const mr_type *type, const mr_value *value);

static inline const millrace_value *mr_as_api_values(const mr_value *values)
{
    return (const millrace_value *)values;
}
