#include "connectors/kafka/oauth_tokens.h"

#include <stdlib.h>
#include <strings.h>

#include "base/encoding.h"
#include "base/text.h"
#include "connectors/aws/credentials.h"
#include "connectors/kafka/event_hubs.h"
#include "connectors/kafka/jaas.h"
#include "connectors/web/oauth.h"

#define OAUTH "kafka.sasl.oauthbearer."
#define EXTENSION "extension_"
struct mr_kafka_tokens {
    mr_arena arena;
    const mr_table *table;
    mr_jaas_login login;
    mr_aws_identity aws; /* With a region, for MSK. */
    const char *url, *client_id, *secret, *assertion_file, *scope;
    const char **extensions; /* Names and values in turn. */
    size_t extension_count;
};

/* The option under either of its names, or else the setting in the JAAS text. */
static const char *setting_of(const mr_kafka_tokens *self, const char *option, const char *java_option,
                              const char *in_jaas)
{
    return mr_option_text(self->table, option,
                          mr_option_text(self->table, java_option, mr_jaas_setting(&self->login, in_jaas)));
}

static bool prepare_msk(mr_kafka_tokens *self, mr_error *err)
{
    const mr_jaas_login *login = &self->login;
    self->aws = (mr_aws_identity){
        .given = { mr_jaas_setting(login, "awsRoleAccessKeyId"), mr_jaas_setting(login, "awsRoleSecretAccessKey"),
                   mr_jaas_setting(login, "awsRoleSessionToken") },
        .role = { mr_jaas_setting(login, "awsRoleArn"), mr_jaas_setting(login, "awsRoleExternalId"),
                  mr_jaas_setting(login, "awsRoleSessionName") },
        .profile = mr_jaas_setting(login, "awsProfileName"),
    };
    if (!self->aws.given.secret)
        self->aws.given.id = NULL;
    /* As in b-1.name.abc.c2.kafka.REGION.amazonaws.com. */
    const char *servers = mr_option_text(self->table, "kafka.bootstrap.servers", ""),
               *end = strstr(servers, ".amazonaws.com");
    const char *dot = end ? memrchr(servers, '.', (size_t)(end - servers)) : NULL;
    self->aws.region = dot ? mr_arena_string(&self->arena, (mr_bytes){ dot + 1, (size_t)(end - dot - 1) })
                           : mr_aws_default_region(self->aws.profile, &self->arena);
    if (self->aws.region)
        return true;
    mr_error_set(err, MR_FAULT_USAGE, self->table->where, "the brokers of table \"%s\" do not name their AWS region",
                 self->table->name);
    return mr_error_hint(err, "Set AWS_REGION.");
}

/* From the variables that Azure's own libraries read. */
static void default_to_entra(mr_kafka_tokens *self)
{
    const char *tenant = mr_environment("AZURE_TENANT_ID", NULL),
               *servers = mr_option_text(self->table, "kafka.bootstrap.servers", "");
    const char *host = mr_environment("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com");
    if (!self->url && tenant)
        self->url = mr_arena_format(&self->arena, "%s%s%s/oauth2/v2.0/token", host,
                                    host[strlen(host) - 1] == '/' ? "" : "/", tenant);
    if (!self->scope && (tenant || mr_kafka_is_event_hubs(self->table)))
        self->scope = mr_arena_format(&self->arena, "https://%.*s/.default", (int)strcspn(servers, ":,"), servers);
    if (!self->client_id)
        self->client_id = mr_environment("AZURE_CLIENT_ID", NULL);
    if (!self->secret && !self->assertion_file && !(self->secret = mr_environment("AZURE_CLIENT_SECRET", NULL)))
        self->assertion_file = mr_environment("AZURE_FEDERATED_TOKEN_FILE", NULL);
}

static void add_extension(mr_kafka_tokens *self, const char *name, const char *value)
{
    MR_ARENA_PUSH(&self->arena, self->extensions, self->extension_count, name);
    MR_ARENA_PUSH(&self->arena, self->extensions, self->extension_count, value);
}

