#include "connectors/kafka/properties.h"

#include "connectors/kafka/librdkafka/handle.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "connectors/kafka/jaas.h"
#include "connectors/kafka/keystore.h"

#define PREFIX "kafka."

enum { IDEMPOTENT_REQUESTS_MAX = 5, MESSAGE_BYTES_LIMIT_MIN = 1000 };

typedef enum {
    RENAMED,    /* `text` is librdkafka's name. */
    CONVERTED,  /* `convert` sets it. */
    OWN_NUMBER, /* The connector reads it, as a positive integer. */
    OWN_TEXT,   /* The connector reads it. */
    IGNORED,    /* `text` says why. */
    REFUSED,    /* `text` says what to do instead. */
} treatment;

typedef struct {
    const mr_table *table;
    const mr_option *option;
    mr_kafka_role role;
    rd_kafka_conf_t *conf;
    mr_arena *arena;
    mr_error *err;
} setting;

typedef struct {
    const char *pattern;
    treatment treatment;
    const char *text;
    bool (*convert)(const setting *at);
} rule;

int64_t mr_kafka_conf_int(const rd_kafka_conf_t *conf, const char *name)
{
    char text[32] = "";
    size_t size = sizeof text;
    rd_kafka_conf_get(conf, name, text, &size);
    return strtoll(text, NULL, 10);
}

const char *mr_kafka_conf_text(const rd_kafka_conf_t *conf, const char *name, mr_arena *arena)
{
    size_t size = 0;
    if (rd_kafka_conf_get(conf, name, NULL, &size) != RD_KAFKA_CONF_OK || size == 0)
        return "";
    char *text = mr_arena_zalloc(arena, size);
    rd_kafka_conf_get(conf, name, text, &size);
    return text;
}

static bool refuse_unknown(const setting *at, const char *name);

static bool set(const setting *at, const char *name, const char *value)
{
    char reason[256];
    rd_kafka_conf_res_t result = rd_kafka_conf_set(at->conf, name, value, reason, sizeof reason);
    if (result == RD_KAFKA_CONF_OK)
        return true;
    if (result == RD_KAFKA_CONF_UNKNOWN)
        return refuse_unknown(at, name);
    mr_error_set(at->err, MR_FAULT_USAGE, at->option->value_at, "cannot use the value of option \"%s\" of table \"%s\"",
                 at->option->name, at->table->name);
    return mr_error_cause(at->err, "librdkafka %s says: %.*s.", rd_kafka_version_str(), (int)strcspn(reason, "\n"),
                          reason);
}

static bool convert_login(const setting *at)
{
    mr_jaas_login login;
    if (!mr_jaas_parse(at->option, at->arena, &login, at->err))
        return false;
    for (size_t i = 0; i < login.count; i += 2)
        if (strcasestr(login.settings[i], "password") || strcasestr(login.settings[i], "secret"))
            mr_log_hide_text(mr_bytes_of(login.settings[i + 1]));
    if (login.module == MR_JAAS_OAUTH || login.module == MR_JAAS_IAM)
        return set(at, "sasl.mechanism", "OAUTHBEARER");
    bool has_mechanism =
        mr_option_find(at->table, PREFIX "sasl.mechanism") || mr_option_find(at->table, PREFIX "sasl.mechanisms");
    if (login.module == MR_JAAS_SCRAM && !has_mechanism) {
        mr_error_set(at->err, MR_FAULT_USAGE, at->option->name_at, "table \"%s\" does not say which SCRAM to use",
                     at->table->name);
        return mr_error_hint(at->err, "Set \"kafka.sasl.mechanism\" to SCRAM-SHA-256 or SCRAM-SHA-512.");
    }
    return set(at, "sasl.username", mr_jaas_setting(&login, "username")) &&
           set(at, "sasl.password", mr_jaas_setting(&login, "password")) &&
           (has_mechanism || set(at, "sasl.mechanism", "PLAIN"));
}

