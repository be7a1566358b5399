#include "cli/describe/sample.h"

#include <stdlib.h>

#include "connectors/printable.h"
#include "expr/json/json.h"
#include "expr/text/utf8.h"

enum {
    RECORDS_MAX = 100 * 1000,
    BYTES_MAX = 32 << 20,
    ROOM_FOR_NEWEST = 4, /* The second pass should reach the end, even if records have grown. */
    SHOWN_CHARACTERS_MAX = 300,
    WAIT_NS = 20 * 1000 * 1000,
    PATIENCE_SECONDS = 60,
};

typedef struct {
    const mr_input *input;
    mr_sample_visit *visit;
    void *context;
    mr_loop *loop;
    mr_arena arena;
    size_t records_max, bytes_max;
    size_t records; /* Read in the last pass. */
    bool has_ended;
    mr_position *newest; /* Where each partition's newest records start. */
    uint32_t partition_count;
    _Atomic bool has_failed;
    mr_error failure;
} sampler;

static void fail(void *context, const mr_error *why)
{
    sampler *self = context;
    self->failure = *why;
    self->has_failed = true;
}

static bool read_records(sampler *self, mr_reader *reader, mr_error *err)
{
    mr_arena scratch = { 0 };
    mr_read result = MR_READ_EMPTY;
    size_t bytes = 0;
    int64_t heard_ns = mr_monotonic_ns();
    for (self->records = 0; result < MR_READ_END && self->records < self->records_max && bytes < self->bytes_max;) {
        mr_record record = { 0 };
        mr_arena_reset(&scratch);
        result = reader->next(reader, &scratch, &record, err);
        if (result == MR_READ_ROW || result == MR_READ_BAD) {
            bytes += self->visit(self->context, result, &record, err);
            self->records++;
            heard_ns = mr_monotonic_ns();
        } else if (self->has_failed) {
            *err = self->failure;
            result = MR_READ_FAILED;
        } else if (result == MR_READ_EMPTY && mr_monotonic_ns() - heard_ns > PATIENCE_SECONDS * INT64_C(1000000000)) {
            mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN,
                         "could not read table \"%s\": no record came for %d seconds", self->input->table->name,
                         PATIENCE_SECONDS);
            result = MR_READ_FAILED;
        } else if (result == MR_READ_EMPTY) {
            mr_loop_wait(self->loop, WAIT_NS);
        }
    }
    mr_arena_free(&scratch);
    self->has_ended = result == MR_READ_END;
    return result != MR_READ_FAILED;
}

/* The next pass takes about as many records as this one did, from the partitions' ends. */
static void find_newest(sampler *self, const mr_reader *reader)
{
    self->partition_count = reader->partition_count;
    self->newest = MR_ARENA_ARRAY(&self->arena, mr_position, reader->partition_count);
    for (uint32_t i = 0; i < reader->partition_count; i++) {
        const mr_partition *partition = reader->partitions[i];
        int64_t from = partition->known_end - (int64_t)(self->records / reader->partition_count) - 1;
        self->newest[i] = (mr_position){ mr_arena_string(&self->arena, mr_bytes_of(partition->name)),
                                         MR_MAX(from, partition->position) };
    }
}

/* A source that resumes with no positions starts at its oldest record. */
static bool make_pass(sampler *self, mr_error *err)
{
    static const mr_clock clock;
    static const _Atomic bool never;
    const mr_connector_env env = { .job = { .fail = fail, .context = self },
                                   .streaming = self->input->streaming,
                                   .worker_count = 1,
                                   .loops = &self->loop,
                                   .clock = &clock,
                                   .stopping = &never,
                                   .available_now = true,
                                   .resuming = self->input->streaming,
                                   .positions = self->newest,
                                   .position_count = self->partition_count };
    mr_source *source = mr_connector_endpoints.open_source(&mr_connector_endpoints, self->input, &env, err);
    mr_reader *reader = NULL;
    bool ok = source && source->open_reader(source, 0, &reader, err) && read_records(self, reader, err);
    if (ok)
        find_newest(self, reader);
    if (reader && reader->close)
        reader->close(reader);
    if (source)
        source->close(source);
    return ok;
}

bool mr_sample_read(const mr_input *input, mr_sample_visit *visit, void *context, bool *is_whole, mr_error *err)
{
    size_t passes = input->streaming ? 2 : 1;
    sampler self = {
        input, visit, context, mr_loop_create(err), .records_max = RECORDS_MAX / passes, .bytes_max = BYTES_MAX / passes
    };
    if (!self.loop)
        return false;
    bool is_attached = mr_loop_attach(self.loop, true, err), ok = is_attached && make_pass(&self, err);
    *is_whole = self.has_ended;
    if (ok && !self.has_ended && passes > 1) {
        self.records_max *= ROOM_FOR_NEWEST;
        self.bytes_max *= ROOM_FOR_NEWEST;
        ok = make_pass(&self, err);
    }
    if (is_attached)
        mr_loop_detach(self.loop);
    mr_loop_destroy(self.loop);
    mr_arena_free(&self.arena);
    return ok;
}

static void append_shortened(mr_buf *out, mr_bytes text)
{
    size_t size = mr_utf8_skip(text, 0, SHOWN_CHARACTERS_MAX);
    mr_append_printable(out, (mr_bytes){ text.data, size }, "");
    mr_buf_text(out, size < text.size ? " …" : "");
}

void mr_show_record(mr_describe_result *found, mr_bytes key, mr_bytes value)
{
    if (found->shown.count == MR_RECORDS_SHOWN)
        return;
    mr_buf line = { .arena = found->table.arena };
    if (key.data) {
        append_shortened(&line, key);
        mr_buf_text(&line, " => ");
    }
    append_shortened(&line, value.data ? value : MR_BYTES("(a tombstone)"));
    MR_ARENA_PUSH(line.arena, found->shown.items, found->shown.count, mr_buf_string(&line));
}

void mr_show_row(mr_describe_result *found, const mr_input *input, const mr_value *row)
{
    if (found->shown.count == MR_RECORDS_SHOWN)
        return;
    mr_buf text = { .arena = found->table.arena };
    const mr_type *visible = mr_type_struct(text.arena, input->schema->fields, input->visible_count);
    mr_json_encode(mr_json_encoder_create(text.arena, visible, &(mr_json_options){ 0 }),
                   &MR_LIST(row, input->visible_count), &text);
    mr_show_record(found, (mr_bytes){ 0 }, mr_buf_bytes(&text));
}
