#include "connectors/kafka/native/sasl.h"

#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/thread.h"
#include "connectors/kafka/native/network.h"
#include "connectors/kafka/oauth_tokens.h"

enum { NONCE_BYTES = 24, ITERATIONS_MIN = 4096, ITERATIONS_MAX = 1 << 20, TOKEN_LIFE_PERCENT = 80 };

struct mr_kafka_credentials {
    mr_kafka_tokens *tokens; /* Or NULL. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t tokens_asked, tokens_answered;
    char *greeting; /* OAUTHBEARER's message, with the last token; or NULL. */
    time_t renewal, expiry;
    mr_error token_error;

    char *salting; /* SCRAM's salt and iterations, as the broker wrote them; or NULL. */
    unsigned char salted_password[EVP_MAX_MD_SIZE];
};

mr_kafka_credentials *mr_kafka_credentials_create(const mr_table *table, mr_error *err)
{
    mr_kafka_credentials *self = MR_NEW(mr_kafka_credentials);
    *self = (mr_kafka_credentials){ .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
    if (mr_kafka_tokens_create(table, &self->tokens, err))
        return self;
    free(self);
    return NULL;
}

void mr_kafka_credentials_free(mr_kafka_credentials *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    while (self->tokens_answered != self->tokens_asked)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    mr_kafka_tokens_free(self->tokens);
    free(self->greeting);
    free(self->salting);
    free(self);
}

/* RFC 7628 separates the fields with the byte 1. */
static void *fetch_token(void *argument)
{
    mr_kafka_credentials *self = argument;
    mr_arena arena = { 0 };
    mr_kafka_token token;
    mr_error err = { 0 };
    mr_buf greeting = { 0 };
    if (mr_kafka_tokens_get(self->tokens, &arena, &token, &err)) {
        mr_buf_printf(&greeting, "n,,\1auth=Bearer %s\1", token.text);
        for (size_t i = 0; i < token.extension_count; i += 2)
            mr_buf_printf(&greeting, "%s=%s\1", token.extensions[i], token.extensions[i + 1]);
        mr_buf_byte(&greeting, '\1');
    }
    mr_arena_free(&arena);
    pthread_mutex_lock(&self->lock);
    if (greeting.size) {
        time_t now = time(NULL);
        free(self->greeting);
        self->greeting = mr_buf_string(&greeting);
        self->expiry = token.expiry;
        self->renewal = now + (token.expiry - now) * TOKEN_LIFE_PERCENT / 100;
    }
    self->token_error = err;
    self->tokens_answered++;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* A token that is due for renewal still serves if no new one can be had. */
static mr_sasl_result offer_token(mr_sasl_exchange *login, mr_kafka_credentials *shared, mr_bytes *reply,
                                  mr_kafka_failure *failure)
{
    time_t now = time(NULL);
    pthread_mutex_lock(&shared->lock);
    if (!login->awaited_token && now >= shared->renewal) {
        pthread_t thread;
        if (shared->tokens_asked == shared->tokens_answered &&
            mr_thread_start(&thread, "kafka-token", fetch_token, shared, &shared->token_error)) {
            pthread_detach(thread);
            shared->tokens_asked++;
        }
        login->awaited_token = shared->tokens_asked;
    }
    mr_sasl_result step = shared->tokens_answered < login->awaited_token ? MR_SASL_WAIT
                          : now < shared->expiry                         ? MR_SASL_REPLY
                                                                         : MR_SASL_FAILED;
    if (step == MR_SASL_REPLY)
        *reply = mr_bytes_of(mr_arena_string(&login->arena, mr_bytes_of(shared->greeting)));
    if (step == MR_SASL_FAILED)
        mr_kafka_fail(failure, MR_KAFKA_LOCAL_AUTHENTICATION, "SASL has no token: %s",
                      shared->token_error.fault ? shared->token_error.what : "the new one has expired already");
    pthread_mutex_unlock(&shared->lock);
    return step;
}

static mr_sasl_result refuse(mr_kafka_failure *failure, const char *what, mr_bytes detail)
{
    mr_kafka_fail(failure, MR_KAFKA_LOCAL_AUTHENTICATION, "SASL authentication error: %s%.*s", what, (int)detail.size,
                  detail.data);
    return MR_SASL_FAILED;
}

static const char *base64_of(mr_arena *arena, const unsigned char *data, size_t size)
{
    mr_buf text = { .arena = arena };
    mr_base64_encode(&text, (mr_bytes){ (const char *)data, size });
    return mr_buf_string(&text);
}

static mr_sasl_result greet_scram(mr_sasl_exchange *login, const char *user, mr_bytes *reply, mr_kafka_failure *failure)
{
    unsigned char random[NONCE_BYTES];
    if (RAND_bytes(random, sizeof random) != 1)
        return refuse(failure, "OpenSSL has no random numbers", MR_BYTES(""));
    login->nonce = base64_of(&login->arena, random, sizeof random);
    mr_buf text = { .arena = &login->arena };
    mr_buf_text(&text, "n,,n=");
    for (; *user; user++)
        mr_buf_printf(&text, *user == ',' || *user == '=' ? "=%02X" : "%c", *user);
    mr_buf_printf(&text, ",r=%s", login->nonce);
    login->greeting = mr_buf_string(&text) + strlen("n,,");
    *reply = mr_buf_bytes(&text);
    return MR_SASL_REPLY;
}

/* PBKDF2 takes milliseconds, so the result is cached. The first login, while the client is chosen, computes it for the
 * workers. `salting` is ",s=SALT,i=ITERATIONS". */
static bool salt_password(const mr_kafka_settings *settings, const EVP_MD *hash, const char *salting, mr_arena *arena,
                          unsigned char salted[EVP_MAX_MD_SIZE])
{
    const char *salt_text = salting + strlen(",s="), *count_text = strstr(salt_text, ",i=");
    long iterations = count_text ? strtol(count_text + strlen(",i="), NULL, 10) : 0;
    mr_buf salt = { .arena = arena };
    if (iterations < ITERATIONS_MIN || iterations > ITERATIONS_MAX ||
        !mr_base64_decode(&salt, (mr_bytes){ salt_text, (size_t)(count_text - salt_text) }))
        return false;
    mr_kafka_credentials *shared = settings->credentials;
    pthread_mutex_lock(&shared->lock);
    bool is_known = shared->salting && strcmp(shared->salting, salting) == 0;
    memcpy(salted, shared->salted_password, EVP_MAX_MD_SIZE);
    pthread_mutex_unlock(&shared->lock);
    if (is_known)
        return true;
    if (!PKCS5_PBKDF2_HMAC(settings->password, -1, (unsigned char *)salt.data, (int)salt.size, (int)iterations, hash,
                           EVP_MD_get_size(hash), salted))
        return false;
    pthread_mutex_lock(&shared->lock);
    free(shared->salting);
    shared->salting = mr_strdup(salting);
    memcpy(shared->salted_password, salted, EVP_MAX_MD_SIZE);
    pthread_mutex_unlock(&shared->lock);
    return true;
}

static bool sign(const EVP_MD *hash, const unsigned char *key, const char *text, unsigned char *signature)
{
    return HMAC(hash, key, EVP_MD_get_size(hash), (const unsigned char *)text, strlen(text), signature, NULL);
}

/* RFC 5802, section 3. The challenge is "r=NONCE,s=SALT,i=ITERATIONS", and its nonce must continue the client's. */
static mr_sasl_result prove_scram(mr_sasl_exchange *login, const mr_kafka_settings *settings, mr_bytes challenge,
                                  mr_bytes *reply, mr_kafka_failure *failure)
{
    mr_arena *arena = &login->arena;
    const EVP_MD *hash = strstr(settings->mechanism, "512") ? EVP_sha512() : EVP_sha256();
    size_t size = (size_t)EVP_MD_get_size(hash);
    const char *text = mr_arena_string(arena, challenge), *start = mr_arena_format(arena, "r=%s", login->nonce);
    const char *salting = strstr(text, ",s=");
    unsigned char salted[EVP_MAX_MD_SIZE], key[EVP_MAX_MD_SIZE], stored[EVP_MAX_MD_SIZE], proof[EVP_MAX_MD_SIZE];
    if (strncmp(text, start, strlen(start)) != 0 || !salting || !salt_password(settings, hash, salting, arena, salted))
        return refuse(failure, "the broker's SCRAM challenge is not valid", MR_BYTES(""));
    const char *answer = mr_arena_format(arena, "c=biws,%.*s", (int)(salting - text), text);
    const char *exchange = mr_arena_format(arena, "%s,%s,%s", login->greeting, text, answer);
    bool is_signed = sign(hash, salted, "Client Key", key) && EVP_Digest(key, size, stored, NULL, hash, NULL) &&
                     sign(hash, stored, exchange, proof);
    for (size_t i = 0; is_signed && i < size; i++)
        proof[i] ^= key[i];
    if (!is_signed || !sign(hash, salted, "Server Key", key) || !sign(hash, key, exchange, stored))
        return refuse(failure, "OpenSSL lacks the hash", MR_BYTES(""));
    login->expected_proof = mr_arena_format(arena, "v=%s", base64_of(arena, stored, size));
    *reply = mr_bytes_of(mr_arena_format(arena, "%s,p=%s", answer, base64_of(arena, proof, size)));
    return MR_SASL_REPLY;
}

static mr_sasl_result step_scram(mr_sasl_exchange *login, const mr_kafka_settings *settings, mr_bytes challenge,
                                 mr_bytes *reply, mr_kafka_failure *failure)
{
    if (login->replies == 0)
        return greet_scram(login, settings->user, reply, failure);
    if (login->replies == 1)
        return prove_scram(login, settings, challenge, reply, failure);
    char *proof = mr_arena_string(&login->arena, challenge);
    proof[strcspn(proof, ",")] = '\0';
    if (strcmp(proof, login->expected_proof) == 0)
        return MR_SASL_DONE;
    return refuse(failure, "the broker did not prove that it knows the password", MR_BYTES(""));
}

static mr_sasl_result step(mr_sasl_exchange *login, const mr_kafka_settings *settings, mr_bytes challenge,
                           mr_bytes *reply, mr_kafka_failure *failure)
{
    if (strstr(settings->mechanism, "SCRAM"))
        return step_scram(login, settings, challenge, reply, failure);
    bool takes_token = settings->credentials->tokens;
    if (login->replies)
        return takes_token && challenge.size ? refuse(failure, "the broker refuses the token: ", challenge)
                                             : MR_SASL_DONE;
    if (takes_token)
        return offer_token(login, settings->credentials, reply, failure);
    mr_buf text = { .arena = &login->arena };
    mr_buf_printf(&text, "%c%s%c%s", 0, settings->user, 0, settings->password);
    *reply = mr_buf_bytes(&text);
    return MR_SASL_REPLY;
}

mr_sasl_result mr_sasl_step(mr_sasl_exchange *login, const mr_kafka_settings *settings, mr_bytes challenge,
                            mr_bytes *reply, mr_kafka_failure *failure)
{
    mr_sasl_result result = step(login, settings, challenge, reply, failure);
    login->replies += result == MR_SASL_REPLY;
    return result;
}

void mr_sasl_free(mr_sasl_exchange *login)
{
    mr_arena_free(&login->arena);
    *login = (mr_sasl_exchange){ 0 };
}
