/* A processor's state and timers, as entries of its key. This is stored format:
 *
 *   space     subkey                             value
 *   VALUES    name, 0, kind                      the expiry (8 bytes, little-endian; 0 for never), the user's bytes
 *   ENTRIES   name, 0, kind, map key or number   the same
 *   TIMERS    the time in milliseconds           nothing
 *   VALUES    nothing                            when expired entries are next swept out, in microseconds
 *
 * The store's timers only wake the key. A user's timer sets a store timer on the exact millisecond, and deleting it
 * cancels that. Sweeps and postponed timers set theirs a microsecond off, so that no deletion cancels them. */
#include "state/format.h"
#include "udf/processor.h"

enum { SPACE_VALUES = 0, SPACE_ENTRIES = MR_SPACE_ORDERED, SPACE_TIMERS };
enum { EXPIRY_BYTES = 8, VARIABLES_MAX = 1024, SWEEPS_IN_A_TTL = 4 };

#define TIME_MS_MAX (INT64_MAX / MR_US_PER_MS / 2)
#define AFTER_EVERY_NUMBER MR_BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff")

struct mr_undo {
    struct mr_undo *earlier;
    mr_space space;
    mr_bytes subkey, stored; /* stored.data is NULL if there was no entry. */
};

static mr_timer_mode timer_mode(const millrace_call *call)
{
    return call->routine->timers;
}

millrace_state *mr_variable_declare(millrace_call *call, mr_variable_kind kind, const char *name, int64_t ttl_ms)
{
    mr_processor *processor = call->processor;
    if (!processor || processor->started) {
        millrace_fail(call, "state can be declared only in a processor's init");
        return NULL;
    }
    if (ttl_ms < 0 || ttl_ms > TIME_MS_MAX || (ttl_ms && timer_mode(call) != MR_TIMERS_CLOCK))
        millrace_fail(call, "the TTL of state \"%s\" must be positive, and needs timeMode processingTime", name);
    if (processor->variable_count == VARIABLES_MAX)
        millrace_fail(call, "it cannot have more than %d state variables", VARIABLES_MAX);
    for (uint32_t i = 0; i < processor->variable_count; i++)
        if (strcmp(processor->variables[i]->prefix.data, name) == 0)
            millrace_fail(call, "state \"%s\" is declared twice", name);
    size_t size = strlen(name) + 2;
    char *prefix = mr_arena_format(&processor->arena, "%s%c%c", name, 0, "vlm"[kind]);
    millrace_state *state = MR_ARENA_NEW(&processor->arena, millrace_state);
    *state = (millrace_state){ kind, { prefix, size }, ttl_ms };
    if (!call->failed)
        MR_ARENA_PUSH(&processor->arena, processor->variables, processor->variable_count, state);
    return state;
}

millrace_state *millrace_value_state(millrace_call *call, const char *name, int64_t ttl_ms)
{
    return mr_variable_declare(call, MR_VARIABLE_VALUE, name, ttl_ms);
}

millrace_state *millrace_list_state(millrace_call *call, const char *name, int64_t ttl_ms)
{
    return mr_variable_declare(call, MR_VARIABLE_LIST, name, ttl_ms);
}

millrace_state *millrace_map_state(millrace_call *call, const char *name, int64_t ttl_ms)
{
    return mr_variable_declare(call, MR_VARIABLE_MAP, name, ttl_ms);
}

int64_t millrace_processing_time_ms(const millrace_call *call)
{
    if (!call->ctx)
        return -1;
    bool on_clock = timer_mode(call) == MR_TIMERS_CLOCK;
    return mr_floor_div(on_clock ? call->ctx->watermark_us : call->ctx->origin.arrival_us, MR_US_PER_MS);
}

int64_t millrace_watermark_ms(const millrace_call *call)
{
    if (!call->ctx || timer_mode(call) != MR_TIMERS_EVENT)
        return -1;
    return call->ctx->watermark_us == MR_TIME_NONE ? 0 : mr_floor_div(call->ctx->watermark_us, MR_US_PER_MS);
}

static mr_section section_of(const millrace_call *call, mr_space space, mr_bytes prefix)
{
    return (mr_section){ call->processor->op.state, call->ctx, space, prefix };
}

