/* state/state.h: keyed state as an operator sees it: values under (key, subkey), and timers. No tier shows.
 *
 * Threads:   the worker that owns the key's group.
 * Waiting:   a read that misses memory calls `wait`, which suspends the caller while the worker goes on. Calls for
 *            other keys may run meanwhile, never one for the same key. Writes and timers never wait.
 * Ownership: what is read is a copy in the caller's arena, 8-byte aligned, which the caller may change. What is
 *            written is copied. So nothing that an operator holds can be evicted under it.
 * Failure:   if a read fails, the pipeline stops and the caller is never resumed. */
#pragma once

#include "expr/encode.h"

typedef struct mr_state mr_state; /* One operator's state on one worker. */

typedef struct mr_state_caller mr_state_caller;
struct mr_state_caller {
    mr_key key; /* All calls are about this key. */
    mr_arena *arena;
    void (*wait)(mr_state_caller *caller); /* Returns after `wake`. */
    void (*wake)(mr_state_caller *caller); /* Called from mr_shard_poll. */
};

/* An operator's entries are divided among spaces, each with subkeys of its own. Space numbers are stored format.
 * Those from MR_SPACE_ORDERED up can be scanned. Those below cannot, and cost less memory and time. */
enum { MR_SPACE_ORDERED = 8, MR_SPACES = 16 };
typedef uint8_t mr_space;

#define MR_NO_SUBKEY ((mr_bytes){ 0 })

bool mr_state_get(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey, mr_bytes *value);
void mr_state_put(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey, mr_bytes value);
void mr_state_delete(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey);

typedef enum {
    MR_SEEK_AT_OR_AFTER, /* With MR_NO_SUBKEY: the first. */
    MR_SEEK_AFTER,
    MR_SEEK_AT_OR_BEFORE,
    MR_SEEK_BEFORE,
    MR_SEEK_LAST,
} mr_seek;

typedef struct {
    mr_bytes subkey, value;
} mr_state_entry;

/* Finds the nearest entry of the key in an ordered space, by the bytes of its subkey. To scan, seek AFTER the entry
 * just found: that takes constant time, and cold entries are read a page at a time. Writes in between are seen. */
bool mr_state_seek(mr_state *state, mr_state_caller *caller, mr_space space, mr_seek how, mr_bytes subkey,
                   mr_state_entry *found);

/* Whether memory has a value of the key before this subkey, in an ordered space. It never waits. */
bool mr_state_knows_earlier(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey);

/* A key has at most one timer at each time: setting it again changes nothing. Timers fire in order of time. */
void mr_state_set_timer(mr_state *state, mr_state_caller *caller, int64_t time_us);
void mr_state_cancel_timer(mr_state *state, mr_state_caller *caller, int64_t time_us);

/* As mr_state_put and then mr_state_set_timer, for a timer that has nothing to do but delete this value. The store may
 * delete the value itself when that time comes, and then the timer does not fire. */
void mr_state_put_expiring(mr_state *state, mr_state_caller *caller, mr_space space, mr_bytes subkey, mr_bytes value,
                           int64_t time_us);
