#include "connectors/kafka/outage.h"

#include <stdio.h>

#include "base/log.h"
#include "base/stop.h"
#include "base/text.h"
#include "connectors/kafka/control.h"
#include "connectors/kafka/native/producer.h"

enum {
    PATIENCE_MS = 30000,
    TOPIC_PATIENCE_MS = 10000,
    QUIET_MS = 1500, /* "localhost" may fail over IPv6 before it works over IPv4, which deserves no warning. */
    FIRST_TIMEOUT_MS = 500,
    LAST_TIMEOUT_MS = 4000,
    PAUSE_MS = 50,
    STALL_MS = 3000,
    WARNING_INTERVAL_MS = 60000,
};

static void explain_tls(const char *text, mr_error *err)
{
    if (strstr(text, "verify failed"))
        mr_error_hint(err, "Give \"kafka.ssl.truststore.location\" the authority that signed the broker's certificate, "
                           "and connect by a name that the certificate lists.");
    else if (strstr(text, "alert"))
        mr_error_hint(err, "Give \"kafka.ssl.keystore.location\" a client certificate that the broker trusts.");
    else
        mr_error_hint(err, "Check that this port speaks TLS, or change \"kafka.security.protocol\".");
}

static void suggest_address(const mr_option *servers, const char *advice, mr_error *err)
{
    if (servers->variable)
        mr_error_hint(err, "%s, or change \"%s\" (now taken from ${%s}).", advice, servers->name, servers->variable);
    else
        mr_error_hint(err, "%s, or change \"%s\".", advice, servers->name);
}

/* Both clients write "protocol://host:port/id: what happened (after 3ms in state X)". */
static void split_failure(char *text, const char **broker, const char **detail)
{
    char *colon = strstr(text, ": "), *suffix = strstr(text, " (after ");
    if (suffix)
        *suffix = '\0';
    *detail = text;
    char *slash = colon ? memrchr(text, '/', (size_t)(colon - text)) : NULL;
    if (!slash)
        return;
    *slash = '\0';
    *broker = strstr(text, "://") ? strstr(text, "://") + strlen("://") : text;
    *detail = colon + strlen(": ");
}

typedef enum { UNREACHED, REFUSED, UNRESOLVED, HUNG_UP, BAD_TLS, BAD_LOGIN, UNSERVED } trouble;

/* librdkafka gives most of these failures the same error code, so only the text tells them apart. The first match
 * counts. */
static trouble classify(mr_kafka_code code, const char *detail)
{
    static const struct {
        const char *words;
        trouble trouble;
    } signs[] = {
        { "might require SASL", HUNG_UP },
        { "not valid in current SASL state", HUNG_UP },
        { "SASL", BAD_LOGIN },
        { "SSL handshake", BAD_TLS },
        { "SSL alert", BAD_TLS },
        { "Failed to resolve", UNRESOLVED },
        { "Connection refused", REFUSED },
        { "Disconnected", HUNG_UP },
        { "Invalid response size", HUNG_UP },
    };
    for (size_t i = 0; i < MR_COUNT(signs); i++)
        if (strstr(detail, signs[i].words))
            return signs[i].trouble;
    return code == MR_KAFKA_LOCAL_AUTHENTICATION ? BAD_LOGIN : code == MR_KAFKA_LOCAL_TLS ? BAD_TLS : UNREACHED;
}

static void advise(const mr_table *table, trouble kind, const char *broker, const char *detail, mr_error *err)
{
    const mr_option *servers = mr_option_find(table, "kafka.bootstrap.servers");
    if (kind == BAD_LOGIN)
        mr_error_hint(err, "Check the user name, the password and \"kafka.sasl.mechanism\".");
    else if (kind == BAD_TLS)
        explain_tls(detail, err);
    else if (kind == HUNG_UP)
        mr_error_hint(err,
                      "If the broker is up, check that this port expects %s, or change \"kafka.security.protocol\".",
                      mr_option_text(table, "kafka.security.protocol", "PLAINTEXT"));
    else if (!strstr(servers->value, broker) && strchr(servers->value, ':'))
        mr_error_hint(err, "The cluster gave this address. If that broker is up, check its advertised.listeners.");
    else if (kind == UNRESOLVED)
        suggest_address(servers, "Check the spelling of the host", err);
    else if (kind == REFUSED)
        suggest_address(servers, "Check that a broker listens there", err);
    else if (kind == UNREACHED && strcasestr(mr_option_text(table, "kafka.security.protocol", ""), "SSL"))
        mr_error_hint(err, "Check that the broker is up, that no firewall is in the way and that this port speaks TLS, "
                           "or change \"kafka.security.protocol\".");
    else if (kind == UNREACHED)
        suggest_address(servers, "Check that the broker is up and that no firewall is in the way", err);
}

