/* tests/simulator/world.h: what outlives a simulated process: the input, the output, the clock and the disk's unsynced
 * changes. It lies in shared memory. Each life of the engine is a child process, so a crash is a real one.
 *
 * A seed fixes the input, the settings, every fault, and the order in which threads run and I/O completes. */
#pragma once

#include <sys/types.h>

#include "rt/job.h"
#include "tests/simulator/rng.h"

enum { RECORDS = 400, PARTITIONS = 3, KEYS = 13, ROWS_MAX = 16 * RECORDS, CHANGES_MAX = 4096, PATH_BYTES = 160 };
enum { DESCRIPTORS_MAX = 1024 };
enum { COPIES, TOTALS, WINDOWS, FIRSTS, TICKS, PAIRS, TOP_N, QUERIES };
enum { LIFE_ENDED, LIFE_CRASHED = 10, LIFE_FAILED, LIFE_STUCK };

/* The points at which a life may end. */
typedef enum { CREATE, WRITE, SYNC, SYNC_DIRECTORY, RENAME, UNLINK, ACKNOWLEDGE, PUBLISH, STEP_KINDS } step_kind;
typedef enum { IN_STORE, IN_ROCKSDB, IN_OUTPUT, PLACES } step_place;
typedef enum { NO_FAULT, CRASH, ONE_ERROR, DISK_FULL, FAULT_KINDS } fault_kind;
typedef enum { SERVED, REFUSED, UNREACHED, SLOW, REPEATED, UNANSWERED, LATE, REQUEST_FATES } request_fate;

typedef struct {
    int64_t column[3];
} row;

/* Not yet synced. A WRITE belongs to its file, and the others to their directory. */
typedef struct {
    step_kind kind;
    ino_t owner, replaced;
    off_t start, end, size_before;
    bool may_leave_hole;
    uint64_t number;
    char path[PATH_BYTES], old_path[PATH_BYTES];
} change;

/* What the seeds have met. */
typedef struct {
    _Atomic uint64_t seeds, failed, power_cuts, cancelled_syncs, reordered, faults[FAULT_KINDS], crashes[STEP_KINDS];
    _Atomic uint64_t requests[REQUEST_FATES], snapshot_commits;
} statistics;

typedef struct {
    uint64_t seed;
    int queries[QUERIES]; /* Those that this seed runs. */
    uint32_t query_count;
    int64_t key_padding; /* Bytes. Large keys make several changelog writes overlap. */
    mr_clock clock;
    int64_t released; /* The records with lower ids exist. */

    /* This life: */
    uint32_t sinks_opened;
    fault_kind fault;
    /* The fault waits for so many steps of one kind in one place. */
    step_kind kind;
    step_place place;
    int64_t steps_left;
    bool short_writes, slow_reads, bucket_misbehaves, has_struck;
    mr_error error;

    change changes[CHANGES_MAX];
    size_t change_count;
    uint64_t changes_made;
    struct {
        row rows[ROWS_MAX];
        size_t count;
        int64_t last_committable;
    } outputs[QUERIES];
} shared_world;

extern shared_world *world;
extern statistics *stats;
extern const char *const step_names[STEP_KINDS];

/* disk.c, which takes the place of the C library's file calls, for RocksDB too. */
void disk_begin_life(void);
void disk_end_life(void);
void disk_lose_power(uint64_t *rng); /* Between lives. */
/* Other threads may run, and the life may crash. Otherwise gives the error that the step must fail with, or 0. */
int world_step(step_kind kind, step_place place);

/* bucket.c, which takes the place of libcurl's transfers. */
#define BUCKET_URL "s3://bucket/checkpoint"
extern const char *const fate_names[REQUEST_FATES];
void bucket_create(void);
void bucket_destroy(void);
bool bucket_holds_garbage(void);

/* kernel.c */
extern bool kernel_drops_wake_ups;

/* endpoints.c */
extern mr_endpoints simulated_endpoints;
row record_at(int64_t id); /* id, key, and time in microseconds */

/* check.c */
const char *find_wrong_output(void); /* Its query's name, or NULL. */
