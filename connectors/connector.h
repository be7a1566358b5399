/* connectors/connector.h: how rows come in and go out.
 *
 * A source or sink is opened once, on a thread that may block. It hands each worker a reader or writer of its own,
 * whose calls come from that worker and never block: whatever must wait happens elsewhere and wakes the worker's loop.
 * An outage is logged and retried, and looks like "nothing to read" or "full". NULL hooks have nothing to do. */
#pragma once

#include "base/clock.h"
#include "base/loop.h"
#include "sql/sql.h"

enum { MR_RECORD_BYTES_MAX = 32 << 20 };

/* An ordered run of records with a position: a Kafka partition, a file. It lives until its source is closed. */
typedef struct {
    const mr_table *table;
    const char *name;  /* Its key in a checkpoint: "payments/3", or a file's name. */
    const char *label; /* For people, before the offset: "topic payments, partition 3, offset", or "a.json, line". */
    bool tells_end, counts_bytes;
    _Atomic int64_t known_end; /* The position where it ended when the source last looked. */
    /* Since when an open transaction is known to keep its last records from being read, or 0. Monotonic. */
    _Atomic int64_t open_transaction_ns;

    /* The reader's worker owns the rest. */
    int64_t position;     /* Where to resume so that no record that `next` has returned comes again. */
    const char *bookmark; /* If a number cannot say where: kept as "name@bookmark". It may change with `position`. */
    uint64_t probed;      /* The latest probe whose end this partition has been read up to. */
    int64_t
        time_us; /* The runtime sets this to its event time. Among partitions with records, the lowest goes first. */
} mr_partition;

/* All that a row knows of where it came from. */
typedef struct {
    const mr_partition *partition; /* NULL for a row that a timer made. Other workers read only its names. */
    int64_t offset;
    int64_t arrival_us;
    int64_t sent_us;  /* Its record's own timestamp, or 0. */
    int64_t front_us; /* How far the watermark would be if nothing unread held it back, at least; or 0. */
    /* For rt/time/reorder.h: */
    int64_t order_us : 59;                    /* The highest event time that its partition had sent; or 0. */
    bool is_straggler : 1;                    /* Its own time trails that by the delay or more. */
    bool is_correction : 1;                   /* OVER has emitted this row before, with other results. */
    bool follows_peer : 1, precedes_peer : 1; /* OVER's last or next row has the same key and order. */
    bool is_part : 1;                         /* Its record changes other rows too: rt/changes/rollback.h. */
    uint64_t id;                              /* Stands for the position in rt/row_ids.h, unless it is 0. */
    int64_t event_us;                         /* Its record's event time, unless that raised `order_us`; or 0. */
} mr_origin;

typedef struct {
    const mr_value *row; /* Of the input's schema. Columns that are not live may be null. */
    mr_bytes raw;        /* For MR_READ_BAD. */
    uint32_t partition;  /* Its index in the reader's array. */
    int64_t offset, sent_us;
    uint64_t id;  /* If another record may have the same label, offset and timestamp: a hash that tells them apart. */
    mr_bytes key; /* For MR_READ_BAD, from a reader whose messages have keys. Others leave it alone. */
    bool is_part; /* Likewise, for change events: the event changes a key, so it gives a delete and a row. */
} mr_record;

typedef enum {
    MR_READ_ROW,
    MR_READ_BAD,     /* It could not be decoded: `err` says why. */
    MR_READ_SKIPPED, /* A tombstone, to be counted. */
    MR_READ_EMPTY,   /* Nothing now. The loop will be woken when there is, or `due_ns` says when to look again. */
    MR_READ_END,     /* Nothing ever again. */
    MR_READ_FAILED,  /* The pipeline must stop: `err` says why. */
} mr_read;

typedef enum {
    MR_LISTED_NOT_YET,
    MR_LISTED,
    MR_LISTED_AFTER_ALL_READ, /* Every record that has been read since was there before the listing, too. */
} mr_listed;

