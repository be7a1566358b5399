#include "bench/engine/harness.h"

static bool declare_state(millrace_call *call)
{
    *millrace_data(call) = millrace_value_state(call, "count", 0);
    return true;
}

static bool count_row(millrace_call *call, const millrace_value *key, const millrace_value *const *rows, size_t count)
{
    const millrace_state *state = *millrace_data(call);
    millrace_bytes kept;
    int64_t total = 1 + (millrace_value_get(call, state, &kept) ? *(const int64_t *)kept.data : 0);
    millrace_value_put(call, state, (millrace_bytes){ (const char *)&total, sizeof total });
    millrace_emit(call, (millrace_value[]){ *key, { .integer = total } });
    return true;
}

static const millrace_function counter = { MILLRACE_API_VERSION, .takes = "id BIGINT", .init = declare_state,
                                           .handle_input_rows = count_row };

const millrace_handler bench_handlers[] = { { "counter", &counter }, { 0 } };
