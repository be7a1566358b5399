/* sql/plan.h: what a pipeline does, as read-only data in one arena.
 *
 *   text ─► parser ─► analyzer ─► a tree of nodes for each query ─► planner ─► graphs that the runtime can run
 *
 * The analyzer resolves names and types, and says what a query means whether its inputs end or not. The planner
 * refuses what cannot run soundly, and fills in the fields marked "Planner". Expressions read the columns of the
 * node's input; a join's condition reads the left columns followed by the right. */
#pragma once

#include "expr/function.h"
#include "sql/node_kinds.h"

#define MR_TIME_NONE INT64_MIN /* A watermark that has not started. */
#define MR_TIME_END INT64_MAX  /* The watermark once a static input has ended. */

typedef struct {
    bool ansi;                      /* spark.sql.ansi.enabled */
    const mr_zone *zone;            /* spark.sql.session.timeZone */
    bool ignore_null_fields;        /* spark.sql.jsonGenerator.ignoreNullFields */
    bool legacy_time_parser;        /* spark.sql.legacy.timeParserPolicy */
    int64_t checkpoint_interval_us; /* checkpoint.interval */
    int64_t state_memory;           /* state.memory */
    int64_t ttl_us;                 /* state.ttl; 0 for never */
    int64_t table_memory;           /* table.memory: for joined tables, and for sorting */
    int64_t advance_when_idle_us;   /* watermark.advanceWhenIdle; 0 for never */
    int64_t max_future_us;          /* watermark.maxFuture */
    bool wait_for_backlog;          /* watermark.waitForBacklog */
    bool timers_when_idle;          /* timers.whenIdle */
    bool fail_on_error;             /* errors.policy = fail */
    int64_t errors_keep;            /* errors.keep: bytes of rejected records; 0 for all of them */
    int64_t spin_us;                /* worker.spin: how long an idle worker polls before it sleeps */
    int64_t function_timeout_us;    /* function.timeout: for an answer from Python or Java */
    bool io_uring;                  /* worker.io = io_uring or epoll */
    bool allow_half_updates;        /* cluster.allowHalfUpdates */
    int64_t cluster_tasks;          /* cluster.tasks; 0 to follow the sources */
    int64_t session_timeout_us;     /* cluster.sessionTimeout */
    bool cooperative;               /* cluster.rebalance = cooperative or eager */
} mr_settings;

typedef struct {
    const char *name, *value; /* The name as written. The value is expanded, and may be a secret. */
    mr_span name_at, value_at;
    const char *variable; /* The ${NAME} that the value came from, if any. */
} mr_option;

typedef enum { MR_MODE_UPDATE, MR_MODE_APPEND, MR_MODE_COMPLETE, MR_MODE_UPSERT } mr_output_mode;
typedef enum { MR_TABLE_USER, MR_TABLE_LATE, MR_TABLE_REJECTED } mr_table_kind;

/* A CREATE TABLE, a system table, or the console that a bare query prints to.
 *   system.late:     query, source, position STRING, event_time, watermark TIMESTAMP, row STRING
 *   system.rejected: source, position, error, raw STRING */
typedef struct {
    mr_table_kind kind;
    const char *name;
    const char *connector; /* After USING, in lower case. */
    mr_span where, connector_at;
    const mr_type *declared; /* The column list, as a STRUCT; or NULL. */
    const bool *not_null;    /* For each declared column. */
    uint32_t *primary_key;   /* Indexes of declared columns. A primary key makes a changing table. */
    uint32_t primary_key_count;
    mr_option *options;
    uint32_t option_count;
    const mr_session *session;
} mr_table;

/* The first byte of a record's change mark, which is a BINARY. A null mark is a plain upsert. */
enum {
    MR_MARK_DELETE = 'D', /* Only the primary key's columns mean anything. */
    MR_MARK_KEEP = 'K',   /* An upsert. Byte 1 + i, if it is there and not 0, says that column i keeps its old value. */
};

/* A table as it is read. There is one for each table and way of reading it, however many queries read it. */
typedef struct {
    const mr_table *table;
    bool stream_keyword; /* FROM STREAM name. */
    bool is_changing;    /* It has a primary key, and is read as a stream from its start, with its positions kept. */
    /* From the catalog: */
    const mr_type *schema; /* Hidden columns, such as _metadata, come last. */
    uint32_t visible_count;
    bool streaming;       /* False for static and lookup tables. */
    bool once;            /* The table can be read only once: standard input, or a pipe. */
    int64_t refresh_us;   /* A static table's refreshInterval, or 0. */
    bool drops_malformed; /* A record that cannot be decoded is rejected, even if errors.policy is fail. */
    uint32_t mark_column; /* The hidden column that holds each record's change mark, or 0 if there is none. */
    const void *connector_data;
    bool *live; /* Planner: the columns that any query reads. */
} mr_input;

