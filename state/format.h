/* state/format.h: how entries are encoded in RocksDB and the changelog. docs/state.md describes the stored format. */
#pragma once

#include <endian.h>

#include "base/varint.h"
#include "state/state.h"

enum { MR_FORMAT_VERSION = 2 };
enum { MR_SPACE_TIMERS = MR_SPACES }; /* Stored after the operator's own. */
enum { MR_ID_SIZE = 4, MR_TIMER_PREFIX_SIZE = MR_ID_SIZE + 2 };

_Static_assert(MR_SPACE_TIMERS == 16 && MR_KEY_GROUPS == 256, "stored format");

static inline uint64_t mr_le64_load(const char *from)
{
    uint64_t number;
    memcpy(&number, from, sizeof number);
    return le64toh(number);
}

static inline void mr_le64_store(char *to, uint64_t number)
{
    number = htole64(number);
    memcpy(to, &number, sizeof number);
}

/* A change to one stored key. The rows that a read returns are encoded the same way. */
typedef struct {
    mr_bytes key, value;
    bool deleted;
} mr_logged_change;

static inline void mr_change_append(mr_buf *out, mr_logged_change change)
{
    mr_varint_append(out, change.key.size);
    mr_varint_append(out, change.deleted ? 0 : change.value.size + 1);
    mr_buf_append(out, change.key.data, change.key.size);
    mr_buf_append(out, change.value.data, change.value.size);
}

static inline bool mr_change_read(mr_bytes *in, mr_logged_change *change)
{
    uint64_t key_size, value_tag;
    if (!mr_varint_read(in, &key_size) || !mr_varint_read(in, &value_tag))
        return false;
    change->deleted = value_tag == 0;
    return mr_bytes_read(in, key_size, &change->key) && mr_bytes_read(in, value_tag - !change->deleted, &change->value);
}

static inline void mr_stored_id(mr_buf *out, uint32_t id)
{
    id = htobe32(id);
    mr_buf_append(out, &id, MR_ID_SIZE);
}

/* Each mr_put_ function returns the end of what it wrote. This one makes no call for the sizes that most keys have. */
static inline char *mr_put_bytes(char *at, mr_bytes bytes)
{
    if (bytes.size - 8 <= 8) {
        memcpy(at, bytes.data, 8);
        memcpy(at + bytes.size - 8, bytes.data + bytes.size - 8, 8);
    } else if (bytes.size - 16 <= 16) {
        memcpy(at, bytes.data, 16);
        memcpy(at + bytes.size - 16, bytes.data + bytes.size - 16, 16);
    } else {
        mr_copy(at, bytes.data, bytes.size);
    }
    return at + bytes.size;
}

/* What comes before the key in a value's stored key. */
static inline char *mr_put_stored_prefix(char *at, uint32_t id, mr_space space, size_t key_size)
{
    memcpy(at, &(uint32_t){ htobe32(id) }, MR_ID_SIZE);
    at[MR_ID_SIZE] = (char)space;
    return mr_varint_put(at + MR_ID_SIZE + 1, key_size);
}

/* What comes before the key in a timer's stored key. */
static inline char *mr_put_stored_time(char *at, uint32_t id, uint32_t group, int64_t time_us)
{
    memcpy(at, &(uint32_t){ htobe32(id) }, MR_ID_SIZE);
    at[MR_ID_SIZE] = MR_SPACE_TIMERS;
    at[MR_ID_SIZE + 1] = (char)group;
    memcpy(at + MR_TIMER_PREFIX_SIZE, &(uint64_t){ htobe64((uint64_t)time_us ^ (uint64_t)INT64_MIN) }, sizeof time_us);
    return at + MR_TIMER_PREFIX_SIZE + sizeof time_us;
}

/* A value's stored key is this and then its subkey. */
static inline void mr_stored_prefix(mr_buf *out, uint32_t id, mr_space space, mr_bytes key)
{
    char *at = mr_buf_reserve(out, MR_ID_SIZE + 1 + MR_VARINT_SIZE_MAX + key.size);
    out->size += (size_t)(mr_put_bytes(mr_put_stored_prefix(at, id, space, key.size), key) - at);
}

static inline size_t mr_stored_prefix_size(size_t key_size)
{
    size_t size = MR_ID_SIZE + 2 + key_size;
    while (key_size >>= 7)
        size++;
    return size;
}

static inline void mr_stored_timer(mr_buf *out, uint32_t id, uint32_t group, int64_t time_us, mr_bytes key)
{
    char *at = mr_buf_reserve(out, MR_TIMER_PREFIX_SIZE + sizeof time_us + key.size);
    out->size += (size_t)(mr_put_bytes(mr_put_stored_time(at, id, group, time_us), key) - at);
}
