/* Chooses whether the native client or librdkafka carries a table's records. */
#include <openssl/ssl.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "connectors/kafka/event_hubs.h"
#include "connectors/kafka/native/brokers.h"
#include "connectors/kafka/outage.h"

enum { STEP_MS = 50 };

void mr_kafka_settings_free(mr_kafka_settings *settings)
{
    if (!settings)
        return;
    SSL_CTX_free(settings->tls);
    mr_kafka_credentials_free(settings->credentials);
    mr_arena_free(&settings->arena);
    free(settings);
}

static const char *reason_in_options(mr_kafka_settings *settings, mr_kafka_role role)
{
    const mr_table *table = settings->table;
    const char *option = mr_kafka_option_needing_librdkafka(table, role);
    if (strcasecmp(mr_option_text(table, "client", ""), "librdkafka") == 0)
        return "option \"client\" asks for it";
    if (mr_kafka_is_event_hubs(table))
        return "the brokers are those of Event Hubs";
    if (settings->mechanism && strcmp(settings->mechanism, "GSSAPI") == 0)
        return "only it has Kerberos";
    if (role == MR_KAFKA_PRODUCER && settings->acks == 0)
        return "only it writes with no acknowledgements";
    return option ? mr_arena_format(&settings->arena, "only it has option \"%s\"", option) : NULL;
}

/* Logs in and asks for metadata. False if it gives up. It sets *reason for a broker that is too old. */
static bool try_broker(mr_kafka_brokers *brokers, const _Atomic bool *stopping, const char **reason, mr_arena *arena,
                       mr_error *err)
{
    mr_kafka_poll_state *poll = &brokers->poll;
    mr_kafka_attempts attempts = mr_kafka_attempts_begin_for(poll->settings->table, stopping);
    for (brokers->is_stale = true;;) {
        uint32_t failure_count = brokers->metadata.failure_count;
        mr_kafka_brokers_begin_poll(brokers, mr_monotonic_ns());
        if (brokers->is_described)
            return true;
        mr_kafka_brokers_end_poll(brokers);
        if (poll->failure.code == MR_KAFKA_LOCAL_UNSUPPORTED_FEATURE) {
            *reason = mr_arena_format(arena, "%s, which Kafka has had since 3.1", strstr(poll->failure.text, ": ") + 2);
            return true;
        }
        bool has_failed = brokers->metadata.failure_count > failure_count || (stopping && atomic_load(stopping));
        if (has_failed && !mr_kafka_try_again_after(&attempts, MR_KAFKA_LOCAL_TRANSPORT, poll->failure, err))
            return false;
        int64_t wait_ns = MR_MIN(poll->due_ns - mr_monotonic_ns(), STEP_MS * MR_NS_PER_MS);
        mr_loop_wait(poll->loop, MR_MAX(wait_ns, 0));
    }
}

static bool find_reason_in_broker(mr_kafka_settings *settings, const _Atomic bool *stopping, const char **reason,
                                  mr_error *err)
{
    if ((settings->uses_tls && !mr_kafka_tls_prepare(settings, err)) ||
        (settings->mechanism && !(settings->credentials = mr_kafka_credentials_create(settings->table, err))))
        return false;
    mr_loop *loop = mr_loop_create(err);
    bool ok = loop && mr_loop_attach(loop, false, err);
    if (ok) {
        mr_kafka_brokers brokers;
        mr_kafka_brokers_init(&brokers, settings, loop, 0);
        ok = try_broker(&brokers, stopping, reason, &settings->arena, err);
        settings->first_server = (brokers.addresses_tried - 1) % brokers.bootstrap_count;
        mr_kafka_brokers_free(&brokers);
        mr_loop_detach(loop);
    }
    mr_loop_destroy(loop);
    return ok;
}

/* Each task of a cluster opens the same tables, and a lookup table is opened at each reload. */
static void log_once(const char *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static mr_buf told;
    size_t size = strlen(message) + 1;
    pthread_mutex_lock(&lock);
    bool is_new = !told.size || !memmem(told.data, told.size, message, size);
    if (is_new)
        mr_buf_append(&told, message, size);
    pthread_mutex_unlock(&lock);
    if (is_new)
        mr_log(MR_LOG_NOTE, "%s", message);
}

bool mr_kafka_choose_client(const mr_table *table, mr_kafka_role role, const mr_kafka_default *defaults,
                            const char *reason, const _Atomic bool *stopping, mr_kafka_settings **out, mr_error *err)
{
    mr_kafka_settings *settings = MR_NEW(mr_kafka_settings);
    *settings = (mr_kafka_settings){ .table = table, .network = &mr_kafka_sockets };
    bool ok = mr_kafka_settings_read(settings, role, defaults, err) &&
              (reason || (reason = reason_in_options(settings, role)) ||
               find_reason_in_broker(settings, stopping, &reason, err));
    if (ok)
        log_once(mr_arena_format(&settings->arena, "table \"%s\" uses %s%s", table->name,
                                 reason ? "librdkafka: " : "the native Kafka client", reason ? reason : ""));
    *out = ok && !reason ? settings : NULL;
    if (!*out)
        mr_kafka_settings_free(settings);
    return ok;
}
