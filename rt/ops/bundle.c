#include "rt/ops/bundle.h"

#include <endian.h>

enum { SIZES = 2, NOWHERE = MR_BUNDLE_BYTES_MAX };

static mr_state_entry entry_at(const char *at)
{
    size_t subkey_size = (uint8_t)at[0];
    return (mr_state_entry){ { at + SIZES, subkey_size }, { at + SIZES + subkey_size, (uint8_t)at[1] } };
}

static uint32_t size_at(const char *at)
{
    return SIZES + (uint32_t)(uint8_t)at[0] + (uint8_t)at[1];
}

bool mr_bundle_read_entry(mr_bytes *stored, mr_state_entry *entry)
{
    if (stored->size < SIZES || stored->size < size_at(stored->data))
        return false;
    *entry = entry_at(stored->data);
    *stored = (mr_bytes){ stored->data + size_at(stored->data), stored->size - size_at(stored->data) };
    return true;
}

/* As mr_bytes_compare, with no call, since these subkeys are short. */
static inline int compare(mr_bytes a, mr_bytes b)
{
    size_t at = 0, size = MR_MIN(a.size, b.size);
    for (uint64_t first, second; at + sizeof first <= size; at += sizeof first) {
        memcpy(&first, a.data + at, sizeof first);
        memcpy(&second, b.data + at, sizeof second);
        if (first != second)
            return be64toh(first) < be64toh(second) ? -1 : 1;
    }
    for (; at < size; at++)
        if (a.data[at] != b.data[at])
            return (uint8_t)a.data[at] - (uint8_t)b.data[at];
    return MR_ORDER(a.size, b.size);
}

static bool is_spread(const mr_section *section)
{
    mr_bundle *self = section->bundle;
    if (self->status == MR_BUNDLE_UNREAD) {
        mr_state_caller *caller = &section->ctx->state;
        mr_bytes stored = { 0 };
        bool is_bundled =
            mr_state_get(section->state, caller, mr_bundle_space(section->space), MR_NO_SUBKEY, &stored) ||
            !mr_state_seek(section->state, caller, section->space, MR_SEEK_AT_OR_AFTER, MR_NO_SUBKEY,
                           &(mr_state_entry){ 0 });
        MR_ASSERT(stored.size <= sizeof self->bytes);
        mr_copy(self->bytes, stored.data, stored.size);
        self->size = (uint32_t)stored.size;
        self->finger = 0;
        self->status = is_bundled ? MR_BUNDLE_READ : MR_BUNDLE_SPREAD;
    }
    return self->status == MR_BUNDLE_SPREAD;
}

/* The entries around a subkey. */
typedef struct {
    uint32_t before;     /* The start of the last entry that sorts before it, or NOWHERE. */
    uint32_t start, end; /* The bounds of the subkey's own entry. They are equal if it has none. */
} neighbours;

static neighbours find(mr_bundle *self, mr_bytes subkey)
{
    neighbours found = { NOWHERE };
    if (self->finger && compare(entry_at(self->bytes + self->finger).subkey, subkey) < 0) {
        found.before = self->finger;
        found.start = self->finger + size_at(self->bytes + self->finger);
    }
    int order = 1;
    while (found.start < self->size && (order = compare(entry_at(self->bytes + found.start).subkey, subkey)) < 0) {
        found.before = found.start;
        found.start += size_at(self->bytes + found.start);
    }
    found.end = found.start + (order == 0 ? size_at(self->bytes + found.start) : 0);
    self->finger = found.before == NOWHERE ? 0 : found.before;
    return found;
}

static mr_bytes copy(const mr_section *section, mr_bytes bytes)
{
    return (mr_bytes){ mr_arena_copy(&section->ctx->arena, bytes.data, bytes.size), bytes.size };
}

/* Makes the subkey's entry this large, and returns it. */
static char *resize(mr_bundle *self, neighbours at, uint32_t size)
{
    if (at.start + size != at.end)
        memmove(self->bytes + at.start + size, self->bytes + at.end, self->size - at.end);
    self->size = self->size + size - (at.end - at.start);
    self->status = MR_BUNDLE_CHANGED;
    return self->bytes + at.start;
}

static void spread(const mr_section *section)
{
    mr_state_caller *caller = &section->ctx->state;
    mr_bytes rest = { section->bundle->bytes, section->bundle->size };
    for (mr_state_entry entry; mr_bundle_read_entry(&rest, &entry);)
        mr_state_put(section->state, caller, section->space, entry.subkey, entry.value);
    mr_state_delete(section->state, caller, mr_bundle_space(section->space), MR_NO_SUBKEY);
    section->bundle->status = MR_BUNDLE_SPREAD;
}

bool mr_bundle_get(const mr_section *section, mr_bytes subkey, mr_bytes *value)
{
    if (is_spread(section))
        return mr_state_get(section->state, &section->ctx->state, section->space, subkey, value);
    neighbours at = find(section->bundle, subkey);
    if (at.start != at.end)
        *value = copy(section, entry_at(section->bundle->bytes + at.start).value);
    return at.start != at.end;
}

void mr_bundle_put(const mr_section *section, mr_bytes subkey, mr_bytes value)
{
    mr_bundle *self = section->bundle;
    if (!is_spread(section)) {
        neighbours at = find(self, subkey);
        size_t size = SIZES + subkey.size + value.size;
        if (MR_MAX(subkey.size, value.size) <= UINT8_MAX &&
            self->size + size - (at.end - at.start) <= sizeof self->bytes) {
            char *entry = resize(self, at, (uint32_t)size);
            entry[0] = (char)subkey.size;
            entry[1] = (char)value.size;
            mr_copy(entry + SIZES, subkey.data, subkey.size);
            mr_copy(entry + SIZES + subkey.size, value.data, value.size);
            return;
        }
        spread(section);
    }
    mr_state_put(section->state, &section->ctx->state, section->space, subkey, value);
}

void mr_bundle_delete(const mr_section *section, mr_bytes subkey)
{
    if (is_spread(section)) {
        mr_state_delete(section->state, &section->ctx->state, section->space, subkey);
        return;
    }
    neighbours at = find(section->bundle, subkey);
    if (at.start != at.end)
        resize(section->bundle, at, 0);
}

bool mr_bundle_seek(const mr_section *section, mr_seek how, mr_bytes subkey, mr_state_entry *found)
{
    mr_bundle *self = section->bundle;
    if (is_spread(section))
        return mr_state_seek(section->state, &section->ctx->state, section->space, how, subkey, found);
    neighbours at = find(self, subkey);
    bool goes_back = how == MR_SEEK_BEFORE || (how == MR_SEEK_AT_OR_BEFORE && at.start == at.end);
    uint32_t nearest = goes_back ? at.before : how == MR_SEEK_AFTER ? at.end : at.start;
    if (nearest >= self->size)
        return false;
    mr_state_entry entry = entry_at(self->bytes + nearest);
    *found = (mr_state_entry){ copy(section, entry.subkey), copy(section, entry.value) };
    return true;
}

void mr_bundle_store(const mr_section *section)
{
    mr_bundle *self = section->bundle;
    if (self->status != MR_BUNDLE_CHANGED)
        return;
    mr_space space = mr_bundle_space(section->space);
    if (self->size)
        mr_state_put(section->state, &section->ctx->state, space, MR_NO_SUBKEY, (mr_bytes){ self->bytes, self->size });
    else
        mr_state_delete(section->state, &section->ctx->state, space, MR_NO_SUBKEY);
    self->status = MR_BUNDLE_READ;
}
