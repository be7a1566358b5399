#include "connectors/kafka/partitioning.h"

#include <strings.h>

#include "connectors/kafka/produce.h"

#define OPTION "partitionedBy"

mr_kafka_partitioning mr_kafka_partitioning_of(const mr_input *input)
{
    const char *name = mr_option_text(input->table, OPTION, NULL);
    return (mr_kafka_partitioning){ input, name ? mr_type_field_index(input->schema, name) : -1,
                                    strcasecmp(mr_option_text(input->table, "partitioner", ""), "crc32") == 0 };
}

static bool is_bytes(const mr_type *type)
{
    return type->kind == MR_STRING || type->kind == MR_BINARY;
}

bool mr_kafka_partitioning_check(const mr_input *input, const mr_kafka_subscription *subscription, mr_error *err)
{
    const mr_table *table = input->table;
    if (!mr_option_find(table, OPTION))
        return !mr_option_find(table, "partitioner") ||
               mr_option_refuse(table, "partitioner", "means nothing without \"" OPTION "\"", err);
    int column = mr_kafka_partitioning_of(input).column;
    if (column < 0)
        return mr_option_refuse(table, OPTION, "must name one of the table's columns", err);
    const mr_type *type = input->schema->fields[column].type;
    if (!is_bytes(type) && !mr_type_is_integer(type))
        return mr_option_refuse(table, OPTION, "must name a STRING, BINARY or integer column", err);
    if (subscription->pattern || subscription->topic_count > 1)
        return mr_option_refuse(table, OPTION, "needs a table that reads one topic", err);
    return true;
}

bool mr_kafka_partitioning_holds(const mr_kafka_partitioning *partitioning, const mr_value *row, int32_t partition,
                                 uint32_t partition_count, mr_arena *arena, mr_error *err)
{
    const mr_field *field = &partitioning->input->schema->fields[partitioning->column];
    const mr_value *value = &row[partitioning->column];
    int32_t home = -1;
    if (!value->null) {
        mr_bytes key =
            is_bytes(field->type) ? value->bytes : mr_bytes_of(mr_arena_format(arena, "%" PRId64, value->integer));
        home = mr_kafka_partition_of_key((mr_bytes){ key.data, key.size }, partition_count, partitioning->by_crc32);
    }
    if (home == partition)
        return true;
    mr_error_set(err, MR_FAULT_RECORD, mr_option_where(partitioning->input->table, OPTION),
                 "a record of table \"%s\" is not partitioned by \"%s\"", partitioning->input->table->name,
                 field->name);
    if (value->null)
        return mr_error_cause(err, "That column is null.");
    mr_error_cause(err, "It is in partition %" PRId32 ", and %s puts its key in partition %" PRId32 ".", partition,
                   partitioning->by_crc32 ? "crc32" : "murmur2", home);
    return mr_error_hint(err, "Key the records by that column, and set \"partitioner\" to the one that their producer "
                              "uses: Java's is murmur2, and librdkafka's is crc32.");
}

bool mr_kafka_partitioning_check_count(const mr_table *table, uint32_t declared_partitions, uint32_t found,
                                       mr_error *err)
{
    if (!declared_partitions || !found || declared_partitions == found)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, mr_option_where(table, OPTION),
                 "the topic of table \"%s\" has gone from %" PRIu32 " partitions to %" PRIu32, table->name,
                 declared_partitions, found);
    mr_error_cause(err, "Its keys have changed places, and their state has not.");
    return mr_error_hint(err, "Start a cluster of another name.");
}