static mr_section section_for(const millrace_call *call, const millrace_state *state)
{
    return section_of(call, state->kind == MR_VARIABLE_VALUE ? SPACE_VALUES : SPACE_ENTRIES, state->prefix);
}

static bool may_use(millrace_call *call, const millrace_state *state, bool right_kind)
{
    if (MR_UNLIKELY(!call->ctx))
        return millrace_fail(call, "state and timers can be used only in a processor's handlers");
    return right_kind || millrace_fail(call, "state \"%s\" is used as another kind", state ? state->prefix.data : "");
}

#define MAY_USE(call, state, wanted) may_use(call, state, (state) && (state)->kind == (wanted))

static mr_bytes read_stored(const mr_section *section, mr_bytes subkey)
{
    mr_bytes stored;
    if (!mr_section_get(section, subkey, &stored))
        return (mr_bytes){ 0 };
    return stored.data ? stored : MR_BYTES("");
}

/* `stored.data` is NULL to delete. */
static void replace(millrace_call *call, const mr_section *section, mr_bytes subkey, mr_bytes before, mr_bytes stored)
{
    if (!before.data && !stored.data)
        return;
    struct mr_undo *undo = mr_arena_alloc(call->arena, sizeof *undo);
    mr_bytes whole = subkey.size ? mr_subkey_join(call->ctx, section->prefix, subkey) : section->prefix;
    *undo = (struct mr_undo){ call->undo, section->space, whole, before };
    call->undo = undo;
    call->last_read.state = NULL;
    if (stored.data)
        mr_state_put(section->state, &call->ctx->state, section->space, whole, stored);
    else
        mr_state_delete(section->state, &call->ctx->state, section->space, whole);
}

static void wake_at(const millrace_call *call, int64_t time_us)
{
    mr_state_set_timer(call->processor->op.state, &call->ctx->state, time_us);
}

void mr_variables_undo(millrace_call *call)
{
    for (const struct mr_undo *undo = call->undo; undo; undo = undo->earlier) {
        mr_section section = section_of(call, undo->space, MR_NO_SUBKEY);
        mr_bytes subkey = undo->subkey;
        if (!undo->stored.data) {
            mr_section_delete(&section, subkey);
            continue;
        }
        mr_section_put(&section, subkey, undo->stored);
        if (undo->space == SPACE_TIMERS)
            wake_at(call, mr_key_read_int(&subkey) * MR_US_PER_MS);
    }
    call->undo = NULL;
    call->last_read.state = NULL;
}

static int64_t expiry_ms_of(mr_bytes stored)
{
    return (int64_t)mr_le64_load(stored.data);
}

static bool is_alive(const millrace_call *call, mr_bytes stored)
{
    return stored.data && (!expiry_ms_of(stored) || expiry_ms_of(stored) > millrace_processing_time_ms(call));
}

static bool give_if_alive(const millrace_call *call, mr_bytes stored, millrace_bytes *value)
{
    if (!is_alive(call, stored))
        return false;
    *value = (millrace_bytes){ stored.data + EXPIRY_BYTES, stored.size - EXPIRY_BYTES };
    return true;
}

static void sweep_by(const millrace_call *call, int64_t time_ms)
{
    mr_section values = section_of(call, SPACE_VALUES, MR_NO_SUBKEY);
    mr_bytes planned = read_stored(&values, MR_NO_SUBKEY);
    int64_t time_us = time_ms * MR_US_PER_MS + 1;
    if (planned.data && mr_key_read_int(&planned) <= time_us)
        return;
    mr_section_put(&values, MR_NO_SUBKEY, mr_subkey_number(call->ctx, MR_NO_SUBKEY, time_us));
    wake_at(call, time_us);
}

static mr_bytes to_stored(millrace_call *call, const millrace_state *state, millrace_bytes value)
{
    if (MR_UNLIKELY(value.size > MR_VALUE_BYTES_MAX)) {
        millrace_fail(call, "a value of state \"%s\" is larger than %d MB", state->prefix.data,
                      MR_VALUE_BYTES_MAX >> 20);
        value.size = 0;
    }
    int64_t expiry_ms = state->ttl_ms ? millrace_processing_time_ms(call) + state->ttl_ms : 0;
    if (expiry_ms)
        sweep_by(call, expiry_ms);
    char *stored = mr_arena_alloc(call->arena, EXPIRY_BYTES + value.size);
    mr_le64_store(stored, (uint64_t)expiry_ms);
    mr_copy(stored + EXPIRY_BYTES, value.data, value.size);
    return (mr_bytes){ stored, EXPIRY_BYTES + value.size };
}