typedef struct mr_reader mr_reader;
struct mr_reader {
    /* The record borrows from the reader and the arena until the next call. This call alone changes the partitions. */
    mr_read (*next)(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err);
    /* Finds out where every partition ends, as of some moment after this call. Once one has been read that far, its
     * `probed` becomes `number`, and the loop is woken if need be. No answer, no change. Numbers rise from 1. A call
     * may be ignored for a partition that has yet to reach the end found by an earlier one.
     * A NULL hook says that MR_READ_EMPTY proves that nothing is unread. */
    void (*probe)(mr_reader *reader, uint64_t number);
    /* For a source that may gain partitions whose rows are older than some that it has read: looks for them, as of some
     * moment after the call, and wakes the loop. It is not called again until `listed` says that it has been answered,
     * by when the readers have taken on what was found. */
    void (*list_partitions)(mr_reader *reader);
    mr_listed (*listed)(mr_reader *reader);
    void (*close)(mr_reader *reader);
    mr_partition **partitions; /* It only grows. */
    uint32_t partition_count;
    int64_t due_ns; /* Monotonic, or 0. */
    /* The last record's message holds more rows, which the next calls give first. A position cannot lie inside a
     * message, so no barrier comes between them. */
    bool is_within_message;
};

typedef struct {
    const char *partition;
    int64_t position;
} mr_position;

/* For a connector's own threads. */
typedef struct {
    void (*fail)(void *context, const mr_error *err);
    /* To the dead-letter file. False if that has failed the job instead. */
    bool (*refuse)(void *context, const mr_table *table, mr_bytes raw, const mr_error *why);
    void *context;
    void (*checkpoint)(void *context); /* Brings the next one forward. NULL if none are kept. */
} mr_job_link;

/* In a cluster, a source reads only the partitions whose number, modulo `count`, is `index`. Zeroed, it reads all. */
typedef struct {
    uint32_t index, count;
    uint32_t
        declared_partitions; /* If keys stay where they are read: the number of partitions that they are spread over. */
} mr_assignment;

typedef struct {
    mr_job_link job;
    mr_assignment assignment;
    const char *checkpoint; /* Or NULL. */
    const char *sink_name;  /* Tells a sink from the others of its checkpoint. */
    bool streaming;
    uint32_t worker_count;
    mr_loop *const *loops; /* One for each worker. They outlive the connector. */
    const int *cpus;       /* Each worker's, if they are pinned and sleep when idle. Otherwise NULL. */
    const mr_clock *clock;
    const _Atomic bool *stopping; /* A slow open gives up when this is set. */
    bool available_now;           /* A source ends where its data ended when it was opened. */
    bool is_refresh;              /* A joined table is read again, and its last copy stays if this fails. */
    bool watched;                 /* Someone is looking at the partitions' `known_end`. */
    bool resuming;                /* The checkpoint knows it, so starting options do not apply. */
    bool may_drop_positions;      /* Those of what it no longer reads. */
    int64_t rewound_to_us;        /* Or 0. It takes the place of the starting options. */
    bool moved;                   /* To a mirror of its Kafka, where the positions hold… */
    int64_t moved_to_us;          /* …unless this is the time to go on from. */
    const mr_position *positions;
    uint32_t position_count;
} mr_connector_env;

typedef struct mr_source mr_source;
struct mr_source {
    /* Called once on each worker, and may block. The partitions known at the start are there, with their starting
     * positions resolved. *out stays NULL for a worker that will never have any. */
    bool (*open_reader)(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err);
    /* A checkpoint with these positions is durable. Called on the checkpoint thread. */
    void (*committed)(mr_source *source, const mr_position *positions, uint32_t count);
    void (*close)(mr_source *source); /* After its readers. */
    bool starts_by_time;              /* It obeys `rewound_to_us`. */
    bool replayable;                  /* Positions mean something after a restart, so they are checkpointed. */
    bool reads_in_turn;               /* One reader takes its partitions one after another, in an order that repeats. */
};

typedef enum {
    MR_WRITE_OK,     /* The row has been copied. */
    MR_WRITE_FULL,   /* Nothing was taken. The loop will be woken when there may be room. */
    MR_WRITE_BAD,    /* This row can never be written: `err` says why. */
    MR_WRITE_FAILED, /* The pipeline must stop. */
} mr_written;