/* A table as one query writes it. */
typedef struct {
    const mr_table *table;
    const mr_type *schema; /* Of the rows that arrive: the declared columns if any, and the query's _metadata. */
    bool overwrite;
    /* From the catalog: */
    mr_output_mode mode;
    bool mode_given;
    bool by_epoch;      /* The sink publishes rows after each checkpoint, exactly once. */
    bool in_batches;    /* It takes an epoch as Spark's sinks take a batch: each group once, or one whole table. */
    bool append_only;   /* The sink cannot retract a row, so only append mode suits it. */
    bool needs_row_ids; /* The sink's writer reads each origin's `id`: rt/row_ids.h. */
    /* In upsert mode: the columns of `schema` that are the key. If the catalog gives none, the planner picks them. */
    const uint32_t *key;
    uint32_t key_count;
    const void *connector_data;
} mr_output;

typedef enum { MR_LANGUAGE_C, MR_LANGUAGE_PYTHON, MR_LANGUAGE_JAVA } mr_language;
typedef enum { MR_TIMERS_NONE, MR_TIMERS_CLOCK, MR_TIMERS_EVENT } mr_timer_mode;

/* The Python and Java processes know these by number. */
typedef enum {
    MR_ROUTINE_SCALAR,
    MR_ROUTINE_AGGREGATE,
    MR_ROUTINE_TABLE,
    MR_ROUTINE_PROCESSOR,
    MR_ROUTINE_SINK,
} mr_routine_kind;

/* A user's code: a CREATE FUNCTION in another language than SQL, or the handler of a foreach sink. */
typedef struct {
    mr_table declared; /* The routine's name, place, options and session. */
    mr_routine_kind kind;
    mr_language language;
    const char *handler, *source; /* Python's inline code, or Java's jar. Either may be NULL. */
    mr_span handler_at;
    const mr_type *takes; /* A STRUCT, in which VOID stands for ANY. NULL for a processor that takes any columns. */
    const mr_type *gives; /* A STRUCT for rows. */
    /* From the catalog, which may also correct the kind and fill in the types: */
    mr_function function;                 /* Has a `call` or a `bind`, if the code runs in this process. */
    const struct millrace_function *code; /* Of a function in C. */
    const struct mr_op_class *op_class;   /* Runs its GENERATE or PROCESS node. */
    const char *directory;
    mr_timer_mode timers;
    const mr_option *event_time_column; /* Names the result column that is the event time. Or NULL. */
} mr_routine;

/* window(time, size, slide, offset), or session_window(time, gap). */
typedef struct {
    int64_t size_us, slide_us, offset_us;
    mr_expr *gap;  /* Of a session: a STRING, DAY_TIME or CALENDAR. NULL for fixed windows. */
    bool optional; /* Under grouping sets: a null time gives a null window, instead of dropping the row. */
} mr_window;

typedef struct {
    /* For a window, the timestamp that it is over. A window of a window reads window_time(). */
    mr_expr *expr;
    const mr_window *window; /* If not NULL, the key's column is a struct of start and end. */
    bool closes;             /* Planner: the group closes when time reaches this key, or its window's end. */
} mr_group_key;

/* A part of an operator id, in each of the ways that sql/planner/operator_id.h prints secrets. */
typedef struct {
    const char *in_version_1, *hidden, *shown;
} mr_description;

typedef struct {
    mr_expr *call;   /* Of an AGGREGATE function, or under OVER also of a WINDOW function. */
    mr_expr *filter; /* Or NULL. */
    bool distinct, ignore_nulls;
    mr_description description; /* Planner, under GROUP BY. */
} mr_aggregate_call;

typedef struct {
    mr_expr *expr;
    bool descending, nulls_first;
} mr_sort_key;

/* A frame's bound, from the current row. Preceding is negative. */
typedef struct {
    bool unbounded;
    int64_t rows;  /* ROWS. */
    mr_expr *key;  /* RANGE: the order key moved by the offset, in the key's type. NULL for CURRENT ROW. */
    int64_t us;    /* RANGE over a timestamp, by a day-time interval: the offset. */
    int64_t units; /* RANGE by an integer: the offset. */
} mr_frame_bound;

