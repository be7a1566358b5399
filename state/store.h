/* state/store.h: the state store as the runtime sees it: a directory, a shard for each worker, and epochs.
 *
 * An epoch's life:
 *   each worker      mr_state_seal for each operator as the barrier passes it; mr_shard_poll until mr_shard_durable
 *   then one thread  mr_store_commit, which replaces the manifest
 *   in background    the epoch is applied to RocksDB when that is worthwhile, after which its entries may leave memory
 * The next epoch is sealed only after this one has committed. */
#pragma once

#include "base/loop.h"
#include "state/state.h"

typedef struct mr_store mr_store;
typedef struct mr_shard mr_shard;
typedef struct mr_remote_copy mr_remote_copy; /* See state/replica.h. */

/* A number that the runtime keeps in the manifest: a partition's position, a watermark. */
typedef struct {
    const char *owner, *name;
    int64_t value;
} mr_metadata_entry;

typedef struct {
    uint64_t epoch; /* The last committed; 0 in a new directory. */
    const mr_metadata_entry *metadata;
    const char *const *operator_ids; /* One for each piece of state in the checkpoint. */
    uint32_t metadata_count, operator_id_count;
    uint32_t version; /* Of the stored format that wrote it; 0 in a new directory. A saved copy keeps it. */
} mr_manifest;

/* Reads a directory's manifest without locking or changing anything. A missing one reads as epoch 0. */
MR_MUST_USE bool mr_manifest_read(const char *directory, mr_arena *arena, mr_manifest *out, mr_error *err);

typedef struct {
    const char *directory; /* NULL for a temporary one: made when first needed, never synced, removed at close. */
    int64_t memory;        /* For all shards' memory tiers together. With 0, nothing stays once RocksDB has it. */
    uint32_t worker_count;
    const _Atomic bool *stopping; /* Ends the wait for another process's lock. */
    bool no_sync;                 /* For tests: a commit survives the process, but not the machine. */
    uint64_t segment_size;        /* For tests: bytes of changelog between flushes of RocksDB. 0 for the usual. */
    mr_remote_copy *remote;       /* Takes each commit. The directory is then a cache, and is not synced. Or NULL. */
} mr_store_config;

/* Creates and locks the directory, waiting with a note if another process has it, and reads the manifest. */
mr_store *mr_store_open(const mr_store_config *config, mr_error *err);
const mr_manifest *mr_store_manifest(const mr_store *store); /* As found when opened. */

/* Before mr_store_start: the found manifest's operator ids, in their order, under other names. It borrows them. */
void mr_store_rename_operator_ids(mr_store *store, const char *const *operator_ids);

/* Names the pipeline's pieces of state, and recovers. A new operator id gets an id that was never used. One that the
 * manifest has and this list lacks is dropped by the next commit. With none at all, RocksDB is not opened. */
MR_MUST_USE bool mr_store_start(mr_store *store, const char *const *operator_ids, uint32_t count, mr_error *err);

/* Every shard must have the epoch durable. Blocks. Epochs follow the manifest's, one by one. */
MR_MUST_USE bool mr_store_commit(mr_store *store, uint64_t epoch, const mr_metadata_entry *metadata, uint32_t count,
                                 mr_error *err);
void mr_store_close(mr_store *store); /* After its shards. What was not committed is lost, as in a crash. */

/* The rest belongs to one worker. The loop is attached, and is detached before the shard is closed. */
mr_shard *mr_shard_open(mr_store *store, uint32_t worker, mr_loop *loop);
mr_state *mr_shard_state(mr_shard *shard, uint32_t index); /* By its place among the operator ids. */
void mr_shard_close(mr_shard *shard);                      /* Callers that still wait are never woken. */

/* Does some tens of microseconds of what is due: finished reads, the changelog, eviction, growing a table.
 * Returns 1 if it did anything, 0 if it will wake the loop when there is more, and -1 on failure. Cheap when idle. */
int mr_shard_poll(mr_shard *shard, mr_error *err);

void mr_state_seal(mr_state *state, uint64_t epoch);          /* In constant time. No call on this state is waiting. */
bool mr_shard_durable(const mr_shard *shard, uint64_t epoch); /* All its states sealed it, and it is on disk. */

typedef enum {
    MR_PRESSURE_NONE,
    MR_PRESSURE_CHECKPOINT, /* Changes that no epoch has sealed are filling memory: checkpoint soon. */
    MR_PRESSURE_STOP,       /* Over budget: stop the sources, and checkpoint if mr_shard_has_changes. */
} mr_pressure;

mr_pressure mr_shard_pressure(const mr_shard *shard); /* Cheap enough for every record. */
bool mr_shard_has_changes(const mr_shard *shard);     /* Changes that no epoch has sealed. */

/* With a budget of 0: nothing is left in memory, so the next read goes to RocksDB. Tests wait for this. */
bool mr_shard_within_budget(const mr_shard *shard);

/* A hint that the keys with these hashes are about to be used. */
enum { MR_PREFETCH_KEYS = 32 };
void mr_state_prefetch(const mr_state *state, const uint64_t *hashes, size_t count); /* At most that many. */

typedef enum {
    MR_TIMER_NONE,
    MR_TIMER_DUE,
    MR_TIMER_EXPIRED, /* The store has dealt with one of mr_state_put_expiring. Ask again. */
    MR_TIMER_LOADING, /* The earliest are being read. mr_shard_poll will take them in. */
} mr_timer_status;

/* Removes the earliest timer if it is at or before the limit, and copies its key into the arena. Never waits.
 * The limit never goes back, but a timer may be set behind it. Cheap when none is due. */
mr_timer_status mr_state_take_timer(mr_state *state, int64_t limit_us, mr_arena *arena, mr_key *key, int64_t *time_us);
int64_t mr_state_next_timer_us(const mr_state *state); /* No timer is earlier. INT64_MAX if there is none. */

typedef struct {
    uint64_t memory_bytes, entries, cold_reads;
} mr_shard_stats;

mr_shard_stats mr_shard_statistics(const mr_shard *shard);
uint64_t mr_state_entry_count(const mr_state *state); /* In memory. */

void mr_store_sizes(mr_store *store, uint64_t *rocksdb_bytes, uint64_t *changelog_bytes); /* From any thread. */
