/* tests/unit/store_rig.h: a store and all its shards, driven from the test's one thread. */
#pragma once

#include <stdlib.h>

#include "base/file.h"
#include "state/store.h"
#include "tests/unit/unit.h"

enum { RIG_WORKERS_MAX = 5 };

typedef struct {
    mr_store_config config;
    bool use_epoll;
    mr_store *store;
    mr_loop *loops[RIG_WORKERS_MAX];
    mr_shard *shards[RIG_WORKERS_MAX];
    uint32_t state_count;
    uint64_t epoch; /* The last committed. */
    mr_error err;
} store_rig;

/* Unlike ck_assert, it costs no system call when it holds. */
#define REQUIRE(condition, ...)                                                                                        \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            ck_abort_msg(__VA_ARGS__);                                                                                 \
    } while (0)

static inline bool rig_open(store_rig *rig, const char *const *operator_ids, uint32_t count)
{
    rig->store = mr_store_open(&rig->config, &rig->err);
    if (!rig->store || !mr_store_start(rig->store, operator_ids, count, &rig->err)) {
        mr_store_close(rig->store);
        return false;
    }
    rig->state_count = count;
    rig->epoch = mr_store_manifest(rig->store)->epoch;
    for (uint32_t i = 0; i < rig->config.worker_count; i++) {
        rig->loops[i] = mr_loop_create(&rig->err);
        ck_assert(rig->loops[i] && mr_loop_attach(rig->loops[i], !rig->use_epoll, &rig->err));
        rig->shards[i] = mr_shard_open(rig->store, i, rig->loops[i]);
    }
    return true;
}

static inline void rig_close(store_rig *rig)
{
    for (uint32_t i = 0; i < rig->config.worker_count; i++) {
        mr_loop_detach(rig->loops[i]);
        mr_shard_close(rig->shards[i]);
        mr_loop_destroy(rig->loops[i]);
    }
    mr_store_close(rig->store);
}

static inline uint32_t rig_owner(const store_rig *rig, mr_key key)
{
    return mr_key_group_owner(mr_key_group(key.hash), rig->config.worker_count);
}

/* A negative timeout holds the shard to its promise to wake the loop: if it does not, the test hangs and fails. */
static inline void rig_poll(store_rig *rig, uint32_t worker, int64_t timeout_ns)
{
    int work = mr_shard_poll(rig->shards[worker], &rig->err);
    REQUIRE(work >= 0, "%s: %s", rig->err.what, rig->err.cause);
    mr_loop_wait(rig->loops[worker], work ? 0 : timeout_ns);
}

static inline void rig_seal_all(store_rig *rig)
{
    for (uint32_t worker = 0; worker < rig->config.worker_count; worker++)
        for (uint32_t i = 0; i < rig->state_count; i++)
            mr_state_seal(mr_shard_state(rig->shards[worker], i), rig->epoch + 1);
}

static inline void rig_await_durable(store_rig *rig)
{
    for (uint32_t worker = 0; worker < rig->config.worker_count; worker++)
        while (!mr_shard_durable(rig->shards[worker], rig->epoch + 1))
            rig_poll(rig, worker, -1);
}

static inline void rig_commit(store_rig *rig, const mr_metadata_entry *metadata, uint32_t count)
{
    rig_await_durable(rig);
    REQUIRE(mr_store_commit(rig->store, ++rig->epoch, metadata, count, &rig->err), "%s", rig->err.what);
}

static inline void rig_await_budget(store_rig *rig)
{
    for (uint32_t worker = 0; worker < rig->config.worker_count; worker++)
        while (!mr_shard_within_budget(rig->shards[worker]))
            rig_poll(rig, worker, -1);
}

typedef struct {
    mr_state_caller base;
    store_rig *rig;
    bool is_woken;
} rig_caller;

static inline void rig_wait_for_read(mr_state_caller *base)
{
    rig_caller *caller = (rig_caller *)base;
    for (caller->is_woken = false; !caller->is_woken;)
        rig_poll(caller->rig, 0, -1);
}

static inline void rig_wake_reader(mr_state_caller *base)
{
    ((rig_caller *)base)->is_woken = true;
}

/* A caller that polls the first shard while it waits for a read. It lives in the arena, and borrows the key. */
static inline mr_state_caller *rig_caller_of(store_rig *rig, mr_bytes key, mr_arena *arena)
{
    rig_caller *caller = MR_ARENA_NEW(arena, rig_caller);
    *caller = (rig_caller){ { mr_key_of(key), arena, rig_wait_for_read, rig_wake_reader }, rig };
    return &caller->base;
}
