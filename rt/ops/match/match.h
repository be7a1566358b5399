/* rt/ops/match/match.h: what the parts of MATCH_RECOGNIZE share. A row of a partition goes through them in this order:
 *
 *   waiting.c    holds it until the watermark passes it, and gives it back in order
 *   search.c     advances every partial match by it, and decides which match is emitted when
 *     threads.c    one step of the automaton
 *     memory.c     what DEFINE remembers of a partial match's rows
 *     rows.c       keeps it, by number, while a partial match holds it
 *   mapping.c    runs the automaton again over a match's rows, to learn the variable of each
 *   measures.c   computes the result from those
 *
 * All that a partition has is one entry, its head, until its rows are many. All encodings here are stored format. */
#pragma once

#include "base/varint.h"
#include "rt/ops/aggregate/group.h"
#include "sql/match_plan.h"

/* A FIRST, LAST or aggregate. */
typedef struct {
    const mr_match_column *spec;
    uint32_t column; /* In the wide row. */
    uint32_t slot;   /* For DEFINE: where its values start in a thread's memory. */
    mr_aggregates aggregates;
} mr_match_summary;

typedef struct {
    mr_match_summary *items;
    uint32_t count;
} mr_match_summaries;

typedef struct {
    mr_op op;
    mr_arena arena;
    const mr_match_plan *plan;
    mr_match_summaries defined, measured;
    mr_type memory;                  /* A STRUCT. */
    mr_match_variables looking_back; /* The variables whose conditions read more than the row. */
    mr_match_variables starting;     /* Those that can take the first row of a match. */
    uint32_t prev_rows;              /* The furthest that a PREV reaches. */
} mr_match;

typedef struct {
    /* The time that is compared with the watermark. 0 in a static input that is not in order of time. */
    int64_t time_us;
    mr_match_variables fits; /* Of the variables that do not look back. */
    uint64_t tie;            /* How many rows of the partition with the same time came before. */
    mr_bytes columns;        /* The plan's stored columns, packed. */
} mr_match_record;

/* Reads a number, or gives 0 if no bytes are left. */
static inline uint64_t mr_match_read_number(mr_bytes *in)
{
    if (MR_LIKELY(in->size && (uint8_t)*in->data < 0x80)) {
        in->size--;
        return (uint8_t)*in->data++;
    }
    uint64_t number;
    mr_varint_read(in, &number);
    return number;
}

static inline mr_bytes mr_match_read_bytes(mr_bytes *in)
{
    mr_bytes bytes = { 0 };
    mr_bytes_read(in, mr_match_read_number(in), &bytes);
    return bytes;
}

static inline void mr_match_append_bytes(mr_buf *out, mr_bytes bytes)
{
    mr_varint_append(out, bytes.size);
    mr_buf_append(out, bytes.data, bytes.size);
}

static inline void mr_match_append_record(mr_buf *out, const mr_match_record *record)
{
    mr_key_append_int(out, record->time_us);
    mr_varint_append(out, record->fits);
    mr_varint_append(out, record->tie);
    mr_match_append_bytes(out, record->columns);
}

static inline mr_match_record mr_match_read_record(mr_bytes *in)
{
    mr_match_record record = { mr_key_read_int(in) };
    record.fits = mr_match_read_number(in);
    record.tie = mr_match_read_number(in);
    record.columns = mr_match_read_bytes(in);
    return record;
}

/* rows.c: a record's columns, from and to a wide row. */
mr_bytes mr_match_pack_columns(const mr_match *match, mr_ctx *ctx, const mr_value *row);
mr_value *mr_match_wide_row(const mr_match *match, mr_ctx *ctx, const mr_match_record *record);

static inline void mr_match_classify(const mr_match *match, mr_value *row, uint32_t variable)
{
    row[match->plan->input_count + MR_MATCH_CLASSIFIER] = MR_TEXT(mr_bytes_of(match->plan->variables[variable].name));
}

/* rows.c: rejects a wide row for ctx->error. It shows the stored columns, and those that are the partition's keys. */
void mr_match_reject(mr_match *match, mr_ctx *ctx, mr_value *row);
