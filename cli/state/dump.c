#include "cli/state/dump.h"

#include <unistd.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/varint.h"
#include "expr/convert.h"
#include "expr/json/json.h"
#include "expr/time/time.h"
#include "rt/checkpoint/layouts.h"
#include "rt/ops/bundle.h"
#include "state/walk.h"

enum { FLUSH_BYTES = 64 << 10 };

typedef struct {
    mr_arena arena;
    mr_buf out;
    const char *operator_id, *wanted_key;
    mr_layout layout;
    bool key_matches, could_write;
} dump;

static void write_row(dump *self, const char *name, const mr_type *type, const mr_value *row)
{
    mr_buf_printf(&self->out, ",\"%s\":", name);
    mr_json_encode(mr_json_encoder_create(&self->arena, type, &(mr_json_options){ .write_nulls = true }),
                   &MR_LIST(row, type->field_count), &self->out);
}

static void write_bytes(dump *self, const char *name, mr_bytes bytes)
{
    if (!bytes.size)
        return;
    mr_buf_printf(&self->out, ",\"%s_base64\":\"", name);
    mr_base64_encode(&self->out, bytes);
    mr_buf_byte(&self->out, '"');
}

/* A join's row that can match nothing has no columns in its key. */
static void write_key(dump *self, const char *name, const mr_type *type, mr_bytes bytes)
{
    if (!type) {
        write_bytes(self, name, bytes);
        return;
    }
    mr_value *row = mr_values_alloc(&self->arena, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++) {
        row[i] = bytes.size ? mr_key_read(&bytes, type->fields[i].type, &self->arena) : MR_NULL;
        mr_buf text = { .arena = &self->arena };
        if (self->key_matches || row[i].null)
            continue;
        mr_value_format(&text, type->fields[i].type, &row[i], mr_zone_utc());
        self->key_matches = mr_bytes_equal(mr_buf_bytes(&text), mr_bytes_of(self->wanted_key));
    }
    write_row(self, name, type, row);
}

/* A checkpoint falls between steps, when a list has one row. */
static void write_kept_row(dump *self, const mr_stored_entry *entry, const mr_type *type)
{
    mr_bytes value = entry->value, packed = entry->subkey, skipped;
    uint64_t number, start;
    if (!mr_varint_read(&value, &number))
        return;
    if (entry->space < MR_SPACE_ORDERED)
        packed = value;
    else if (mr_varint_read(&value, &start) && mr_bytes_read(&packed, start, &skipped))
        mr_buf_printf(&self->out, ",\"space\":%u,\"copies\":%" PRIu64, entry->space, number);
    if (mr_history_has_edits(&self->layout.history))
        packed = mr_history_upgrade(&self->layout.history, packed, &self->arena);
    write_row(self, "value", type, mr_unpack_row(&packed, type, &self->arena));
}

static void write_entry(dump *self, const mr_stored_entry *entry)
{
    const mr_layout *layout = &self->layout;
    size_t skipped = MR_MIN(layout->key_start, entry->key.size);
    mr_buf_text(&self->out, "{\"operator\":");
    mr_json_write_string(&self->out, mr_bytes_of(self->operator_id));
    write_key(self, "key", !entry->is_timer && entry->space == MR_SPACE_HELD ? NULL : layout->key,
              (mr_bytes){ entry->key.data + skipped, entry->key.size - skipped });
    if (entry->is_timer) {
        write_row(self, "timer", &(mr_type){ MR_STRUCT, .fields = &(mr_field){ "at", &mr_type_timestamp }, 1 },
                  &MR_INTEGER(entry->time_us));
    } else if (layout->rows[entry->space]) {
        write_kept_row(self, entry, layout->rows[entry->space]);
    } else if (layout->value && layout->spaces >> entry->space & 1) {
        mr_bytes packed = entry->value;
        write_key(self, "subkey", layout->subkey, entry->subkey);
        write_row(self, "value", layout->value, mr_layout_unpack_value(layout, &packed, &self->arena));
    } else {
        mr_buf_printf(&self->out, ",\"space\":%u", entry->space);
        write_bytes(self, "subkey", entry->subkey);
        write_bytes(self, "value", entry->value);
    }
    mr_buf_text(&self->out, "}\n");
}

static bool flush(dump *self)
{
    self->could_write = self->could_write && mr_fd_write(STDOUT_FILENO, mr_buf_bytes(&self->out));
    self->out.size = 0;
    return self->could_write;
}

static bool visit(void *context, const mr_stored_entry *entry)
{
    dump *self = context;
    for (mr_space space = MR_SPACE_GROUPS; !entry->is_timer && space <= MR_SPACE_ELEMENTS; space++) {
        if (entry->space != mr_bundle_space(space) || !self->layout.rows[space])
            continue;
        mr_state_entry bundled;
        for (mr_bytes rest = entry->value; self->could_write && mr_bundle_read_entry(&rest, &bundled);)
            visit(self, &(mr_stored_entry){
                            .space = space, .key = entry->key, .subkey = bundled.subkey, .value = bundled.value });
        return self->could_write;
    }
    mr_arena_mark mark = mr_arena_here(&self->arena);
    size_t start = self->out.size;
    self->key_matches = !self->wanted_key;
    write_entry(self, entry);
    if (!self->key_matches)
        self->out.size = start;
    mr_arena_rewind(&self->arena, mark);
    return self->out.size < FLUSH_BYTES || flush(self);
}

bool mr_state_dump(mr_store *store, uint32_t number, const char *key, mr_error *err)
{
    const mr_manifest *manifest = mr_store_manifest(store);
    dump self = { .wanted_key = key, .could_write = true };
    bool ok = true;
    for (uint32_t i = 0; ok && i < manifest->operator_id_count; i++) {
        self.operator_id = manifest->operator_ids[i];
        self.layout = mr_layout_load(manifest, self.operator_id, &self.arena);
        if (!number || number == i + 1)
            ok = mr_store_walk(store, i, visit, &self, err) &&
                 (flush(&self) || mr_error_system(err, "could not write to standard output"));
    }
    mr_buf_free(&self.out);
    mr_arena_free(&self.arena);
    return ok;
}
