/* cli/describe/sample.h: reads some of a table's records on the calling thread, and checks a table against them. */
#pragma once

#include "cli/describe/ddl.h"

/* It is called with each record, which is a ROW, or BAD for the reason `why`. It returns the record's size. */
typedef size_t mr_sample_visit(void *context, mr_read result, const mr_record *record, const mr_error *why);

/* Reads a file table's first records, or a topic's oldest and newest. *is_whole says whether that was all of them. */
MR_MUST_USE bool mr_sample_read(const mr_input *input, mr_sample_visit *visit, void *context, bool *is_whole,
                                mr_error *err);

typedef struct {
    int64_t sent_us, time_us;
    int32_t partition;
    uint32_t number;
} mr_sample_time;

typedef struct {
    const char *name; /* As a query would write it. */
    uint32_t path[3], depth;
    mr_sample_time *times;
    uint32_t count;
} mr_time_column;

/* How many sampled records the table accepts and rejects, and their times. */
typedef struct {
    mr_arena *arena;
    uint64_t accepted, rejected;
    mr_error first_rejection;
    mr_time_column *time_columns;
    uint32_t time_column_count;
} mr_sample_stats;

void mr_sample_stats_begin(mr_sample_stats *stats, const mr_input *input, mr_arena *arena);
void mr_sample_stats_add(mr_sample_stats *stats, mr_read result, const mr_record *record, const mr_error *why);

/* The TIMESTAMP column that is most likely the event time, and the most that a row trailed an earlier one. Or NULL. */
const char *mr_sample_stats_event_time(const mr_sample_stats *stats, int64_t *disorder_us);

/* What `millrace describe` has found. */
typedef struct {
    mr_ddl table;
    mr_strings shown; /* Some records, as text that is safe to print. */
    mr_sample_stats stats;
    bool is_whole;
} mr_describe_result;

enum { MR_RECORDS_SHOWN = 5 };

/* Adds a record to `shown`, cut short if it is long, unless there are enough. Its key and value may be any bytes. */
void mr_show_record(mr_describe_result *found, mr_bytes key, mr_bytes value);
void mr_show_row(mr_describe_result *found, const mr_input *input, const mr_value *row);

/* The table has its name and the user's options. These fill in the rest. */
MR_MUST_USE bool mr_describe_topic(mr_describe_result *found, mr_error *err);
MR_MUST_USE bool mr_describe_files(mr_describe_result *found, mr_error *err);