static bool convert_mechanism(const setting *at)
{
    static const char *const known[] = { "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER" };
    if (strcasecmp(at->option->value, "AWS_MSK_IAM") == 0) /* MSK takes the same signature either way. */
        return set(at, "sasl.mechanism", "OAUTHBEARER");
    for (size_t i = 0; i < MR_COUNT(known); i++)
        if (strcasecmp(at->option->value, known[i]) == 0)
            return set(at, "sasl.mechanism", known[i]);
    mr_error_set(at->err, MR_FAULT_USAGE, at->option->value_at, "SASL mechanism \"%s\" is not supported",
                 at->option->value);
    return mr_error_hint(at->err, "Use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.");
}

static bool convert_host_check(const setting *at)
{
    return set(at, "ssl.endpoint.identification.algorithm", *at->option->value ? at->option->value : "none");
}

/* Java's -1 and librdkafka's 0 both leave the size to the system. */
static bool convert_socket_buffer(const setting *at)
{
    bool sends = strcasestr(at->option->name, "send");
    return set(at, sends ? "socket.send.buffer.bytes" : "socket.receive.buffer.bytes",
               strcmp(at->option->value, "-1") == 0 ? "0" : at->option->value);
}

static bool convert_idle_limit(const setting *at)
{
    return set(at, "connections.max.idle.ms", strcmp(at->option->value, "-1") == 0 ? "0" : at->option->value);
}

static bool convert_batch_size(const setting *at)
{
    return set(at, "batch.size", strcmp(at->option->value, "0") == 0 ? "1" : at->option->value);
}

static bool convert_request_timeout(const setting *at)
{
    return set(at, at->role == MR_KAFKA_PRODUCER ? "request.timeout.ms" : "socket.timeout.ms", at->option->value);
}

static bool check_number(const setting *at)
{
    int64_t number;
    if (mr_parse_int(at->option->value, &number) && number > 0 && number <= INT32_MAX)
        return true;
    return mr_error_set(at->err, MR_FAULT_USAGE, at->option->value_at,
                        "option \"%s\" must be a whole number from 1 to %d", at->option->name, INT32_MAX);
}

/* Only a producer passes metadata.max.age.ms on. A source's watcher reads the option itself. */
static bool convert_metadata_age(const setting *at)
{
    enum { REFRESH_MS_MAX = 3600000 };
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, MR_MIN(mr_option_int(at->table, at->option->name, 1), REFRESH_MS_MAX));
    return check_number(at) && (at->role == MR_KAFKA_CONSUMER || set(at, "topic.metadata.refresh.interval.ms", text));
}

static const char no_group[] = "millrace assigns partitions itself and joins no group";
static const char no_giving_up[] = "a record is retried until the broker takes it";
static const char java_only[] = "only the Java client has it";
static const char own_bytes[] = "Keys and values are bytes. Use \"format\", or convert them in the query.";
static const char own_commits[] = "Positions are kept by --checkpoint, and copied to \"kafka.group.id\" if it is set.";
static const char own_setting[] = "Remove it: millrace depends on its own value.";