typedef struct {
    mr_aggregate_call aggregate;
    bool range; /* Otherwise ROWS. The analyzer fills in Spark's default frames. */
    mr_frame_bound from, to;
} mr_over_call;

/* How many rows a top-N keeps of each partition. It is stored format, and is fixed so that the N in a query's filter
 * can change without losing the state. */
enum { MR_OVER_TOP_N = 100 };
#define MR_OVER_TOP_N_MARK " leaders only" /* In the operator id. */

typedef enum { MR_RANK_ROW_NUMBER, MR_RANK_RANK, MR_RANK_DENSE, MR_RANK_KINDS } mr_rank_kind;

typedef enum {
    MR_JOIN_INNER,
    MR_JOIN_LEFT,
    MR_JOIN_RIGHT,
    MR_JOIN_FULL,
    MR_JOIN_SEMI,
    MR_JOIN_ANTI,
    MR_JOIN_SINGLE, /* A scalar subquery: as LEFT, but a second match is an error. */
    MR_JOIN_MARK,   /* EXISTS or IN: each left row once, with one more BOOLEAN column. */
} mr_join_kind;

/* When a keyed operator's on_step_end is called. A step is all that follows from one record. */
typedef enum {
    MR_STEPS_NONE,
    MR_STEPS_EACH,    /* After each step that sent it rows, which must all come from one call upstream; or after each
                         on_step_end of the keyed operator before it. */
    MR_STEPS_SETTLED, /* Once everything upstream is idle, if it got rows; or before a row of another step. */
    MR_STEPS_ALWAYS,  /* Once everything upstream is idle, after any record of its query, even one that was filtered
                         out. Steps that piled up end together. */
    MR_STEPS_END,     /* Once, after a static input has ended and all timers have fired. */
    MR_STEPS_WHOLE,   /* Only when every record read so far has had all of its effects here. Steps that piled up end
                         together, and under load the sources wait a moment for that. */
} mr_steps;

typedef enum {
    MR_EMIT_UPDATES, /* At once. */
    MR_EMIT_CLOSED,  /* When time closes the group, row or partition. */
    MR_EMIT_WHOLE,   /* Everything, in on_step_end: complete mode, and static queries. */
    MR_EMIT_CHANGES, /* At once, with mr_emit_change: rt/changes/change.h. */
} mr_emit_when;

/* What the rows that leave a node say. */
typedef enum {
    MR_APPENDS,     /* Each row is new. Spark's update and complete modes count as this. */
    MR_UPSERTS,     /* A row replaces or deletes the one with its unique key, without saying what that was. */
    MR_RETRACTIONS, /* Each change has the row that goes, the row that comes, or both. */
} mr_changes;

/* Columns in which no two rows are alike. With no columns, there is at most one row. */
typedef struct {
    const uint32_t *columns;
    uint32_t count;
} mr_unique_key;

/* Tells apart operators whose ids differ only in their numbers. Both hashes are stored format. */
typedef struct {
    uint64_t state;   /* A hash of the sink's name and of the operator id without its numbers. */
    uint64_t filters; /* A hash of the filters upstream. */
} mr_fingerprint;

typedef struct mr_query mr_query;
typedef struct mr_node mr_node;

struct mr_node {
    mr_node_kind kind;
    mr_span where;
    mr_node **inputs; /* A node has one consumer: a view is expanded afresh wherever it is named. */
    uint32_t input_count;
    const mr_type *schema; /* The STRUCT type of the node's rows. */
    /* In a WITH query that is used more than once, and must give each use the same rows: */
    struct mr_reuse *reuse; /* The results that the node's copies reuse, or NULL: sql/reuse.h. */
    uint32_t reuse_copy;    /* Planner. */
    bool is_fence;          /* The PROJECT on top of each use. All its columns are live, and no filter passes it. */

    /* Planner: */
    const mr_query *query;
    uint32_t id; /* Dense within its graph. */
    bool streaming;
    bool *live;            /* The columns that anything downstream reads. The others may be left null. */
    bool feeds_reordering; /* A node between this one and the sink has `reorders` set. */
    mr_changes changes;
    /* Of a changing node, or NULL. While a record is on its way, a key's new row may come before its old one goes. */
    const mr_unique_key *unique_key;

