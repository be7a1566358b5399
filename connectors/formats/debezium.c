#include "connectors/formats/debezium.h"

#include <strings.h>

#include "connectors/formats/debezium_json.h"
#include "connectors/formats/key.h"
#include "connectors/formats/unchanged_values.h"

enum { BEFORE, AFTER, OP, PART_COUNT };

const mr_option_spec mr_debezium_options[] = {
    { MR_OPTION_CHOICE, "truncates", "stop|ignore" },
    { MR_OPTION_TEXT, "unavailableValuePlaceholder" },
    { MR_OPTION_PREFIX, MR_TIMESTAMP_UNIT_OF, .needs = "format=debezium-json" },
    { 0 },
};

struct mr_debezium {
    const mr_table *table;
    mr_key_layout key;
    mr_debezium_json *json, *json_key; /* For debezium-json. */
    const mr_deserializer *avro;
    const mr_key_reader *other_key;
    mr_missing_columns *missing; /* For debezium-json. */
    mr_unchanged_values unchanged;
    bool ignores_truncates;
    _Atomic bool is_key_checked; /* A message's key has been seen to hold the whole PRIMARY KEY. */
};

static bool plan_json(mr_plan *plan, mr_debezium *self, const mr_type *event, mr_error *err)
{
    const mr_table *table = self->table;
    const mr_json_options options = { .strict = true };
    self->missing =
        mr_missing_columns_create(plan, table, mr_json_decoder_create(&plan->arena, table->declared, &options));
    for (uint32_t i = 0; i < self->key.columns.count; i++)
        mr_missing_columns_excuse(self->missing, self->key.columns.items[i]);
    bool has_json_keys = self->key.format == MR_KEY_TEXT || self->key.format == MR_KEY_JSON;
    return (self->json = mr_debezium_json_create(plan, table, event, true, err)) &&
           (!has_json_keys || (self->json_key = mr_debezium_json_create(plan, table, self->key.type, false, err)));
}

mr_debezium *mr_debezium_create(mr_plan *plan, const mr_table *table, mr_error *err)
{
    if (!table->primary_key_count) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" needs a PRIMARY KEY to read change events",
                     table->name);
        mr_error_hint(err, "Declare the columns and the key that the database's table has, as in (id INT, name STRING, "
                           "PRIMARY KEY (id)).");
        return NULL;
    }
    if (mr_option_find(table, "key") || strcasecmp(mr_option_text(table, "tombstones", "pass"), "pass") != 0) {
        mr_option_refuse(table, mr_option_find(table, "key") ? "key" : "tombstones",
                         "does not apply: change events replace and delete rows by their PRIMARY KEY", err);
        return NULL;
    }
    mr_debezium *self = MR_ARENA_NEW(&plan->arena, mr_debezium);
    self->table = table;
    self->ignores_truncates = strcasecmp(mr_option_text(table, "truncates", ""), "ignore") == 0;
    if (!mr_unchanged_values_plan(plan, table, &self->unchanged, err) || !mr_serde_check_options(table, err) ||
        !mr_key_layout_of(plan, table, table->declared, &self->key, err) ||
        !(self->other_key = mr_key_reader_create(plan, &self->key, err)))
        return NULL;
    const mr_field parts[PART_COUNT] = { { "before", self->key.type },
                                         { "after", table->declared },
                                         { "op", &mr_type_string } };
    const mr_type *event = mr_type_struct(&plan->arena, parts, PART_COUNT);
    if (mr_format_of(table) == MR_FORMAT_JSON)
        return plan_json(plan, self, event, err) ? self : NULL;
    self->avro = mr_deserializer_create(plan, &(mr_serde){ table, &mr_message_value, MR_FORMAT_AVRO }, &event, err);
    return self->avro ? self : NULL;
}

void mr_debezium_expect_gaps(mr_debezium *self)
{
    if (self->missing)
        self->missing->only_misspelt = true;
}

static mr_value *clear_row(const mr_debezium *self, mr_value *row)
{
    for (uint32_t i = 0; i < self->table->declared->field_count; i++)
        row[i] = MR_NULL;
    return row;
}

/* The name of the first of the key's columns that is null, or NULL. */
static const char *find_null_key(const mr_debezium *self, const mr_value *row)
{
    for (uint32_t i = 0; i < self->key.columns.count; i++)
        if (row[self->key.columns.items[i]].null)
            return self->key.type->fields[i].name;
    return NULL;
}