/* `code` is how the request failed, and `failure` how its connection did. Returns whether waiting may help. */
static bool explain(const mr_table *table, mr_kafka_code code, mr_kafka_failure failure, const char *how_long,
                    mr_error *err)
{
    static const char *const actions[] = {
        [UNREACHED] = "connect to",      [REFUSED] = "connect to",      [UNRESOLVED] = "resolve the name of",
        [HUNG_UP] = "talk to",           [BAD_TLS] = "set up TLS with", [BAD_LOGIN] = "log in to",
        [UNSERVED] = "get service from",
    };
    const char *broker = mr_option_text(table, "kafka.bootstrap.servers", ""), *detail = "No answer came in time";
    bool broker_answered = code > 0;
    if (broker_answered)
        detail = mr_kafka_code_text(code);
    else if (*failure.text)
        split_failure(failure.text, &broker, &detail);
    trouble kind = broker_answered ? UNSERVED : classify(failure.code, detail);
    /* A broker that is stopping also breaks off handshakes. */
    bool is_final = (kind == BAD_LOGIN || kind == BAD_TLS) && !strstr(detail, "Disconnected") &&
                    !strstr(detail, "transport failure") && !strstr(detail, "transport error") &&
                    !strcasestr(detail, "timed out");
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "could not %s Kafka broker \"%s\" for table \"%s\"",
                 actions[kind], broker, table->name);
    mr_error_cause(err, "%s%s.", kind == REFUSED ? "Connection refused" : detail, is_final ? "" : how_long);
    advise(table, kind, broker, detail, err);
    return !is_final;
}

static void warn_retrying(mr_error *warning)
{
    size_t size = strlen(warning->what);
    snprintf(warning->what + size, sizeof warning->what - size, "; retrying");
    warning->where = MR_NO_SPAN;
    mr_log_warning(MR_WARNING_RETRY, warning);
}

mr_kafka_attempts mr_kafka_attempts_begin_for(const mr_table *table, const _Atomic bool *stopping)
{
    int64_t patience_ms = mr_option_int(table, "kafka.default.api.timeout.ms", PATIENCE_MS);
    return (mr_kafka_attempts){ table, stopping, mr_monotonic_ns(), patience_ms, FIRST_TIMEOUT_MS };
}

mr_kafka_attempts mr_kafka_attempts_begin(mr_kafka_client *client, const _Atomic bool *stopping)
{
    mr_kafka_attempts attempts = mr_kafka_attempts_begin_for(mr_kafka_client_table(client), stopping);
    attempts.client = client;
    return attempts;
}

static int64_t waited_ms(const mr_kafka_attempts *attempts)
{
    return (mr_monotonic_ns() - attempts->began_ns) / MR_NS_PER_MS;
}

/* `problem` is the error if it is time to give up, and otherwise a warning, once. */
static bool pause_before_retry(mr_kafka_attempts *attempts, int64_t patience_ms, const mr_error *problem)
{
    int64_t left_ms = patience_ms - waited_ms(attempts);
    if (left_ms <= 0 || (attempts->stopping && atomic_load(attempts->stopping)))
        return false;
    if (!attempts->warned && waited_ms(attempts) >= QUIET_MS) {
        attempts->warned = true;
        mr_error warning = *problem;
        warn_retrying(&warning);
    }
    left_ms = MR_MAX(left_ms, FIRST_TIMEOUT_MS);
    attempts->timeout_ms = (int)MR_MIN(MR_MIN(2 * attempts->timeout_ms, LAST_TIMEOUT_MS), left_ms);
    static const _Atomic bool never;
    return mr_sleep_unless(attempts->stopping ? attempts->stopping : &never, PAUSE_MS);
}

bool mr_kafka_try_again_after(mr_kafka_attempts *attempts, mr_kafka_code code, mr_kafka_failure failure, mr_error *err)
{
    char how_long[64];
    attempts->count++;
    snprintf(how_long, sizeof how_long, " (%" PRIu32 " attempt%s in %" PRId64 " s)", attempts->count,
             attempts->count == 1 ? "" : "s", (waited_ms(attempts) + 500) / 1000);
    bool may_pass = explain(attempts->table, code, failure, how_long, err);
    err->is_outage = may_pass;
    return may_pass && pause_before_retry(attempts, attempts->patience_ms, err);
}

bool mr_kafka_try_again(mr_kafka_attempts *attempts, mr_kafka_code code, mr_error *err)
{
    mr_kafka_client_poll(attempts->client);
    return mr_kafka_try_again_after(attempts, code, mr_kafka_client_failure(attempts->client), err);
}

bool mr_kafka_refuse_topic(const mr_table *table, const char *topic, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "Kafka denies access to topic \"%s\" for table \"%s\"", topic,
                 table->name);
    return mr_error_hint(err, "Grant this user Describe on the topic, and Read or Write.");
}

static void suggest_topic(mr_kafka_client *client, const char *topic, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_kafka_metadata cluster = { 0 };
    mr_kafka_describe(client, NULL, LAST_TIMEOUT_MS, &arena, &cluster);
    mr_nearest nearest = { .wanted = topic };
    for (uint32_t i = 0; i < cluster.topic_count; i++)
        mr_nearest_offer(&nearest, cluster.topics[i].name);
    if (nearest.best)
        mr_error_hint(err, "Did you mean \"%s\"? Otherwise create the topic.", nearest.best);
    else
        mr_error_hint(err, "Create the topic, or check its name.");
    mr_arena_free(&arena);
}

