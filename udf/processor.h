/* udf/processor.h: the operator behind transformWithState, whatever the language of its handlers.
 * A call is all or nothing: its rows are emitted after it has returned, and if it fails, its writes are undone. */
#pragma once

#include "udf/call.h"

typedef enum { MR_EVENT_ROWS, MR_EVENT_TIMER, MR_EVENT_INITIAL_STATE } mr_event_kind;

typedef struct {
    mr_event_kind kind;
    const mr_value *key;
    const mr_value *const *rows;
    size_t row_count;
} mr_event;

typedef struct {
    bool (*start)(millrace_call *call); /* Declares its state, and may set `asynchronous`. May block. */
    bool (*handle)(millrace_call *call, const mr_event *event);
    void (*close)(millrace_call *call); /* Only if it started. May be NULL. */
} mr_processor_language;

typedef enum { MR_VARIABLE_VALUE, MR_VARIABLE_LIST, MR_VARIABLE_MAP } mr_variable_kind;

struct millrace_state {
    mr_variable_kind kind;
    mr_bytes prefix; /* Of its subkeys: the name, a zero and the kind. */
    int64_t ttl_ms;
};

struct mr_processor {
    mr_op op;
    const mr_processor_language *language;
    void *data;
    mr_arena arena;
    mr_type key_type; /* A STRUCT. */
    millrace_state **variables;
    uint32_t variable_count;
    bool asynchronous, started, restored;
};

mr_op *mr_processor_create(const mr_node *node, const mr_processor_language *language, bool asynchronous);
mr_route mr_processor_route(const mr_node *node, uint32_t port, const mr_value *row, mr_ctx *ctx, mr_buf *key);
void mr_processor_on_row(mr_op *op, const mr_value *row, mr_ctx *ctx);
void mr_processor_on_timer(mr_op *op, int64_t time_us, mr_ctx *ctx);
void mr_processor_destroy(mr_op *op);
MR_MUST_USE bool mr_processor_start(mr_op *op, mr_error *err);

#define MR_PROCESSOR_CLASS(create)                                                                                     \
    {                                                                                                                  \
        create, mr_processor_route, mr_processor_on_row, mr_processor_on_timer, .destroy = mr_processor_destroy,       \
                                                                                .start = mr_processor_start            \
    }

/* variables.c, beside what millrace.h declares. */
millrace_state *mr_variable_declare(millrace_call *call, mr_variable_kind kind, const char *name, int64_t ttl_ms);
void mr_variables_undo(millrace_call *call);
void mr_variables_on_timer(millrace_call *call, int64_t time_us); /* Deletes what has outlived its TTL. */
