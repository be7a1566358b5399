#include "connectors/kafka/ignored_options.h"

#include <fnmatch.h>
#include <strings.h>

#include "connectors/kafka/properties.h"

#define PROTOCOL "kafka.security.protocol"
#define STREAM_OPTIONS "@(kafka.group.id|partitionedBy|partitioner)"

/* The pattern may have alternatives, as in "@(a|b*)". */
static bool is_named(const mr_option *option, const char *pattern)
{
    return fnmatch(pattern, option->name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

static bool has_note(const mr_plan *plan, const mr_option *option)
{
    for (uint32_t i = 0; i < plan->note_count; i++)
        if (memcmp(&plan->notes[i].where, &option->name_at, sizeof option->name_at) == 0)
            return true;
    return false;
}

static void note(mr_plan *plan, const mr_option *option, const char *why)
{
    if (!has_note(plan, option))
        mr_plan_add_note(plan, option->name_at, "option \"%s\" is ignored: %s", option->name, why);
}

static void note_all(mr_plan *plan, const mr_table *table, const char *pattern, const char *why)
{
    for (const mr_option *option = table->options; option < table->options + table->option_count; option++)
        if (is_named(option, pattern))
            note(plan, option, why);
}

static void withdraw_notes(mr_plan *plan, const mr_table *table, const char *pattern)
{
    for (const mr_option *option = table->options; option < table->options + table->option_count; option++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < plan->note_count; i++)
            if (!is_named(option, pattern) || plan->notes[i].where.start != option->name_at.start)
                plan->notes[kept++] = plan->notes[i];
        plan->note_count = kept;
    }
}

static void note_properties_of(mr_plan *plan, const mr_table *table, mr_kafka_role role, const char *why)
{
    for (const mr_option *option = table->options; option < table->options + table->option_count; option++)
        if (is_named(option, "kafka.*") && mr_kafka_property_is_only_for(option->name, role))
            note(plan, option, why);
}

static const mr_option *find(const mr_table *table, const char *pattern)
{
    for (const mr_option *option = table->options; option < table->options + table->option_count; option++)
        if (is_named(option, pattern))
            return option;
    return NULL;
}

static bool uses_tokens(const mr_table *table)
{
    const mr_option *mechanism = find(table, "kafka.sasl.mechanism?(s)");
    return !mechanism || mr_kafka_option_is_blank(mechanism) || strcasecmp(mechanism->value, "OAUTHBEARER") == 0 ||
           strcasecmp(mechanism->value, "AWS_MSK_IAM") == 0;
}

void mr_kafka_note_ignored_security(mr_plan *plan, const mr_table *table)
{
    const mr_option *protocol = mr_option_find(table, PROTOCOL);
    if (protocol && mr_kafka_option_is_blank(protocol))
        return;
    if (!protocol || !strcasestr(protocol->value, "SASL"))
        note_all(plan, table, "kafka.@(enable.|)sasl.*",
                 "there is no login unless \"" PROTOCOL "\" is SASL_SSL or SASL_PLAINTEXT");
    if (!protocol || !strcasestr(protocol->value, "SSL"))
        note_all(plan, table, "kafka.@(enable.|)ssl.*", "there is no TLS unless \"" PROTOCOL "\" is SSL or SASL_SSL");
    if (!uses_tokens(table))
        note_all(plan, table, "kafka.sasl.@(oauthbearer.*|*.callback.handler.class)", "the mechanism takes no token");
    if (!mr_option_find(table, "kafka.ssl.truststore.location"))
        note_all(plan, table, "kafka.ssl.truststore.password", "there is no trust store");
    if (!mr_option_find(table, "kafka.ssl.keystore.location"))
        note_all(plan, table, "kafka.ssl.keystore.password", "there is no key store");
    for (const mr_option *option = table->options; option < table->options + table->option_count; option++)
        if (is_named(option, "kafka.sasl.*.callback.handler.class") && !strstr(option->value, ".IAM") &&
            !strstr(option->value, ".OAuthBearerLoginCallbackHandler"))
            note(plan, option, "Java classes cannot run here");
}

void mr_kafka_note_ignored_in_reading(mr_plan *plan, const mr_input *input, const mr_kafka_subscription *subscription)
{
    const mr_table *table = input->table;
    const mr_option *start = subscription->start_option;
    if (table->primary_key_count && start && subscription->start != MR_KAFKA_EARLIEST)
        note(plan, start, "a table with a PRIMARY KEY is read from its start");
    if (!input->streaming)
        note_all(plan, table, STREAM_OPTIONS, "a lookup table is read whole on each run");
    if (input->is_changing) /* The planner took it for a lookup table at first. */
        withdraw_notes(plan, table, STREAM_OPTIONS);
    for (const mr_option *option = table->options; start && option < table->options + table->option_count; option++)
        if (option != start && is_named(option, "startingOffsets?(ByTimestamp)"))
            note(plan, option, mr_arena_format(&plan->arena, "\"%s\" wins over it", start->name));
    if (!find(table, "starting?(OffsetsBy)Timestamp"))
        note_all(plan, table, "startingOffsetsByTimestampStrategy", "no start is given as a time");
    if (mr_option_find(table, "topic"))
        return;
    static const char why[] = "it is for writing, and the table has no \"topic\"";
    note_properties_of(plan, table, MR_KAFKA_PRODUCER, why);
}

void mr_kafka_note_ignored_in_writing(mr_plan *plan, const mr_output *output)
{
    const mr_table *table = output->table;
    if (output->by_epoch)
        note_all(plan, table, "kafka.buffer.memory", "exactly-once rows wait in the checkpoint");
    else
        note_all(plan, table, "kafka.transaction@(al.id|.timeout.ms)",
                 "only 'delivery' = 'exactly-once' has transactions");
    const mr_option *requests = find(table, "kafka.max.in.flight*");
    if (requests && mr_option_int(table, requests->name, 1) > mr_kafka_requests_max(table))
        note(plan, requests, "so many requests at once could change the order of rows");
    if (find(table, "@(subscribe|subscribePattern|assign)"))
        return;
    static const char why[] = "it is for reading, and the table subscribes to nothing";
    note_properties_of(plan, table, MR_KAFKA_CONSUMER, why);
}