typedef struct mr_writer mr_writer;
struct mr_writer {
    mr_written (*write)(mr_writer *writer, const mr_value *row, const mr_origin *origin, mr_arena *arena,
                        mr_error *err);
    /* Called whenever the worker has run what it had, and after each wake-up: sends what has piled up and takes in
     * acknowledgements. False stops the pipeline. */
    bool (*poll)(mr_writer *writer, mr_error *err);
    void (*end_table)(mr_writer *writer); /* The rows since the last call were one whole result. */
    void (*close)(mr_writer *writer);
    /* `accepted` counts MR_WRITE_OK. The first `settled` of those rows are safe at their destination, or were given to
     * `refused`. A checkpoint waits for that. When `settled` can rise, the loop is woken. */
    uint64_t accepted, settled;
    uint64_t wanted; /* Set by the runtime: a checkpoint is waiting for `settled` to reach this. */
    uint64_t epoch;  /* Set by the runtime: that of the row being written. */
    int64_t due_ns;  /* Monotonic: when to poll again even if not woken. Or 0. */
    /* Set by the runtime, for `poll` to call: the destination has refused an accepted row for good. */
    void (*refused)(mr_writer *writer, const mr_origin *origin, mr_bytes raw, const mr_error *why);
    void *runtime;
};

typedef struct mr_sink mr_sink;

/* Of a sink that shows an epoch's rows only once that is committed. The checkpoint thread calls these. */
typedef struct {
    bool (*seal)(mr_sink *sink, uint64_t epoch, mr_error *err); /* Its rows have settled. Make them durable. */
    void (*committed)(mr_sink *sink);
    bool (*await)(mr_sink *sink, int64_t deadline_ns); /* Whether all that is committed is published by then. */
    const mr_position *metadata;                       /* They come back as the environment's positions. */
    uint32_t metadata_count;
    _Atomic int64_t since_ns;          /* When it began on what it is publishing now, or 0. */
    _Atomic int64_t sealed, published; /* The numbers of the last committables that are. Each loop is woken after. */
} mr_publishing;

struct mr_sink {
    mr_publishing publishing; /* Zeroed for a sink that writes at once. */
    mr_writer *(*open_writer)(mr_sink *sink, uint32_t worker, mr_error *err); /* Once on each worker; may block. */
    bool (*finish)(mr_sink *sink, mr_error *err); /* All input has ended, and the writers are closed: publish. */
    void (*close)(mr_sink *sink);                 /* After its writers. */
};

typedef struct mr_option_spec mr_option_spec;

/* What a USING name stands for. catalog.c lists them all. Its hooks get options that have passed mr_options_check. */
typedef struct {
    const char *name;
    const mr_option_spec *options;
    /* These three are as in mr_catalog, and each may be NULL. Before `read`, the input has the declared columns, and is
     * a stream if the query says STREAM. All columns are visible, unless `read` sets `visible_count`. */
    bool (*declare)(mr_plan *plan, mr_table *table, mr_error *err);
    bool (*read)(mr_plan *plan, mr_input *input, mr_error *err);
    bool (*write)(mr_plan *plan, mr_output *output, mr_error *err);
    /* A connector that is only a source or only a sink leaves the other NULL.
     * The environment is borrowed for the call; what it points to, except positions, lives until `close`. */
    mr_source *(*open_source)(const mr_input *input, const mr_connector_env *env, mr_error *err);
    mr_sink *(*open_sink)(const mr_output *output, const mr_connector_env *env, mr_error *err);
    mr_output_mode default_mode;
    bool takes_upserts; /* connectors/upserts.h. Before `write`, the output has the key that the table names. */
} mr_connector;

void mr_connector_add(const mr_connector *connector);    /* Of a later layer, before anything is planned. */
const mr_connector *mr_connector_find(const char *name); /* Or NULL. */
extern const mr_catalog mr_connector_catalog;            /* Checks options and outputMode, and calls the hooks above. */
