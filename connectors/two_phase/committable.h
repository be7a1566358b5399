/* connectors/two_phase/committable.h: a file of one epoch's output, kept until its destination has it. Stored format:
 *
 *   file    chunk of the preamble, chunks of rows, an empty chunk
 *   chunk   u32 size, u64 XXH3 of the body, body                    All little-endian.
 *   rows    u32 size, bytes, and so on */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum { MR_CHUNK_HEADER_BYTES = 12 };

void mr_chunk_begin(mr_buf *chunk); /* Empties it. */
void mr_chunk_add_row(mr_buf *chunk, mr_bytes row);
void mr_chunk_end(mr_buf *chunk);

typedef struct {
    mr_bytes chunks, rows;
    mr_bytes earlier; /* The chunks of committables that were merged into this one. They come first. */
} mr_committable_rows;

typedef struct {
    const char *path;
    const char *sink_id;    /* The same in every run of one checkpoint, and in no other. */
    int64_t number;         /* From 1, without gaps. */
    int64_t last_recovered; /* An earlier run may have published those up to this, wholly or in part. */
    mr_bytes mapped, preamble;
    mr_committable_rows rows; /* Walk a copy. */
    int64_t first_merged;     /* The number of the first committable whose rows it has. */
} mr_committable;

MR_MUST_USE bool mr_committable_open(mr_committable *committable, mr_error *err); /* Its path. Checks all of it. */
void mr_committable_close(mr_committable *committable);
bool mr_committable_next(mr_committable_rows *rows, mr_bytes *row);

/* A field of a row, as a row is of a chunk. Null data survives. */
void mr_field_put(mr_buf *out, mr_bytes field);
mr_bytes mr_field_take(mr_bytes *in);