/* The first match counts. A name that matches nothing goes to librdkafka as it is. */
static const rule rules[] = {
    { "sasl.jaas.config", CONVERTED, .convert = convert_login },
    { "sasl.mechanism", CONVERTED, .convert = convert_mechanism },
    { "sasl.mechanisms", CONVERTED, .convert = convert_mechanism },
    { "ssl.endpoint.identification.algorithm", CONVERTED, .convert = convert_host_check },
    { "send.buffer.bytes", CONVERTED, .convert = convert_socket_buffer },
    { "receive.buffer.bytes", CONVERTED, .convert = convert_socket_buffer },
    { "connections.max.idle.ms", CONVERTED, .convert = convert_idle_limit },
    { "batch.size", CONVERTED, .convert = convert_batch_size },
    { "request.timeout.ms", CONVERTED, .convert = convert_request_timeout },
    { "max.request.size", RENAMED, "message.max.bytes" },
    { "fetch.max.wait.ms", RENAMED, "fetch.wait.max.ms" },
    { "compression.gzip.level", RENAMED, "compression.level" },
    { "compression.lz4.level", RENAMED, "compression.level" },
    { "compression.zstd.level", RENAMED, "compression.level" },
    { "ssl.truststore.certificates", RENAMED, "ssl.ca.pem" },
    { "ssl.keystore.certificate.chain", RENAMED, "ssl.certificate.pem" },
    { "ssl.keystore.key", RENAMED, "ssl.key.pem" },
    { "buffer.memory", OWN_NUMBER },
    { "default.api.timeout.ms", OWN_NUMBER },
    { "metadata.max.age.ms", CONVERTED, .convert = convert_metadata_age },
    { "group.id", OWN_TEXT },
    { "sasl.oauthbearer.token.endpoint.url", OWN_TEXT },
    { "sasl.oauthbearer.client.*", OWN_TEXT },
    { "sasl.oauthbearer.scope", OWN_TEXT },
    { "sasl.oauthbearer.extensions", OWN_TEXT },
    { "sasl.oauthbearer.assertion.file", OWN_TEXT },
    { "sasl.oauthbearer.method", OWN_TEXT },
    { "sasl.*.callback.handler.class", OWN_TEXT },
    { "ssl.truststore.location", OWN_TEXT },
    { "ssl.truststore.password", OWN_TEXT },
    { "ssl.truststore.type", OWN_TEXT },
    { "ssl.keystore.location", OWN_TEXT },
    { "ssl.keystore.password", OWN_TEXT },
    { "ssl.keystore.type", OWN_TEXT },
    { "auto.offset.reset", REFUSED, "Use \"startingOffsets\" and \"failOnDataLoss\"." },
    { "enable.auto.commit", REFUSED, own_commits },
    { "auto.commit.enable", REFUSED, own_commits },
    { "enable.auto.offset.store", REFUSED, own_commits },
    { "key.*serializer", REFUSED, own_bytes },
    { "value.*serializer", REFUSED, own_bytes },
    { "interceptor.classes", REFUSED, "Remove it: Java classes cannot run here." },
    { "partitioner.class", REFUSED, "Give the query a \"partition\" column instead." },
    { "transactional.id", OWN_TEXT },
    { "plugin.library.paths", REFUSED, "Remove it: millrace loads no plugins." },
    { "enable.partition.eof", REFUSED, own_setting },
    { "delivery.report.only.error", REFUSED, own_setting },
    { "enabled_events", REFUSED, own_setting },
    { "log.queue", REFUSED, own_setting },
    { "log_level", REFUSED, "Use \"kafka.debug\"." },
    { "test.mock.*", REFUSED, "Remove it, or try `millrace demo`." },
    { "queue.buffering.max.[mk][eb]*", REFUSED, "Use \"kafka.buffer.memory\"." },
    { "retries", IGNORED, no_giving_up },
    { "message.send.max.retries", IGNORED, no_giving_up },
    { "delivery.timeout.ms", IGNORED, no_giving_up },
    { "message.timeout.ms", IGNORED, no_giving_up },
    { "max.block.ms", IGNORED, no_giving_up },
    { "session.timeout.ms", IGNORED, no_group },
    { "heartbeat.interval.ms", IGNORED, no_group },
    { "max.poll.interval.ms", IGNORED, no_group },
    { "auto.commit.interval.ms", IGNORED, no_group },
    { "partition.assignment.strategy", IGNORED, no_group },
    { "group.instance.id", IGNORED, no_group },
    { "group.protocol", IGNORED, no_group },
    { "group.remote.assignor", IGNORED, no_group },
    { "group.protocol.type", IGNORED, no_group },
    { "offset.store.*", IGNORED, "positions are kept by --checkpoint" },
    { "statistics.interval.ms", IGNORED, "--http serves the metrics" },
    { "consume.callback.max.messages", IGNORED, "millrace takes records one at a time" },
    { "max.poll.records", IGNORED, java_only },
    { "metadata.max.idle.ms", IGNORED, java_only },
    { "metadata.recovery.*", IGNORED, java_only },
    { "exclude.internal.topics", IGNORED, java_only },
    { "socket.connection.setup.timeout.max.ms", IGNORED, java_only },
    { "partitioner.adaptive.partitioning.enable", IGNORED, java_only },
    { "partitioner.availability.timeout.ms", IGNORED, java_only },
    { "metric.reporters", IGNORED, java_only },
    { "metrics.*", IGNORED, java_only },
    { "auto.include.jmx.reporter", IGNORED, java_only },
    { "security.providers", IGNORED, java_only },
    { "ssl.protocol", IGNORED, java_only },
    { "ssl.enabled.protocols", IGNORED, java_only },
    { "ssl.provider", IGNORED, java_only },
    { "ssl.*manager.algorithm", IGNORED, java_only },
    { "ssl.secure.random.implementation", IGNORED, java_only },
    { "sasl.login.*", IGNORED, java_only },
    { "*.class", IGNORED, java_only },
};