bool mr_kafka_await_topic(mr_kafka_attempts *attempts, const char *topic, mr_kafka_code code, mr_error *err)
{
    const mr_table *table = mr_kafka_client_table(attempts->client);
    if (code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED)
        return mr_kafka_refuse_topic(table, topic, err);
    if (code != MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
        return mr_kafka_try_again(attempts, code, err);
    mr_error_set(err, MR_FAULT_EXTERNAL, table->where, "Kafka topic \"%s\" of table \"%s\" does not exist", topic,
                 table->name);
    if (pause_before_retry(attempts, MR_MIN(attempts->patience_ms, TOPIC_PATIENCE_MS), err))
        return true;
    suggest_topic(attempts->client, topic, err);
    return false;
}

bool mr_kafka_count_partitions(mr_kafka_client *client, const char *topic, bool awaited, const _Atomic bool *stopping,
                               uint32_t *count, mr_error *err)
{
    for (mr_kafka_attempts attempts = mr_kafka_attempts_begin(client, stopping);;) {
        mr_kafka_code code = mr_kafka_partition_count(client, topic, attempts.timeout_ms, count);
        bool is_missing = code == MR_KAFKA_UNKNOWN_TOPIC_OR_PARTITION || code == MR_KAFKA_TOPIC_AUTHORIZATION_FAILED;
        if (!code || (is_missing && !awaited))
            return true;
        if (!mr_kafka_await_topic(&attempts, topic, code, err))
            return false;
    }
}

static bool may_warn_again(_Atomic int64_t *last_ns)
{
    int64_t now_ns = mr_monotonic_ns(), warned_ns = atomic_load(last_ns);
    return (!warned_ns || now_ns - warned_ns >= WARNING_INTERVAL_MS * MR_NS_PER_MS) &&
           atomic_compare_exchange_strong(last_ns, &warned_ns, now_ns);
}

bool mr_kafka_outage_should_warn(mr_kafka_outage *outage)
{
    return may_warn_again(&outage->warned_ns);
}

void mr_kafka_outage_report_failure(mr_kafka_outage *outage, const mr_table *table, mr_kafka_code code,
                                    mr_kafka_failure failure)
{
    if (!mr_kafka_outage_should_warn(outage))
        return;
    mr_error warning;
    explain(table, code, failure, "", &warning);
    warn_retrying(&warning);
}

void mr_kafka_outage_report(mr_kafka_outage *outage, mr_kafka_client *client, mr_kafka_code code)
{
    mr_kafka_outage_report_failure(outage, mr_kafka_client_table(client), code, mr_kafka_client_failure(client));
}

static void report_recovery(mr_kafka_outage *outage, const mr_table *table)
{
    if (!atomic_exchange(&outage->warned_ns, 0))
        return;
    char subject[256];
    snprintf(subject, sizeof subject, "table \"%s\"", table->name);
    mr_log_recovery("Kafka", subject);
}

void mr_kafka_outage_end(mr_kafka_outage *outage, mr_kafka_client *client)
{
    mr_kafka_client_forget_failure(client);
    report_recovery(outage, mr_kafka_client_table(client));
}

void mr_kafka_outage_notice_throttle(mr_kafka_outage *outage, const mr_kafka_poll_state *poll)
{
    if (MR_LIKELY(poll->now_ns >= poll->throttled_until_ns) || !may_warn_again(&outage->throttle_warned_ns))
        return;
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_EXTERNAL, MR_NO_SPAN, "Kafka is throttling table \"%s\"",
                 poll->settings->table->name);
    mr_error_cause(&warning, "Client \"%s\" is over a quota, and a broker has asked it to pause for %" PRId64 " ms.",
                   poll->settings->client_id, (poll->throttled_until_ns - poll->now_ns) / MR_NS_PER_MS);
    mr_error_hint(&warning, "If the pipeline falls behind, raise the quota of its user or its \"kafka.client.id\".");
    mr_log_error(MR_LOG_WARNING, &warning);
}

int64_t mr_kafka_outage_check_producer(mr_kafka_outage *outage, const mr_producer_status *status, bool *is_stalled)
{
    const mr_kafka_poll_state *poll = status->poll;
    const mr_table *table = poll->settings->table;
    mr_kafka_outage_notice_throttle(outage, poll);
    int64_t stall_ns =
        MR_MAX(status->progress_ns, poll->throttled_until_ns) + poll->settings->linger_ns + STALL_MS * MR_NS_PER_MS;
    bool was_stalled = *is_stalled;
    if ((*is_stalled = status->held_bytes && poll->now_ns >= stall_ns)) {
        mr_kafka_outage_report_failure(outage, table, status->trouble,
                                       poll->failed_ns >= status->progress_ns ? poll->failure
                                                                              : (mr_kafka_failure){ 0 });
        stall_ns = poll->now_ns + STALL_MS * MR_NS_PER_MS;
    } else if (was_stalled) {
        report_recovery(outage, table);
    }
    return status->held_bytes ? MR_MIN(poll->due_ns, stall_ns) : poll->due_ns;
}