    /* Planner, for keyed nodes: */
    mr_steps steps;
    bool steps_by_epoch; /* Its steps open as `steps` says, but end only at a barrier. */
    mr_emit_when emit;
    bool on_clock;       /* The node's timers follow processing time, not the watermark. */
    int64_t lag_us;      /* The node's output watermark trails its input watermark by this much. */
    int64_t ttl_us;      /* A key that has been idle for this long is forgotten: rt/ttl.h. Or 0. */
    bool waits_for_ties; /* Rows may still come with the watermark's own time, so the node acts a microsecond later. */
    bool reorders;       /* The node takes a backlog in order of time: rt/time/reorder.h. */
    bool
        remembers; /* What follows the node may not repeat itself, so it is kept for retraction: rt/changes/change.h. */
    const char *bound;       /* What bounds the node's state, for `check`. NULL when nothing does. */
    const char **lineage[2]; /* For each column of each input: where it comes from, as an operator id would say it. */

    /* Planner, for keyed and WATERMARK nodes of a stream: */
    const char *operator_id; /* The name of the node's state in a checkpoint. See also sql/saved_operators.h. */
    mr_fingerprint fingerprint;
    struct {
        const char *operator_id;
        mr_fingerprint fingerprint;
    } version_1;        /* The same two, as format version 1 stored them: with the values of some secrets. */
    const char *values; /* The operator id with the values of its variables and secrets, if it has any. Never shown. */

    /* What is particular to the node's kind. Each kind is described in its file in sql/operators/. */
    union {
        const mr_input *scan;
        const mr_output *sink;
        mr_expr *filter;
        struct mr_match_plan *match; /* sql/match_plan.h. */
        struct {
            mr_expr **exprs; /* PROJECT has one row of them; EXPAND and VALUES have row_count, row after row. */
            uint32_t row_count;
        } project;
        struct {
            mr_expr *call;
            bool outer;
            const mr_routine *hosted; /* If the call is of a function in another process. */
        } generate;
        struct {
            mr_expr *time;
            const mr_window *spec;
        } window;
        struct {
            uint32_t column; /* A TIMESTAMP. For `WATERMARK expr AS name`, a PROJECT below computes it. */
            int64_t delay_us;
            const mr_node *follows; /* Planner: the node ignores its rows, and earns this WATERMARK's time. Or NULL. */
        } watermark;
        struct {
            mr_group_key *keys;
            mr_aggregate_call *calls;
            uint32_t key_count, call_count;
            mr_expr *expires;           /* Planner, over a changing input: as for by_key. */
            mr_description description; /* Planner: of all but the calls. */
        } aggregate;
        struct {
            mr_expr **keys;
            uint32_t key_count;
            bool within_watermark;
            mr_expr *time;         /* Planner: a row is late when this is at or before the watermark. Or NULL. */
            bool expires;          /* Planner: a key is forgotten at its first row's time plus delay_us. */
            bool expires_by_front; /* Planner: a key also expires by a row's front_us, as rt/ops/dedup.c explains. */
            int64_t delay_us;
        } dedup;
        struct {
            mr_expr **keys;
            uint32_t key_count;
            int64_t interval_us;
            /* Planner: */
            mr_expr *time;           /* The rows' event time. A COOL_DOWN may have none. */
            int64_t delay_us;        /* Of its WATERMARK clause. */
            bool follows_records;    /* The stream's time will reach each record's, whatever other inputs do. */
            bool takes_record_times; /* On a backlog, time moves from record to record: rt/time/record_times.h. */
            bool has_one_watermark;  /* In the whole query. */
        } timed;                     /* RECENT and COOL_DOWN. */
        struct {
            bool is_outer;
            mr_expr *condition;
            mr_expr *time, *version; /* Over the stream's columns, and over the table's. `version` may be NULL. */
            /* Planner, for each input: */
            mr_expr **keys[2];
            const bool *stored[2];
            uint32_t key_count;
        } as_of;
        struct {
            mr_join_kind kind;
            mr_expr *condition; /* NULL matches every pair. */
            /* The comparison of an IN subquery. The added column is true if this is true for any match, else null if it
             * is null for any, else false. NULL for EXISTS. */
            mr_expr *mark;
            const struct mr_join_plan *plan; /* Planner: sql/join_plan.h. */
        } join;
        struct {
            mr_expr **partition;
            mr_sort_key *order;
            mr_over_call *calls;
            uint32_t partition_count, order_count, call_count;
            /* Planner. With `closes`, the rows of a partition are held until the watermark reaches it, then treated
             * as a static input. Otherwise, on a stream, order[0] is an ascending timestamp, and `watermarked` says
             * whether it is the event time. */
            mr_expr *closes;
            bool watermarked;
            bool by_seconds;       /* The event time is cut to whole seconds. */
            bool corrects;         /* A row may be emitted again even if the next keyed node has had it. */
            const bool *revisable; /* The input's columns that a correction from upstream may change. Or NULL. */
            int64_t join_lag_us;   /* How much older a row may be than the record that made a join emit it. */
            bool is_top_n;         /* With `closes`: no row that ranks past MR_OVER_TOP_N is wanted. */
            bool has_rank_limit;   /* A filter wants no row for which call `limited_call` exceeds `rank_limit`. */
            uint32_t limited_call;
            int64_t rank_limit;
        } over;
        struct {
            mr_sort_key *keys;
            uint32_t key_count;
            int64_t limit, offset; /* limit is -1 for none. */
        } sort;
        struct {
            const mr_routine *routine;
            mr_expr **keys[2]; /* For each input. */
            uint32_t key_count;
            int time_column; /* Planner: a row is late when this is at or before the watermark. Or -1. */
            bool takes_ties; /* Planner: a row exactly at the watermark is not late. */
        } process;
        struct {
            mr_expr **keys;
            uint32_t key_count;
            int mark_column;       /* LAST_ROW: the input's change mark, or -1. */
            mr_expr *expires;      /* A key is forgotten, and not deleted, when the watermark reaches this. Or NULL. */
            const mr_value *empty; /* LAST_ROW of an aggregate with no keys: its row before any input. Or NULL. */
        } by_key;                  /* LAST_ROW and CHANGES. */
        struct {
            mr_expr **partition;
            mr_sort_key *order;
            uint32_t partition_count, order_count;
            mr_rank_kind *ranks;       /* One for each column that it adds. */
            mr_rank_kind bounded_rank; /* The one that `offset` and `limit` apply to. */
            int64_t offset, limit;     /* It gives the ranks above `offset`, up to `limit`. */
            mr_expr *expires;          /* As for by_key. */
        } top_n;
    };
};