/* librdkafka lists its properties only as a table of text, one to a line: "NAME | C, P or * | ...". */
static char *library_listing(mr_arena *arena)
{
    char *listing = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&listing, &size);
    if (!stream)
        mr_out_of_memory();
    rd_kafka_conf_properties_show(stream);
    fclose(stream);
    char *copy = mr_arena_string(arena, (mr_bytes){ listing, size });
    free(listing);
    return copy;
}

static void offer_library_names(mr_nearest *nearest, mr_arena *arena)
{
    char *rest = library_listing(arena);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (islower((unsigned char)*line))
            mr_nearest_offer(nearest, mr_arena_string(arena, (mr_bytes){ line, strcspn(line, " |") }));
}

static const rule *find_rule(const char *name)
{
    for (const rule *found = rules; found < rules + MR_COUNT(rules); found++)
        if (fnmatch(found->pattern, name, FNM_CASEFOLD) == 0)
            return found;
    return NULL;
}

bool mr_kafka_property_has_rule(const char *name)
{
    return find_rule(name);
}

bool mr_kafka_property_is_only_for(const char *option, mr_kafka_role role)
{
    const char *name = option + strlen(PREFIX);
    const rule *found = find_rule(name);
    if (strcasecmp(name, "max.request.size") == 0 || strcasecmp(name, "buffer.memory") == 0)
        return role == MR_KAFKA_PRODUCER;
    if (strcasecmp(name, "request.timeout.ms") == 0)
        return false;
    mr_arena arena = { 0 };
    const char *start = mr_arena_format(&arena, "\n%s ", found && found->treatment == RENAMED ? found->text : name);
    const char *line = strcasestr(library_listing(&arena), start);
    char side = 0;
    bool is_only = line && sscanf(line, "%*s | %c", &side) == 1 && side == (role == MR_KAFKA_PRODUCER ? 'P' : 'C');
    mr_arena_free(&arena);
    return is_only;
}

static bool refuse_unknown(const setting *at, const char *name)
{
    mr_error_raise(at->err, MR_FAULT_USAGE, at->option->name_at, MR_UNUSED_OPTION,
                   "table \"%s\" has an unknown Kafka property \"%s\"", at->table->name, at->option->name);
    mr_nearest nearest = { .wanted = name };
    for (size_t i = 0; i < MR_COUNT(rules); i++)
        if (!strchr(rules[i].pattern, '*'))
            mr_nearest_offer(&nearest, rules[i].pattern);
    offer_library_names(&nearest, at->arena);
    mr_error_name(at->err, at->option->name);
    return nearest.best && mr_error_suggest(at->err, mr_arena_format(at->arena, PREFIX "%s", nearest.best));
}

/* `plan` takes the notes, unless it is NULL. */
static bool apply_one(const setting *at, mr_plan *plan)
{
    const mr_option *option = at->option;
    char *name = mr_lower_case(mr_arena_string(at->arena, mr_bytes_of(option->name + strlen(PREFIX))));
    const rule *found = find_rule(name);
    if (!found)
        return set(at, name, option->value);

    switch (found->treatment) {
    case RENAMED:
        return set(at, found->text, option->value);
    case CONVERTED:
        return found->convert(at);
    case OWN_NUMBER:
        return check_number(at);
    case OWN_TEXT:
        return true;
    case IGNORED:
        if (plan)
            mr_plan_add_note(plan, option->name_at, "option \"%s\" is ignored: %s", option->name, found->text);
        return true;
    case REFUSED:
        mr_error_set(at->err, MR_FAULT_USAGE, option->name_at, "option \"%s\" cannot be set", option->name);
        return mr_error_hint(at->err, "%s", found->text);
    }
    MR_UNREACHABLE();
}

