#include <strings.h>

#include "base/log.h"
#include "connectors/kafka/event_hubs.h"
#include "connectors/kafka/properties.h"

#define USER "$ConnectionString"

/* Azure drops a connection that is idle for four minutes, or that sends a request of over 1,046,528 bytes. */
const mr_kafka_default mr_event_hubs_defaults[] = {
    { "connections.max.idle.ms", "180000" },
    { "metadata.max.age.ms", "180000" },
    { "request.timeout.ms", "60000" },
    { "message.max.bytes", "1000000" },
    { 0 },
};

bool mr_kafka_is_event_hubs(const mr_table *table)
{
    return strcasestr(mr_option_text(table, "kafka.bootstrap.servers", ""), ".servicebus.") ||
           strstr(mr_option_text(table, "kafka.sasl.jaas.config", ""), USER) ||
           strcmp(mr_option_text(table, "kafka.sasl.username", ""), USER) == 0;
}

static const char *part_of(const char *text, const char *prefix, const char *ends, mr_arena *arena)
{
    const char *start = strcasestr(text, prefix);
    if (!start)
        return NULL;
    start += strlen(prefix);
    return mr_arena_string(arena, (mr_bytes){ start, strcspn(start, ends) });
}

static void imply(mr_plan *plan, mr_table *table, const mr_option *cause, const char *name, const char *value)
{
    if (!value || mr_option_find(table, name))
        return;
    mr_option *options = MR_ARENA_ARRAY(&plan->arena, mr_option, table->option_count + 1);
    memcpy(options, table->options, table->option_count * sizeof *options);
    options[table->option_count++] = (mr_option){ name, value, cause->name_at, cause->value_at, cause->variable };
    table->options = options;
}

static bool expand(mr_plan *plan, mr_table *table, const mr_option *given, mr_error *err)
{
    bool blank = mr_kafka_option_is_blank(given);
    const char *host = part_of(given->value, "Endpoint=sb://", "/;", &plan->arena);
    const char *key = part_of(given->value, "SharedAccessKey=", ";", &plan->arena);
    const char *hub = blank ? "" : part_of(given->value, "EntityPath=", ";", &plan->arena);
    if (!blank && (!host || !key)) {
        mr_option_refuse(table, given->name,
                         host ? "has no SharedAccessKey, and Kafka clients cannot use a signature" : "has no Endpoint",
                         err);
        return mr_error_hint(
            err, "Copy it from a shared access policy: Endpoint=sb://...;SharedAccessKeyName=...;SharedAccessKey=...");
    }
    if (key)
        mr_log_hide_text(mr_bytes_of(key));
    imply(plan, table, given, "kafka.bootstrap.servers",
          blank ? "" : mr_arena_format(&plan->arena, "%s%s", host, strchr(host, ':') ? "" : ":9093"));
    imply(plan, table, given, "kafka.security.protocol", "SASL_SSL");
    imply(plan, table, given, "kafka.sasl.mechanism", "PLAIN");
    imply(plan, table, given, "kafka.sasl.username", USER);
    imply(plan, table, given, "kafka.sasl.password", given->value);
    imply(plan, table, given, "topic", hub);
    if (!mr_option_find(table, "subscribePattern") && !mr_option_find(table, "assign"))
        imply(plan, table, given, "subscribe", hub);
    return true;
}

bool mr_event_hubs_declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    const mr_option *given = mr_option_find(table, "connectionString");
    if (given && !expand(plan, table, given, err))
        return false;
    const char *codec = mr_option_text(table, "kafka.compression.type", "none");
    if (!mr_kafka_is_event_hubs(table) || strcasecmp(codec, "none") == 0 || strcasecmp(codec, "gzip") == 0)
        return true;
    mr_option_refuse(table, "kafka.compression.type", "names a codec that Event Hubs lacks", err);
    return mr_error_hint(err, "It has only gzip, and that only in the Premium and Dedicated tiers.");
}