static bool prepare_oidc(mr_kafka_tokens *self, mr_error *err)
{
    const mr_table *table = self->table;
    self->url = mr_option_text(table, OAUTH "token.endpoint.url", NULL);
    self->client_id = setting_of(self, OAUTH "client.id", OAUTH "client.credentials.client.id", "clientId");
    self->secret = setting_of(self, OAUTH "client.secret", OAUTH "client.credentials.client.secret", "clientSecret");
    self->scope = mr_option_text(table, OAUTH "scope", mr_jaas_setting(&self->login, "scope"));
    self->assertion_file = mr_option_text(table, OAUTH "assertion.file", NULL);
    /* Azure's secrets go to no other provider. */
    if (!self->url || mr_kafka_is_event_hubs(table))
        default_to_entra(self);
    for (size_t i = 0; i < self->login.count; i += 2)
        if (strncmp(self->login.settings[i], EXTENSION, strlen(EXTENSION)) == 0)
            add_extension(self, self->login.settings[i] + strlen(EXTENSION), self->login.settings[i + 1]);
    char *rest = mr_arena_string(&self->arena, mr_bytes_of(mr_option_text(table, OAUTH "extensions", "")));
    for (char *pair; (pair = strsep(&rest, ","));) {
        const char *name = strsep(&pair, "=");
        if (pair)
            add_extension(self, name, pair);
    }
    if (self->url && self->client_id && (self->secret || self->assertion_file))
        return true;
    mr_error_set(err, MR_FAULT_USAGE, table->where, "table \"%s\" does not say where to get a token", table->name);
    return mr_error_hint(
        err,
        "Set \"" OAUTH "token.endpoint.url\", \"" OAUTH "client.id\" and \"" OAUTH "client.secret\". For Entra ID, "
        "AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE will do.");
}

bool mr_kafka_tokens_create(const mr_table *table, mr_kafka_tokens **out, mr_error *err)
{
    mr_kafka_tokens *self = MR_NEW(mr_kafka_tokens);
    self->table = table;
    const mr_option *jaas = mr_option_find(table, "kafka.sasl.jaas.config");
    const char *mechanism =
        mr_option_text(table, "kafka.sasl.mechanism", mr_option_text(table, "kafka.sasl.mechanisms", ""));
    bool ok = !jaas || mr_jaas_parse(jaas, &self->arena, &self->login, err);
    bool is_msk = self->login.module == MR_JAAS_IAM || strcasecmp(mechanism, "AWS_MSK_IAM") == 0 ||
                  strstr(mr_option_text(table, "kafka.sasl.login.callback.handler.class", ""), ".IAM");
    bool is_used = is_msk || self->login.module == MR_JAAS_OAUTH || strcasecmp(mechanism, "OAUTHBEARER") == 0;
    ok = ok && (!is_used || (is_msk ? prepare_msk(self, err) : prepare_oidc(self, err)));
    *out = ok && is_used ? self : NULL;
    if (!*out)
        mr_kafka_tokens_free(self);
    return ok;
}

void mr_kafka_tokens_free(mr_kafka_tokens *tokens)
{
    if (!tokens)
        return;
    mr_aws_identity_free(&tokens->aws);
    mr_arena_free(&tokens->arena);
    free(tokens);
}

static const char *sign_token(mr_kafka_tokens *self, mr_arena *arena, time_t *expiry, mr_error *err)
{
    mr_aws_keys keys;
    if (!mr_aws_keys_of(&self->aws, arena, &keys, err))
        return NULL;
    time_t now = time(NULL);
    *expiry = MR_MIN(now + MR_MSK_TOKEN_SECONDS, keys.expiry ? keys.expiry : INT64_MAX);
    mr_buf encoded = { .arena = arena };
    mr_base64_encode(&encoded, mr_bytes_of(mr_aws_msk_url(&keys, self->aws.region, now, arena)));
    char *token = mr_buf_string(&encoded);
    mr_base64_make_url_safe(token);
    return token;
}

static const char *fetch_token(const mr_kafka_tokens *self, mr_arena *arena, time_t *expiry, mr_error *err)
{
    mr_oauth_client client = { self->table->name, self->url,    self->client_id,
                               self->scope,       self->secret, self->assertion_file };
    mr_oauth_token token;
    bool is_fetched = mr_oauth_fetch(&client, NULL, arena, &token, err);
    *expiry = token.expiry;
    return is_fetched ? token.text : NULL;
}

bool mr_kafka_tokens_get(mr_kafka_tokens *tokens, mr_arena *arena, mr_kafka_token *token, mr_error *err)
{
    *token = (mr_kafka_token){ .extensions = tokens->extensions, .extension_count = tokens->extension_count };
    token->text = tokens->aws.region ? sign_token(tokens, arena, &token->expiry, err)
                                     : fetch_token(tokens, arena, &token->expiry, err);
    return token->text;
}
