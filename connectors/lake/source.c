/* Passes the events of millrace.host.lake.sites.Source on to a threaded source. */
#include <stdlib.h>

#include "base/log.h"
#include "connectors/formats/format.h"
#include "connectors/lake/arrow.h"
#include "connectors/lake/lake.h"
#include "connectors/threaded_source.h"

enum { ADDED, ROWS, BAD, FINISHED, CAUGHT_UP, WARNING, END };

typedef struct {
    mr_lake_host host;
    const mr_input *input;
    mr_threaded_source *threaded;
    mr_buf partitions;
    mr_arena arena;
    bool has_ended;
} lake_source;

static void put_rows(lake_source *self, mr_threaded_partition *partition, mr_source_place place, mr_marshal_reader *in)
{
    size_t count;
    const mr_value *rows = mr_arrow_take_column(in, self->input->schema, &self->arena, &count);
    for (size_t i = 0; rows && i < count && !rows[i].null; i++) {
        mr_error why;
        mr_record record = { mr_row_check_not_null(self->input->table, rows[i].list.items, &why),
                             .offset = ++place.position };
        mr_threaded_source_put(self->threaded, partition, &record, &why, place);
    }
}

static void put_bad_row(lake_source *self, mr_threaded_partition *partition, mr_source_place place,
                        mr_marshal_reader *in)
{
    mr_error why;
    mr_marshal_take_tuple(in);
    mr_error_set(&why, MR_FAULT_RECORD, MR_NO_SPAN, "%s", mr_arena_string(&self->arena, mr_marshal_take_bytes(in)));
    mr_record record = { .raw = mr_marshal_take_bytes(in), .offset = ++place.position };
    if (!in->broken)
        mr_threaded_source_put(self->threaded, partition, &record, &why, place);
}

/* An event is (kind, partition, bookmark, position, detail). */
static void take_event(lake_source *self, mr_marshal_reader *in, uint64_t probe)
{
    mr_arena_reset(&self->arena);
    mr_marshal_take_tuple(in);
    int64_t kind = mr_marshal_take_int(in);
    size_t index = (size_t)mr_marshal_take_int(in);
    mr_source_place place = { mr_arena_string(&self->arena, mr_marshal_take_bytes(in)) };
    place.position = mr_marshal_take_int(in);
    mr_threaded_partition *partition = index < self->partitions.size / sizeof partition
                                           ? ((mr_threaded_partition **)self->partitions.data)[index]
                                           : NULL;
    if (kind == ADDED) {
        const char *name = mr_arena_string(&self->arena, mr_marshal_take_bytes(in));
        partition = mr_threaded_source_add(self->threaded, name, mr_arena_format(&self->arena, "%s, row", name), place);
        mr_buf_append(&self->partitions, &partition, sizeof partition);
        return;
    }
    if (kind == WARNING) {
        mr_log(MR_LOG_WARNING, "%s", mr_arena_string(&self->arena, mr_marshal_take_bytes(in)));
        return;
    }
    if (kind == ROWS && partition) {
        put_rows(self, partition, place, in);
        return;
    }
    if (kind == BAD && partition) {
        put_bad_row(self, partition, place, in);
        return;
    }
    mr_marshal_skip(in);
    self->has_ended = kind == END;
    if (kind == FINISHED && partition)
        mr_threaded_source_finish(self->threaded, partition, place);
    if (kind == CAUGHT_UP && partition)
        mr_threaded_source_caught_up(self->threaded, partition, probe, &place);
}

static bool take_events(lake_source *self, mr_error *err)
{
    uint64_t probe = mr_threaded_source_probe(self->threaded);
    mr_marshal_reader in;
    if (!mr_lake_finish(&self->host, &in, err))
        return false;
    for (size_t left = mr_marshal_take_tuple(&in); left && !in.broken; left--)
        take_event(self, &in, probe);
    return !in.broken ||
           mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "table \"%s\" holds a value that does not fit its column",
                        self->input->table->name);
}

static bool run(void *owner, mr_error *err)
{
    lake_source *self = owner;
    self->host.waits_out_outages = true;
    while (!self->has_ended && !*self->host.stopping) {
        mr_lake_begin(&self->host, "next", 0);
        if (!take_events(self, err))
            return false;
    }
    return true;
}

static void release(void *owner)
{
    lake_source *self = owner;
    mr_lake_close(&self->host);
    mr_buf_free(&self->partitions);
    mr_arena_free(&self->arena);
    free(self);
}

static bool find_partitions(lake_source *self, const mr_connector_env *env, mr_error *err)
{
    mr_buf *out = mr_lake_begin(&self->host, "start", 3);
    mr_marshal_put_int(out, self->input->streaming);
    mr_marshal_put_int(out, self->input->streaming && !env->available_now);
    mr_marshal_put_tuple(out, env->position_count);
    for (uint32_t i = 0; i < env->position_count; i++) {
        mr_source_place place;
        mr_marshal_put_tuple(out, 3);
        mr_marshal_put_text(out, mr_bytes_of(mr_source_place_parse(&env->positions[i], &self->arena, &place)));
        mr_marshal_put_text(out, mr_bytes_of(place.bookmark ? place.bookmark : ""));
        mr_marshal_put_int(out, place.position);
    }
    return take_events(self, err);
}

mr_source *mr_lake_source_open(const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    static const mr_threaded_source_class class = { "mr-lake", run, release };
    lake_source *self = MR_NEW(lake_source);
    self->input = input;
    self->threaded = mr_threaded_source_create(&class, self, input, env);
    mr_threaded_source_base(self->threaded)->reads_in_turn = true;
    self->host = (mr_lake_host){ input->table, mr_threaded_source_stopping(self->threaded) };
    if (mr_lake_open(&self->host, "Source", input->schema, err) && find_partitions(self, env, err))
        return mr_threaded_source_start(self->threaded, err);
    mr_source *source = mr_threaded_source_base(self->threaded);
    source->close(source);
    return NULL;
}
