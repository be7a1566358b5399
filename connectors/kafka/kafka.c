/* The Kafka connector's options, and what can be checked without connecting. */
#include "connectors/kafka/kafka.h"
#include "connectors/kafka/properties.h"

#include <strings.h>

#include "connectors/kafka/event_hubs.h"
#include "connectors/kafka/ignored_options.h"
#include "connectors/kafka/sink/sink.h"
#include "connectors/kafka/source/source.h"

/* One declaration may serve a pipeline that reads the table and another that writes it, so these get only a note. */
#define FOR_READING .only = MR_FOR_READING, .is_harmless = true
#define FOR_WRITING .only = MR_FOR_WRITING, .is_harmless = true

static const mr_option_spec options[] = {
    { MR_OPTION_TEXT, "kafka.bootstrap.servers" },
    { MR_OPTION_PREFIX, "kafka." },
    { MR_OPTION_TEXT, "connectionString" },
    { MR_OPTION_CHOICE, "client", "native|librdkafka" },
    { MR_OPTION_TEXT, "subscribe", FOR_READING },
    { MR_OPTION_TEXT, "subscribePattern", FOR_READING },
    { MR_OPTION_TEXT, "assign", FOR_READING },
    { MR_OPTION_TEXT, "startingOffsets", FOR_READING },
    { MR_OPTION_TEXT, "startingOffsetsByTimestamp", FOR_READING },
    { MR_OPTION_TEXT, "startingTimestamp", FOR_READING },
    { MR_OPTION_CHOICE, "startingOffsetsByTimestampStrategy", "error|latest", FOR_READING },
    { MR_OPTION_TEXT, "endingOffsets", FOR_READING },
    { MR_OPTION_TEXT, "endingOffsetsByTimestamp", FOR_READING },
    { MR_OPTION_TEXT, "endingTimestamp", FOR_READING },
    { MR_OPTION_BOOLEAN, "failOnDataLoss", FOR_READING },
    { MR_OPTION_TEXT, "partitionedBy", FOR_READING },
    { MR_OPTION_CHOICE, "partitioner", "murmur2|crc32", FOR_READING },
    { MR_OPTION_TEXT, "topic", FOR_WRITING },
    { MR_OPTION_CHOICE, "delivery", "at-least-once|exactly-once", FOR_WRITING },
    { MR_OPTION_IGNORED, "groupIdPrefix" },
    { MR_OPTION_IGNORED, "maxOffsetsPerTrigger" },
    { MR_OPTION_IGNORED, "minOffsetsPerTrigger" },
    { MR_OPTION_IGNORED, "maxTriggerDelay" },
    { MR_OPTION_IGNORED, "minPartitions" },
    { MR_OPTION_IGNORED, "maxRecordsPerPartition" },
    { MR_OPTION_IGNORED, "kafkaConsumer.pollTimeoutMs" },
    { MR_OPTION_IGNORED, "fetchOffset.numRetries" },
    { MR_OPTION_IGNORED, "fetchOffset.retryIntervalMs" },
    { MR_OPTION_INCLUDE, .included = mr_message_options },
    { 0 },
};

static void hide_secrets(const mr_table *table)
{
    static const char *const secrets[] = {
        "password", "secret", "jaas", "key.pem", "keystore.key", "connectionString"
    };
    for (uint32_t option = 0; option < table->option_count; option++)
        for (size_t i = 0; i < MR_COUNT(secrets); i++)
            if (strcasestr(table->options[option].name, secrets[i]))
                mr_option_hide(table, table->options[option].name);
}

static bool check_client(mr_plan *plan, const mr_table *table, mr_error *err)
{
    const mr_option *servers = mr_option_find(table, "kafka.bootstrap.servers");
    if (!servers || (!*servers->value && !servers->variable)) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" needs the option \"kafka.bootstrap.servers\"",
                     table->name);
        return mr_error_hint(err, "Give it the address of a broker, such as 'localhost:9092'.");
    }
    if (!mr_kafka_properties_check(plan, table, err))
        return false;
    mr_kafka_note_ignored_security(plan, table);
    return true;
}

static bool declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    hide_secrets(table);
    return mr_event_hubs_declare(plan, table, err) && check_client(plan, table, err);
}

bool mr_kafka_check_topic(mr_plan *plan, const mr_table *table, mr_error *err)
{
    hide_secrets(table);
    return mr_kafka_check_topic_name(&(mr_option){ "topic", table->name }, table->name, err) &&
           check_client(plan, table, err);
}

static bool plan_read(mr_plan *plan, mr_input *input, mr_error *err)
{
    static const char *const endings[] = { "endingOffsets", "endingOffsetsByTimestamp", "endingTimestamp" };
    const mr_table *table = input->table;
    for (size_t i = 0; i < MR_COUNT(endings); i++) {
        const mr_option *ending = mr_option_find(table, endings[i]);
        if (ending) {
            mr_error_set(err, MR_FAULT_USAGE, ending->name_at, "option \"%s\" is not valid for a stream", ending->name);
            return mr_error_hint(err, "To read what is there now and then stop, run with --available-now.");
        }
    }
    mr_kafka_subscription subscription;
    if (!mr_kafka_subscription_parse(table, true, &plan->arena, &subscription, err))
        return false;
    input->streaming = table->primary_key_count == 0 || input->is_changing;
    mr_kafka_note_ignored_in_reading(plan, input, &subscription);
    input->connector_data = mr_message_decoder_create(plan, input, err);
    return input->connector_data && mr_kafka_partitioning_check(input, &subscription, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    if (output->overwrite) {
        mr_error_set(err, MR_FAULT_USAGE, table->where, "cannot overwrite Kafka table \"%s\"", table->name);
        return mr_error_hint(err, "Use INSERT INTO.");
    }
    output->by_epoch = strcasecmp(mr_option_text(table, "delivery", ""), "exactly-once") == 0;
    mr_kafka_note_ignored_in_writing(plan, output);
    const mr_message_encoder *encoder = output->connector_data = mr_message_encoder_create(plan, output, err);
    if (!encoder)
        return false;
    const mr_option *topic = mr_option_find(table, "topic");
    if (topic)
        return mr_kafka_option_is_blank(topic) || mr_kafka_check_topic_name(topic, topic->value, err);
    if (mr_message_may_name_topic(encoder))
        return true;
    mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" does not say which Kafka topic to write",
                 table->name);
    return mr_error_hint(err, "Add the option \"topic\", or have the query give each row's topic.");
}

const mr_connector mr_kafka_connector = {
    .name = "kafka",
    .options = options,
    .declare = declare,
    .read = plan_read,
    .write = plan_write,
    .open_source = mr_kafka_source_open,
    .open_sink = mr_kafka_sink_open,
    .default_mode = MR_MODE_UPDATE,
    .takes_upserts = true,
};