/* A sweep reads all of the key's entries, so the next one is not scheduled too soon. */
static void keep_or_delete(const millrace_call *call, const mr_section *section, mr_state_entry entry, int64_t ttl_ms)
{
    if (!is_alive(call, entry.value))
        mr_section_delete(section, entry.subkey);
    else if (expiry_ms_of(entry.value))
        sweep_by(call, MR_MAX(expiry_ms_of(entry.value), millrace_processing_time_ms(call) + ttl_ms / SWEEPS_IN_A_TTL));
}

void mr_variables_on_timer(millrace_call *call, int64_t time_us)
{
    mr_section values = section_of(call, SPACE_VALUES, MR_NO_SUBKEY);
    mr_bytes planned = mr_floor_mod(time_us, MR_US_PER_MS) == 1 ? read_stored(&values, MR_NO_SUBKEY) : (mr_bytes){ 0 };
    if (!planned.data || mr_key_read_int(&planned) != time_us)
        return;
    mr_section_delete(&values, MR_NO_SUBKEY);
    for (uint32_t i = 0; i < call->processor->variable_count; i++) {
        const millrace_state *state = call->processor->variables[i];
        mr_section section = section_for(call, state);
        mr_state_entry only = { 0 };
        if (state->ttl_ms && state->kind == MR_VARIABLE_VALUE && mr_section_get(&section, MR_NO_SUBKEY, &only.value))
            keep_or_delete(call, &section, only, state->ttl_ms);
        if (state->ttl_ms && state->kind != MR_VARIABLE_VALUE)
            for (mr_scan scan = mr_scan_all(&section); mr_scan_next(&scan);)
                keep_or_delete(call, &section, scan.at, state->ttl_ms);
    }
}

static mr_bytes stored_value(millrace_call *call, const millrace_state *state, const mr_section *section)
{
    if (call->last_read.state != state)
        call->last_read = (struct mr_last_read){ state, read_stored(section, MR_NO_SUBKEY) };
    return call->last_read.stored;
}

bool millrace_value_get(millrace_call *call, const millrace_state *state, millrace_bytes *value)
{
    if (!MAY_USE(call, state, MR_VARIABLE_VALUE))
        return false;
    mr_section section = section_for(call, state);
    return give_if_alive(call, stored_value(call, state, &section), value);
}

void millrace_value_put(millrace_call *call, const millrace_state *state, millrace_bytes value)
{
    if (!MAY_USE(call, state, MR_VARIABLE_VALUE))
        return;
    mr_section section = section_for(call, state);
    mr_bytes before = stored_value(call, state, &section);
    replace(call, &section, MR_NO_SUBKEY, before, to_stored(call, state, value));
}

void millrace_list_append(millrace_call *call, const millrace_state *state, millrace_bytes element)
{
    if (!MAY_USE(call, state, MR_VARIABLE_LIST))
        return;
    mr_section section = section_for(call, state);
    mr_state_entry last;
    int64_t number =
        mr_section_seek(&section, MR_SEEK_BEFORE, AFTER_EVERY_NUMBER, &last) ? mr_key_read_int(&last.subkey) + 1 : 0;
    replace(call, &section, mr_subkey_number(call->ctx, MR_NO_SUBKEY, number), (mr_bytes){ 0 },
            to_stored(call, state, element));
}

static mr_bytes own_bytes(millrace_bytes bytes)
{
    return (mr_bytes){ bytes.data, bytes.size };
}

bool millrace_map_get(millrace_call *call, const millrace_state *state, millrace_bytes key, millrace_bytes *value)
{
    if (!MAY_USE(call, state, MR_VARIABLE_MAP))
        return false;
    mr_section section = section_for(call, state);
    return give_if_alive(call, read_stored(&section, own_bytes(key)), value);
}