struct mr_query {
    const char *name; /* The name of its sink, with a number from the second query into that sink. */
    mr_node *root;    /* The SINK. */
    const mr_session *session;
    mr_span where;
    bool reads_system; /* Planner: it reads system.late or system.rejected, so it feeds neither. */
};

/* Queries that run together, reading each input once. */
typedef struct {
    mr_query **queries;
    uint32_t query_count;
    mr_node **nodes; /* By id, inputs before their consumer. */
    uint32_t node_count;
    bool streaming;
} mr_graph;

typedef struct {
    mr_arena arena;
    mr_settings settings;
    mr_table **tables;
    mr_input **inputs;
    mr_query **queries;
    mr_routine **routines;
    const char *directory; /* Where users' modules, libraries and jars are looked for first. */
    mr_graph *graphs;   /* Planner: static queries in the order written, then one graph with every streaming query. */
    mr_error *notes;    /* To print as notes: what was accepted and ignored. */
    mr_error *warnings; /* To print as warnings: state that nothing bounds. */
    uint32_t table_count, input_count, query_count, routine_count, graph_count, note_count, warning_count;
} mr_plan;

/* Returns an empty graph if no query is streaming. */
static inline const mr_graph *mr_plan_streaming_graph(const mr_plan *plan)
{
    static const mr_graph none = { .streaming = true };
    bool has_one = plan->graph_count && plan->graphs[plan->graph_count - 1].streaming;
    return has_one ? &plan->graphs[plan->graph_count - 1] : &none;
}

/* A keyed node has state, and starts a stage behind an exchange. Any other runs in the stage of its input. */
bool mr_node_is_keyed(const mr_node *node);

/* Part `index` of the key by which rows of input `port` are sent to the node. NULL past the last part. */
const mr_expr *mr_node_key(const mr_node *node, uint32_t port, uint32_t index);

/* The column of the node's only input that this column of the node is a copy of, or -1. */
int mr_node_input_column(const mr_node *node, uint32_t column);

/* Whether any expression of the node calls a function with one of these MR_FN_ flags. */
bool mr_node_calls_any(const mr_node *node, uint32_t flags);
