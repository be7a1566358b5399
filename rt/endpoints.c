/* Where a job's rows come from and go by default: each table's connector, and the rows written out in VALUES. */
#include <stdlib.h>

#include "rt/stage.h"

static mr_source *open_source(mr_endpoints *self, const mr_input *input, const mr_connector_env *env, mr_error *err)
{
    return mr_connector_find(input->table->connector)->open_source(input, env, err);
}

static mr_sink *open_sink(mr_endpoints *self, const mr_output *output, const mr_connector_env *env, mr_error *err)
{
    return mr_connector_find(output->table->connector)->open_sink(output, env, err);
}

mr_endpoints mr_connector_endpoints = { open_source, open_sink };

typedef struct {
    mr_source source;
    mr_reader reader;
    mr_partition partition, *partitions[1];
    const mr_node *node;
    mr_eval eval;
} values_source;

static mr_read next_values(mr_reader *reader, mr_arena *arena, mr_record *record, mr_error *err)
{
    values_source *self = MR_CONTAINER(reader, values_source, reader);
    if (self->partition.position == self->node->project.row_count)
        return MR_READ_END;
    uint32_t index = (uint32_t)self->partition.position++;
    mr_value *row = mr_values_alloc(arena, self->node->schema->field_count);
    *record = (mr_record){ .row = row, .offset = index + 1 };
    self->eval.arena = arena;
    self->eval.error = err;
    mr_eval_begin(&self->eval, NULL);
    return mr_project(self->node, index, &self->eval, row) ? MR_READ_ROW : MR_READ_BAD;
}

static bool open_values_reader(mr_source *source, uint32_t worker, mr_reader **out, mr_error *err)
{
    if (worker == 0)
        *out = &((values_source *)source)->reader;
    return true;
}

static void close_values(mr_source *source)
{
    free(source);
}

mr_source *mr_values_source(const mr_node *values, const mr_clock *clock)
{
    static const mr_table table = { .name = "VALUES" };
    values_source *self = MR_NEW(values_source);
    self->source = (mr_source){ .open_reader = open_values_reader, .close = close_values };
    self->reader = (mr_reader){ .next = next_values, .partitions = self->partitions, .partition_count = 1 };
    self->partition = (mr_partition){ .table = &table, .name = "", .label = "row" };
    self->partitions[0] = &self->partition;
    self->node = values;
    self->eval.now_us = mr_clock_now_us(clock);
    return &self->source;
}