static bool apply_all(setting *at, mr_plan *plan)
{
    for (uint32_t i = 0; i < at->table->option_count; i++) {
        at->option = &at->table->options[i];
        if (strncasecmp(at->option->name, PREFIX, strlen(PREFIX)) != 0 ||
            (plan && mr_kafka_option_is_blank(at->option)))
            continue;
        if (!apply_one(at, plan))
            return false;
    }
    return true;
}

bool mr_kafka_properties_check(mr_plan *plan, const mr_table *table, mr_error *err)
{
    mr_arena arena = { 0 };
    setting at = {
        .table = table, .role = MR_KAFKA_PRODUCER, .conf = rd_kafka_conf_new(), .arena = &arena, .err = err
    };
    bool ok = apply_all(&at, plan);
    rd_kafka_conf_destroy(at.conf);
    mr_arena_free(&arena);
    return ok;
}

static bool apply_trust_store(setting *at)
{
    at->option = mr_option_find(at->table, PREFIX "ssl.truststore.location");
    if (!at->option)
        return true;
    mr_keystore store = { .location = at->option,
                          .password = mr_option_text(at->table, PREFIX "ssl.truststore.password", "") };
    return mr_keystore_read(&store, at->arena, at->err) && set(at, "ssl.ca.pem", store.certificates_pem);
}

static bool apply_key_store(setting *at)
{
    at->option = mr_option_find(at->table, PREFIX "ssl.keystore.location");
    if (!at->option)
        return true;
    mr_keystore store = { .location = at->option,
                          .password = mr_option_text(at->table, PREFIX "ssl.keystore.password", "") };
    store.key_password = mr_option_text(at->table, PREFIX "ssl.key.password", store.password);
    return mr_keystore_read(&store, at->arena, at->err) && set(at, "ssl.certificate.pem", store.certificates_pem) &&
           set(at, "ssl.key.pem", store.key_pem);
}

static void force_int(rd_kafka_conf_t *conf, const char *name, int64_t value)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, value);
    rd_kafka_conf_set(conf, name, text, NULL, 0);
}

int64_t mr_kafka_requests_max(const mr_table *table)
{
    const char *acks =
        mr_option_text(table, PREFIX "acks", mr_option_text(table, PREFIX "request.required.acks", "all"));
    bool all_ack = strcasecmp(acks, "all") == 0 || strcmp(acks, "-1") == 0;
    return mr_option_bool(table, PREFIX "enable.idempotence", all_ack) ? IDEMPOTENT_REQUESTS_MAX : 1;
}

/* Adjusts settings that the Java client reconciles by itself, and that librdkafka would refuse together. A producer
 * keeps its records in order with or without idempotence. */
static void reconcile(const setting *at)
{
    rd_kafka_conf_t *conf = at->conf;
    if (at->role == MR_KAFKA_CONSUMER) {
        int64_t limit =
            MR_MIN(mr_kafka_conf_int(conf, "message.max.bytes"), mr_kafka_conf_int(conf, "fetch.max.bytes"));
        force_int(conf, "message.max.bytes", MR_MAX(limit, MESSAGE_BYTES_LIMIT_MIN));
        return;
    }
    if (mr_kafka_conf_int(conf, "acks") != -1 && !mr_option_find(at->table, PREFIX "enable.idempotence"))
        rd_kafka_conf_set(conf, "enable.idempotence", "false", NULL, 0);
    bool idempotent = strcmp(mr_kafka_conf_text(conf, "enable.idempotence", at->arena), "true") == 0;
    int64_t requests = idempotent ? IDEMPOTENT_REQUESTS_MAX : 1;
    force_int(conf, "max.in.flight", MR_MIN(requests, mr_kafka_conf_int(conf, "max.in.flight")));
}

bool mr_kafka_properties_apply(const mr_table *table, mr_kafka_role role, rd_kafka_conf_t *conf, mr_error *err)
{
    mr_arena arena = { 0 };
    setting at = { .table = table, .role = role, .conf = conf, .arena = &arena, .err = err };
    bool ok = apply_all(&at, NULL) && apply_trust_store(&at) && apply_key_store(&at);
    if (ok)
        reconcile(&at);
    mr_arena_free(&arena);
    return ok;
}
