#include "connectors/formats/missing_columns.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "expr/json/decoder.h"

enum { RECORDS_MAX = 10000, NAMING_RECORDS = 100, NAMES_MAX = 256, NAME_BYTES_MAX = 96, LISTED_MAX = 8 };
#define MISSPELT_WAIT_NS INT64_C(2000000000)
#define LAST_WAIT_NS INT64_C(30000000000)

/* The row, a column, or a field of a STRUCT column. */
typedef struct column {
    const mr_json_shape *shape;
    const char *path;
    _Atomic bool is_settled; /* Seen or reported. */
    struct column *fields;
    const char **unread; /* Names in the struct's objects that are none of its fields. Under the lock. */
    uint32_t unread_count;
} column;

typedef struct {
    mr_missing_columns base;
    const char *table;
    uint32_t allow;
    column row;
    _Atomic uint32_t record_count;
    pthread_mutex_t lock; /* A worker never waits for this lock. */
    pthread_cond_t woken;
    pthread_t timer;
    bool has_timer, is_closing;
    mr_arena names;
} watch;

static uint32_t field_count(const column *of)
{
    return of->shape->type->field_count;
}

static bool settle(watch *self, column *which)
{
    if (which->is_settled || atomic_exchange(&which->is_settled, true))
        return false;
    self->base.unseen_count--;
    return true;
}

static void settle_whole(watch *self, column *which)
{
    settle(self, which);
    for (uint32_t i = 0; i < field_count(which); i++)
        settle_whole(self, &which->fields[i]);
}

static void see_values(watch *self, column *parent, const mr_value *values)
{
    for (uint32_t i = 0; i < field_count(parent); i++) {
        if (values[i].null)
            continue;
        settle(self, &parent->fields[i]);
        see_values(self, &parent->fields[i], values[i].list.items);
    }
}

static void keep_name(watch *self, column *parent, mr_bytes name)
{
    bool is_wanted = name.size && name.size <= NAME_BYTES_MAX && parent->unread_count < NAMES_MAX;
    for (size_t i = 0; is_wanted && i < name.size; i++) /* No control character may reach the log. */
        is_wanted = (uint8_t)name.data[i] >= ' ' && name.data[i] != 0x7F && (uint8_t)name.data[i] != 0xC2;
    for (uint32_t i = 0; is_wanted && i < parent->unread_count; i++)
        is_wanted = !mr_bytes_equal(name, mr_bytes_of(parent->unread[i]));
    if (is_wanted)
        MR_ARENA_PUSH(&self->names, parent->unread, parent->unread_count, mr_arena_string(&self->names, name));
}

/* A field that is written as null is one that the records have. */
static void see_names(watch *self, column *parent, mr_json_scan *scan, bool keeps_names)
{
    mr_json_token token;
    mr_bytes name;
    if (!mr_json_read_token(scan, &token))
        return;
    if (!parent || !field_count(parent) || token.kind != MR_JSON_OBJECT) {
        mr_json_skip_children(scan, &token);
        return;
    }
    for (size_t i = 0; !scan->problem && mr_json_next_member(scan, i, &name); i++) {
        int index = mr_json_shape_find(parent->shape, name, &(bool){ false });
        if (index >= 0)
            settle(self, &parent->fields[index]);
        else if (keeps_names)
            keep_name(self, parent, name);
        see_names(self, index < 0 ? NULL : &parent->fields[index], scan, keeps_names);
    }
}

static const char *nearest_unread(const column *parent, const column *missing)
{
    mr_nearest nearest = { .wanted = missing->shape->name.data };
    for (uint32_t i = 0; i < parent->unread_count; i++)
        mr_nearest_offer(&nearest, parent->unread[i]);
    return nearest.best;
}

static void begin_warning(const watch *self, const char *noun, const char *names, mr_error *warning)
{
    mr_error_set(warning, MR_FAULT_RECORD, MR_NO_SPAN, "no record of table \"%s\" has had %s %s", self->table, noun,
                 names);
    mr_error_cause(warning, "A missing field reads as null. Records looked at: %" PRIu32 ".",
                   MR_MIN(self->record_count, (uint32_t)RECORDS_MAX));
}

static void report_misspelt(watch *self, column *parent)
{
    for (column *field = parent->fields; field < parent->fields + field_count(parent); field++) {
        const char *nearest = field->is_settled ? NULL : nearest_unread(parent, field);
        if (nearest && settle(self, field)) {
            mr_error warning;
            begin_warning(self, "the field", mr_arena_format(&self->names, "\"%s\"", field->path), &warning);
            mr_error_hint(&warning, "Did you mean \"%s\"?", nearest);
            mr_log_error(MR_LOG_WARNING, &warning);
        }
        report_misspelt(self, field);
    }
}