static void fill_key(const mr_debezium *self, const mr_value *key, mr_value *row)
{
    for (uint32_t i = 0; !key->null && i < self->key.columns.count; i++)
        if (row[self->key.columns.items[i]].null)
            row[self->key.columns.items[i]] = key->list.items[i];
}

/* Fills the key's columns that are null from the message's key. */
static mr_read read_message_key(const mr_debezium *self, const mr_message *message, mr_arena *arena, mr_value *row,
                                mr_error *err)
{
    if (!message->key.data || !find_null_key(self, row))
        return MR_READ_ROW;
    mr_bytes text = message->key.size ? mr_json_unframed(message->key) : message->key;
    if (!self->json_key || !text.size || text.data[0] != '{') {
        mr_message with_value = *message; /* The reader lets a plain tombstone's key be anything. */
        with_value.value = MR_BYTES("");
        return mr_key_reader_fill(self->other_key, &with_value, arena, row, err);
    }
    mr_value key;
    if (!mr_debezium_json_read(self->json_key, &text, arena, &key, err))
        return MR_READ_BAD;
    fill_key(self, &key, row);
    return MR_READ_ROW;
}

/* Where PostgreSQL has not logged a column of `before`, Debezium writes null, or else zero or empty text. */
static bool may_be_made_up(const mr_debezium *self, const mr_value *before)
{
    for (uint32_t i = 0; !before->null && i < self->key.columns.count; i++) {
        const mr_value *value = &before->list.items[i];
        mr_kind kind = self->key.type->fields[i].type->kind;
        if (value->null || (kind == MR_STRING || kind == MR_BINARY ? !value->bytes.size : !value->integer))
            return true;
    }
    return before->null;
}

/* Without the old row, an event tells which row it changes only by the database's own key. */
static mr_read check_key(mr_debezium *self, const mr_message *message, mr_arena *arena, mr_error *err)
{
    mr_value *row = clear_row(self, mr_values_alloc(arena, self->table->declared->field_count));
    mr_bytes text = message->key;
    bool is_structured = self->key.format == MR_KEY_AVRO || (self->json_key && text.size && text.data[0] == '{');
    mr_read outcome = is_structured && text.data ? read_message_key(self, message, arena, row, err) : MR_READ_BAD;
    if (outcome != MR_READ_ROW)
        return outcome == MR_READ_BAD ? MR_READ_ROW : outcome;
    const char *lacking = find_null_key(self, row);
    self->is_key_checked = !lacking;
    if (!lacking)
        return MR_READ_ROW;
    mr_error_set(err, MR_FAULT_EXTERNAL, self->table->where, "the PRIMARY KEY of table \"%s\" is not the database's",
                 self->table->name);
    mr_error_cause(err,
                   "The event at partition %" PRId32 ", offset %" PRId64
                   " has column \"%s\" neither in its key nor in \"before\", so the row that it changes is unknown.",
                   message->partition, message->offset, lacking);
    mr_error_hint(err, "Declare the key that the messages have.");
    return MR_READ_FAILED;
}

static mr_read read_event(mr_debezium *self, const mr_message *message, mr_arena *arena, const mr_value **event,
                          mr_error *err)
{
    if (self->avro)
        return mr_deserialize(self->avro, message, arena, event, err);
    mr_value read;
    mr_bytes text = message->value.size ? mr_json_unframed(message->value) : message->value;
    if (!mr_debezium_json_read(self->json, &text, arena, &read, err)) {
        if (text.size < message->value.size && !message->value.data[0] && (!text.size || text.data[0] != '{'))
            mr_error_hint(err,
                          "The record starts with a schema registry's header. Set 'format' = 'debezium-avro', with "
                          "'schemaRegistryAddress'.");
        return MR_READ_BAD;
    }
    *event = read.null ? NULL : read.list.items;
    if (MR_UNLIKELY(self->missing->unseen_count) && *event && !(*event)[AFTER].null) {
        const mr_json *after = mr_json_member(mr_json_parse(arena, text, err), "after");
        if (after)
            mr_missing_columns_inspect(self->missing, (*event)[AFTER].list.items, after->raw, arena);
    }
    return MR_READ_ROW;
}

static mr_read refuse_null_key(const char *column, mr_error *err)
{
    mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the change event has no value for \"%s\" of the PRIMARY KEY",
                 column);
    return MR_READ_BAD;
}

