/* Says when a device has been silent for 30 seconds, and when it is back.
 *   cc -shared -fPIC native.c -o native.so $(pkg-config --cflags millrace) */
#include <millrace.h>
#include <string.h>

enum { SILENCE_MS = 30000 };

typedef struct {
    int64_t beats, deadline_ms; /* The deadline is 0 while the device is silent. */
} device;

static bool init(millrace_call *call)
{
    *millrace_data(call) = millrace_value_state(call, "device", 0);
    return true;
}

static device load(millrace_call *call)
{
    millrace_bytes stored;
    return millrace_value_get(call, *millrace_data(call), &stored) ? *(const device *)stored.data : (device){ 0 };
}

static void store(millrace_call *call, device now)
{
    millrace_value_put(call, *millrace_data(call), (millrace_bytes){ (const char *)&now, sizeof now });
}

static void report(millrace_call *call, const millrace_value *key, const char *status, int64_t beats)
{
    millrace_emit(call, (millrace_value[]){ key[0], { .bytes = { status, strlen(status) } }, { .integer = beats } });
}

static bool on_beat(millrace_call *call, const millrace_value *key, const millrace_value *const *rows, size_t count)
{
    device before = load(call), now = { before.beats + (int64_t)count, millrace_processing_time_ms(call) + SILENCE_MS };
    if (before.deadline_ms)
        millrace_delete_timer(call, before.deadline_ms);
    else if (before.beats)
        report(call, key, "recovered", now.beats);
    millrace_register_timer(call, now.deadline_ms);
    store(call, now);
    return true;
}

static bool on_silence(millrace_call *call, const millrace_value *key, int64_t expiry_ms)
{
    int64_t beats = load(call).beats;
    store(call, (device){ .beats = beats });
    report(call, key, "silent", beats);
    return true;
}

const millrace_function monitor = {
    .version = MILLRACE_API_VERSION,
    .gives = "device STRING, status STRING, beats BIGINT",
    .init = init,
    .handle_input_rows = on_beat,
    .handle_expired_timer = on_silence,
};
