#include "connectors/aws/signer.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/encoding.h"
#include "connectors/web/client.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

static const char *in_hex(const unsigned char digest[SHA256_DIGEST_LENGTH], mr_arena *arena)
{
    return mr_hex_encode(arena, (mr_bytes){ (const char *)digest, SHA256_DIGEST_LENGTH }, MR_HEX_SMALL).data;
}

const char *mr_aws_hash(mr_bytes data, mr_arena *arena)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    return in_hex(SHA256((const unsigned char *)data.data, data.size, digest), arena);
}

const char *mr_aws_time(const mr_aws_signer *signer)
{
    char text[32];
    struct tm parts;
    return mr_arena_string(signer->arena, (mr_bytes){ text, strftime(text, sizeof text, "%Y%m%dT%H%M%SZ",
                                                                     gmtime_r(&signer->now, &parts)) });
}

static char *scope_of(const mr_aws_signer *signer)
{
    return mr_arena_format(signer->arena, "%.8s/%s/%s/aws4_request", mr_aws_time(signer), signer->region,
                           signer->service);
}

static const char *sign(const mr_aws_signer *signer, const char *canonical_request)
{
    mr_arena *arena = signer->arena;
    char *scope = scope_of(signer);
    const char *text = mr_arena_format(arena, ALGORITHM "\n%s\n%s\n%s", mr_aws_time(signer), scope,
                                       mr_aws_hash(mr_bytes_of(canonical_request), arena));
    mr_bytes key = mr_bytes_of(mr_arena_format(arena, "AWS4%s", signer->keys->secret));
    for (const char *part = NULL; part != text;) {
        part = scope ? strsep(&scope, "/") : text;
        unsigned char *digest = mr_arena_alloc(arena, SHA256_DIGEST_LENGTH);
        HMAC(EVP_sha256(), key.data, (int)key.size, (const unsigned char *)part, strlen(part), digest, NULL);
        key = (mr_bytes){ (const char *)digest, SHA256_DIGEST_LENGTH };
    }
    return in_hex((const unsigned char *)key.data, arena);
}

const char **mr_aws_sign(const mr_aws_signer *signer, const char *method, const char *path, const char *query,
                         const mr_aws_header *given, size_t count, const char *body_hash)
{
    mr_arena *arena = signer->arena;
    const char **headers = MR_ARENA_ARRAY(arena, const char *, count + 2), **next = headers;
    mr_buf lines = { .arena = arena }, names = { .arena = arena };
    for (const mr_aws_header *header = given; header < given + count; header++) {
        if (!header->value)
            continue;
        *next++ = mr_arena_format(arena, "%s: %s", header->name, header->value);
        mr_buf_printf(&lines, "%s:%s\n", header->name, header->value);
        mr_buf_printf(&names, "%s%s", names.size ? ";" : "", header->name);
    }
    const char *request = mr_arena_format(arena, "%s\n%s\n%s\n%s\n%s\n%s", method, path, query, mr_buf_string(&lines),
                                          mr_buf_string(&names), body_hash);
    *next = mr_arena_format(arena, "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                            signer->keys->id, scope_of(signer), mr_buf_string(&names), sign(signer, request));
    return headers;
}

const char **mr_aws_sign_post(const mr_aws_signer *signer, const char *endpoint, const char *content_type,
                              const char *target, mr_bytes body)
{
    const char *host = strstr(endpoint, "://") + strlen("://");
    const mr_aws_header headers[] = {
        { "content-type", content_type },
        { "host", mr_arena_string(signer->arena, (mr_bytes){ host, strcspn(host, "/") }) },
        { "x-amz-date", mr_aws_time(signer) },
        { "x-amz-security-token", signer->keys->token },
        { "x-amz-target", target },
    };
    return mr_aws_sign(signer, "POST", "/", "", headers, MR_COUNT(headers), mr_aws_hash(body, signer->arena));
}

const char *mr_aws_msk_url(const mr_aws_keys *keys, const char *region, time_t now, mr_arena *arena)
{
    const mr_aws_signer signer = { keys, region, "kafka-cluster", now, arena };
    mr_buf form = { .arena = arena };
    mr_web_add_field(&form, "Action", "kafka-cluster:Connect");
    mr_web_add_field(&form, "X-Amz-Algorithm", ALGORITHM);
    mr_web_add_field(&form, "X-Amz-Credential", mr_arena_format(arena, "%s/%s", keys->id, scope_of(&signer)));
    mr_web_add_field(&form, "X-Amz-Date", mr_aws_time(&signer));
    mr_web_add_field(&form, "X-Amz-Expires", mr_arena_format(arena, "%d", MR_MSK_TOKEN_SECONDS));
    mr_web_add_field(&form, "X-Amz-Security-Token", keys->token);
    mr_web_add_field(&form, "X-Amz-SignedHeaders", "host");
    const char *query = mr_buf_string(&form), *host = mr_arena_format(arena, "kafka.%s.amazonaws.com", region);
    const char *request =
        mr_arena_format(arena, "GET\n/\n%s\nhost:%s\n\nhost\n%s", query, host, mr_aws_hash(MR_BYTES(""), arena));
    return mr_arena_format(arena, "https://%s/?%s&X-Amz-Signature=%s&User-Agent=millrace", host, query,
                           sign(&signer, request));
}