static void add_to_list(mr_buf *list, uint32_t index, const char *name)
{
    if (index <= LISTED_MAX)
        mr_buf_printf(list, index == LISTED_MAX ? "%sand more" : "%s\"%s\"", index ? ", " : "", name);
}

/* The fields of a struct that is itself missing, or always null, are not listed. A few records that have no field
 * besides the columns prove nothing, so the warning then waits for more records. */
static void report_rest(watch *self, column *parent)
{
    bool is_telling = parent->unread_count || self->record_count >= NAMING_RECORDS;
    mr_buf missing = { .arena = &self->names }, unread = { .arena = &self->names };
    uint32_t count = 0;
    for (column *field = parent->fields; field < parent->fields + field_count(parent); field++) {
        if (is_telling && settle(self, field))
            add_to_list(&missing, count++, field->path);
        report_rest(self, field);
    }
    if (!count || self->base.only_misspelt ||
        (parent != &self->row && count == field_count(parent) && !parent->unread_count))
        return;
    mr_error warning;
    begin_warning(self, count == 1 ? "the field" : "the fields", mr_buf_string(&missing), &warning);
    for (uint32_t i = 0; i < parent->unread_count; i++)
        add_to_list(&unread, i, parent->unread[i]);
    if (unread.size)
        mr_error_hint(&warning, "Check the names. No column reads %s.", mr_buf_string(&unread));
    mr_log_error(MR_LOG_WARNING, &warning);
}

/* With the lock held. */
static void report_all(watch *self)
{
    report_misspelt(self, &self->row);
    report_rest(self, &self->row);
}

static void wait_until(watch *self, int64_t deadline_ns)
{
    while (!self->is_closing && self->base.unseen_count && mr_cond_wait_until(&self->woken, &self->lock, deadline_ns))
        continue;
}

/* A stream may go quiet after its first records, so the warning cannot wait for another. */
static void *run_timer(void *argument)
{
    watch *self = argument;
    int64_t start_ns = mr_monotonic_ns();
    pthread_mutex_lock(&self->lock);
    wait_until(self, start_ns + MISSPELT_WAIT_NS);
    report_misspelt(self, &self->row);
    wait_until(self, start_ns + LAST_WAIT_NS);
    report_all(self);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void mr_missing_columns_inspect(mr_missing_columns *missing, const mr_value *row, mr_bytes text, mr_arena *arena)
{
    watch *self = (watch *)missing;
    mr_json_scan scan = mr_json_scan_of(mr_without_byte_order_mark(text), self->allow, arena);
    if (row)
        see_values(self, &self->row, row);
    else
        see_names(self, &self->row, &scan, false);
    if (!row || !missing->unseen_count)
        return;
    uint32_t number = ++self->record_count;
    bool is_locked = (number <= NAMING_RECORDS || number >= RECORDS_MAX) && pthread_mutex_trylock(&self->lock) == 0;
    see_names(self, &self->row, &scan, is_locked);
    if (!is_locked)
        return;
    mr_error no_thread; /* Then the count of records, or the end, brings the warning. */
    if (number >= RECORDS_MAX)
        report_all(self);
    else if (missing->unseen_count && !self->has_timer)
        self->has_timer = mr_thread_start(&self->timer, "mr-columns", run_timer, self, &no_thread);
    pthread_mutex_unlock(&self->lock);
}

static void close_watch(void *object)
{
    watch *self = object;
    pthread_mutex_lock(&self->lock);
    self->is_closing = true;
    if (self->record_count)
        report_all(self);
    pthread_cond_signal(&self->woken);
    pthread_mutex_unlock(&self->lock);
    if (self->has_timer)
        pthread_join(self->timer, NULL);
    mr_arena_free(&self->names);
}

static void add_fields(watch *self, column *parent, mr_arena *arena)
{
    parent->fields = MR_ARENA_ARRAY(arena, column, field_count(parent));
    self->base.unseen_count += field_count(parent);
    for (uint32_t i = 0; i < field_count(parent); i++) {
        column *field = &parent->fields[i];
        field->shape = &parent->shape->inside[i];
        field->path = parent->path ? mr_arena_format(arena, "%s.%s", parent->path, field->shape->name.data)
                                   : field->shape->name.data;
        add_fields(self, field, arena);
    }
}

mr_missing_columns *mr_missing_columns_create(mr_plan *plan, const mr_table *table, const mr_json_decoder *decoder)
{
    watch *self = MR_ARENA_NEW(&plan->arena, watch);
    *self = (watch){ .table = table->name,
                     .allow = decoder->allow,
                     .row.shape = &decoder->root,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .woken = PTHREAD_COND_INITIALIZER };
    add_fields(self, &self->row, &plan->arena);
    mr_arena_defer(&plan->arena, close_watch, self);
    return &self->base;
}

void mr_missing_columns_excuse(mr_missing_columns *missing, uint32_t index)
{
    watch *self = (watch *)missing;
    settle_whole(self, &self->row.fields[index]);
}
