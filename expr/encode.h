/* expr/encode.h: values as bytes. Both encodings, the hash and the number of key groups are stored format.
 * Decoding trusts its input, which this process wrote or a checksum has vouched for. */
#pragma once

#include "expr/value.h"

/* Keys. Equal values have equal bytes (null, NaN, -0.0), no encoding is a prefix of another, and memcmp orders them
 * as mr_value_compare does. So the encodings of several columns can be joined. Maps are encoded in key order. */
void mr_key_append(mr_buf *out, const mr_type *type, const mr_value *value);
void mr_key_append_sorted(mr_buf *out, const mr_type *type, const mr_value *value, bool descending, bool nulls_first);
mr_value mr_key_read(mr_bytes *in, const mr_type *type, mr_arena *arena); /* Reads what mr_key_append wrote. */

/* Eight bytes that sort as the number does: for times and counters in a subkey. */
void mr_key_append_int(mr_buf *out, int64_t number);
int64_t mr_key_read_int(mr_bytes *in);

enum { MR_KEY_GROUPS = 256 };

typedef struct {
    mr_bytes bytes;
    uint64_t hash; /* XXH3, 64 bits, seed 0. Its top byte is the key group. */
} mr_key;

mr_key mr_key_of(mr_bytes bytes);

static inline uint32_t mr_key_group(uint64_t hash)
{
    return (uint32_t)(hash >> 56);
}

/* Each worker owns one range of groups. */
static inline uint32_t mr_key_group_owner(uint32_t group, uint32_t worker_count)
{
    return group * worker_count / MR_KEY_GROUPS;
}

/* Packed values: exact and quick, for exchange and for state. Unpacking advances `in`, and strings borrow from it. */
void mr_pack_value(mr_buf *out, const mr_type *type, const mr_value *value);
mr_value mr_unpack_value(mr_bytes *in, const mr_type *type, mr_arena *arena);

/* As mr_unpack_value for each of the listed columns of a row. */
void mr_unpack_listed(mr_bytes *in, const mr_type *schema, const uint32_t *columns, size_t count, mr_arena *arena,
                      mr_value *row);

/* `schema` is a STRUCT. Columns that are false in `live` are not read, and unpack as null. NULL means all. */
void mr_pack_row(mr_buf *out, const mr_type *schema, const bool *live, const mr_value *row);
mr_value *mr_unpack_row(mr_bytes *in, const mr_type *schema, mr_arena *arena);