static void change_entry(millrace_call *call, const millrace_state *state, millrace_bytes key,
                         const millrace_bytes *value)
{
    if (!MAY_USE(call, state, MR_VARIABLE_MAP))
        return;
    mr_section section = section_for(call, state);
    mr_bytes before = read_stored(&section, own_bytes(key));
    replace(call, &section, own_bytes(key), before, value ? to_stored(call, state, *value) : (mr_bytes){ 0 });
}

void millrace_map_put(millrace_call *call, const millrace_state *state, millrace_bytes key, millrace_bytes value)
{
    change_entry(call, state, key, &value);
}

void millrace_map_remove(millrace_call *call, const millrace_state *state, millrace_bytes key)
{
    change_entry(call, state, key, NULL);
}

void millrace_clear(millrace_call *call, const millrace_state *state)
{
    if (!may_use(call, state, state != NULL))
        return;
    mr_section section = section_for(call, state);
    if (state->kind == MR_VARIABLE_VALUE) {
        replace(call, &section, MR_NO_SUBKEY, stored_value(call, state, &section), (mr_bytes){ 0 });
        return;
    }
    for (mr_state_entry at = { 0 }; mr_section_seek(&section, MR_SEEK_AT_OR_AFTER, at.subkey, &at); mr_pause(call->ctx))
        replace(call, &section, at.subkey, at.value, (mr_bytes){ 0 });
}

bool millrace_next(millrace_call *call, const millrace_state *state, millrace_entry *at)
{
    if (!may_use(call, state, state && state->kind != MR_VARIABLE_VALUE))
        return false;
    mr_section section = section_for(call, state);
    mr_state_entry found;
    do {
        mr_pause(call->ctx);
        if (!mr_section_seek(&section, at->started ? MR_SEEK_AFTER : MR_SEEK_AT_OR_AFTER, own_bytes(at->key), &found))
            return false;
        *at = (millrace_entry){ { found.subkey.data, found.subkey.size }, .started = true };
    } while (!give_if_alive(call, found.value, &at->value));
    return true;
}

static bool change_timer(millrace_call *call, int64_t expiry_ms, mr_bytes stored)
{
    if (!may_use(call, NULL, true))
        return false;
    if (timer_mode(call) == MR_TIMERS_NONE)
        return millrace_fail(call, "timers need timeMode processingTime or eventTime");
    if (expiry_ms > TIME_MS_MAX || expiry_ms < -TIME_MS_MAX)
        return millrace_fail(call, "the time of a timer is out of range: it counts in milliseconds");
    mr_section timers = section_of(call, SPACE_TIMERS, MR_NO_SUBKEY);
    mr_bytes subkey = mr_subkey_number(call->ctx, MR_NO_SUBKEY, expiry_ms);
    replace(call, &timers, subkey, read_stored(&timers, subkey), stored);
    return true;
}

void millrace_register_timer(millrace_call *call, int64_t expiry_ms)
{
    if (!change_timer(call, expiry_ms, MR_BYTES("")))
        return;
    if (expiry_ms > call->firing_ms)
        wake_at(call, expiry_ms * MR_US_PER_MS);
    else
        wake_at(call, (mr_floor_div(call->ctx->watermark_us + 1, MR_US_PER_MS) + 1) * MR_US_PER_MS - 1);
}

void millrace_delete_timer(millrace_call *call, int64_t expiry_ms)
{
    if (change_timer(call, expiry_ms, (mr_bytes){ 0 }))
        mr_state_cancel_timer(call->processor->op.state, &call->ctx->state, expiry_ms * MR_US_PER_MS);
}

bool millrace_next_timer(millrace_call *call, int64_t *expiry_ms)
{
    if (!may_use(call, NULL, true) || timer_mode(call) == MR_TIMERS_NONE)
        return false;
    mr_section timers = section_of(call, SPACE_TIMERS, MR_NO_SUBKEY);
    mr_state_entry found;
    if (!mr_section_seek(&timers, MR_SEEK_AFTER, mr_subkey_number(call->ctx, MR_NO_SUBKEY, *expiry_ms), &found))
        return false;
    *expiry_ms = mr_key_read_int(&found.subkey);
    return true;
}