static mr_read read_delete(const mr_debezium *self, const mr_message *message, const mr_value *before, mr_arena *arena,
                           mr_value *row, mr_error *err)
{
    fill_key(self, before, clear_row(self, row));
    mr_read outcome = read_message_key(self, message, arena, row, err);
    return outcome == MR_READ_ROW && find_null_key(self, row) ? refuse_null_key(find_null_key(self, row), err)
                                                              : outcome;
}

/* If the message's key is not the table's, the event before the tombstone has deleted the row. */
static mr_read read_tombstone(const mr_debezium *self, const mr_message *message, mr_arena *arena, mr_value *row,
                              mr_error *err)
{
    mr_read outcome = read_message_key(self, message, arena, clear_row(self, row), err);
    return outcome == MR_READ_ROW && find_null_key(self, row) ? MR_READ_SKIPPED : outcome;
}

static bool has_other_key(const mr_debezium *self, const mr_value *before, const mr_value *row)
{
    bool differs = false;
    for (uint32_t i = 0; !before->null && i < self->key.columns.count; i++) {
        const mr_value *old = &before->list.items[i];
        if (old->null)
            return false;
        differs |= mr_value_compare(self->key.type->fields[i].type, old, &row[self->key.columns.items[i]]) != 0;
    }
    return differs;
}

static mr_read read_upsert(const mr_debezium *self, mr_message *message, const mr_value *event, mr_arena *arena,
                           mr_value *row, mr_debezium_change *change, mr_error *err)
{
    if (event[AFTER].null) {
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN, "the change event has no row in \"after\"");
        return MR_READ_BAD;
    }
    memcpy(row, event[AFTER].list.items, self->table->declared->field_count * sizeof *row);
    mr_read outcome = read_message_key(self, message, arena, row, err);
    if (outcome != MR_READ_ROW)
        return outcome;
    if (find_null_key(self, row))
        return refuse_null_key(find_null_key(self, row), err);
    if (!mr_row_check_not_null(self->table, row, err))
        return MR_READ_BAD;
    change->is_delete = !message->next_row && has_other_key(self, &event[BEFORE], row);
    message->next_row = change->is_delete;
    if (change->is_delete)
        fill_key(self, &event[BEFORE], clear_row(self, row));
    else if (event[OP].bytes.data[0] != 'r')
        change->unchanged = mr_unchanged_values_take(&self->unchanged, row, arena);
    return MR_READ_ROW;
}

static mr_read stop_at_truncate(const mr_debezium *self, const mr_message *message, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, self->table->where, "cannot apply a TRUNCATE to table \"%s\"",
                 self->table->name);
    mr_error_cause(err, "The event at partition %" PRId32 ", offset %" PRId64 " says that all its rows were deleted.",
                   message->partition, message->offset);
    mr_error_hint(err, "Have Debezium take a snapshot into a new topic, and read that with a new checkpoint. To go on "
                       "with the old rows kept, set the option 'truncates' = 'ignore'.");
    return MR_READ_FAILED;
}

mr_read mr_debezium_read(mr_debezium *self, mr_message *message, mr_arena *arena, mr_value *row,
                         mr_debezium_change *change, mr_error *err)
{
    const mr_value *event = NULL;
    *change = (mr_debezium_change){ .is_delete = true };
    mr_read outcome = message->value.data ? read_event(self, message, arena, &event, err) : MR_READ_ROW;
    if (outcome != MR_READ_ROW)
        return outcome;
    if (!event)
        return read_tombstone(self, message, arena, row, err);
    int op = event[OP].null || event[OP].bytes.size != 1 ? 0 : event[OP].bytes.data[0];
    if ((op == 'u' || op == 'd') && !self->is_key_checked && may_be_made_up(self, &event[BEFORE]) &&
        (outcome = check_key(self, message, arena, err)) != MR_READ_ROW)
        return outcome;
    switch (op) {
    case 'c':
    case 'r':
    case 'u':
        return read_upsert(self, message, event, arena, row, change, err);
    case 'd':
        return read_delete(self, message, &event[BEFORE], arena, row, err);
    case 't':
        return self->ignores_truncates ? MR_READ_SKIPPED : stop_at_truncate(self, message, err);
    case 'm':
        return MR_READ_SKIPPED;
    default:
        mr_error_set(err, MR_FAULT_RECORD, MR_NO_SPAN,
                     "the record is no change event: its \"op\" is not c, r, u, d or t");
        mr_error_hint(err, "If the connector flattens its events into rows, set 'format' = '%s'.",
                      self->avro ? "avro" : "json");
        return MR_READ_BAD;
    }
}
