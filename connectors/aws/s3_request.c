#include "connectors/aws/s3_request.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "connectors/aws/credentials.h"
#include "connectors/aws/xml.h"
#include "connectors/web/client.h"

enum { FIRST_CONTACT_MS = 10000, GRACE_PAUSE_MS = 500 };

struct mr_s3 {
    mr_arena arena;
    const char *bucket, *endpoint;    /* The endpoint is NULL for AWS's own. */
    const char *origin, *host, *root; /* "https://HOST", "HOST", and what precedes a key's slash in the path. */
    mr_aws_identity identity;
    const _Atomic bool *stopping;
    int64_t grace_ms;
    _Atomic bool has_answered, is_in_grace;
    _Atomic int64_t give_up_ns;

    pthread_mutex_t lock;
    mr_buf idle; /* Each mr_web that no call is using, with its connection. */
};

typedef struct {
    mr_s3 *s3;
    const mr_s3_request *request;
    mr_web web;
    mr_arena arena;
    mr_web_reply reply;
    bool may_pass;
} attempt;

/* A name with a dot would not match AWS's certificate. Other stores seldom have a host for each bucket. */
static bool locate(mr_s3 *s3, mr_error *err)
{
    mr_arena *arena = &s3->arena;
    const char *endpoint = mr_aws_endpoint("s3", "S3", s3->identity.region, arena);
    s3->endpoint = mr_aws_given_endpoint("S3", arena);
    if (!mr_web_is_url(endpoint) || strpbrk(endpoint, "@?#")) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "the endpoint of S3 is not a plain http:// or https:// URL");
        return mr_error_hint(err, "Check AWS_ENDPOINT_URL and AWS_REGION.");
    }
    const char *host = strstr(endpoint, "://") + strlen("://"), *path = host + strcspn(host, "/");
    bool has_own_host = !s3->endpoint && !s3->bucket[strspn(s3->bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")];
    s3->host = mr_arena_format(arena, "%s%s%.*s", has_own_host ? s3->bucket : "", has_own_host ? "." : "",
                               (int)(path - host), host);
    s3->origin = mr_arena_format(arena, "%.*s%s", (int)(host - endpoint), endpoint, s3->host);
    s3->root = has_own_host ? "" : mr_arena_format(arena, "%s/%s", mr_without_last_slashes(path, arena), s3->bucket);
    return true;
}

mr_s3 *mr_s3_open(const char *url, const _Atomic bool *stopping, int64_t grace_ms, mr_error *err)
{
    static const _Atomic bool never;
    mr_s3 *s3 = MR_NEW(mr_s3);
    *s3 = (mr_s3){ .stopping = stopping ? stopping : &never, .grace_ms = grace_ms, .lock = PTHREAD_MUTEX_INITIALIZER };
    s3->bucket = mr_arena_string(&s3->arena, mr_bucket_of(url));
    const char *region = mr_aws_default_region(NULL, &s3->arena);
    s3->identity.region = region ? region : "us-east-1";
    if (locate(s3, err) && mr_aws_keys_of(&s3->identity, &s3->arena, &(mr_aws_keys){ 0 }, err))
        return s3;
    mr_s3_close(s3);
    return NULL;
}

void mr_s3_begin_grace(mr_s3 *s3)
{
    s3->is_in_grace = true;
}

void mr_s3_close(mr_s3 *s3)
{
    if (!s3)
        return;
    for (size_t i = 0; i < s3->idle.size / sizeof(mr_web); i++)
        mr_web_close((mr_web *)s3->idle.data + i);
    mr_buf_free(&s3->idle);
    mr_aws_identity_free(&s3->identity);
    mr_arena_free(&s3->arena);
    free(s3);
}

bool mr_s3_access_of(mr_s3 *s3, mr_arena *arena, mr_s3_access *out, mr_error *err)
{
    *out = (mr_s3_access){ s3->endpoint, s3->identity.region };
    return mr_aws_keys_of(&s3->identity, arena, &out->keys, err);
}

static mr_web borrow_connection(mr_s3 *s3)
{
    mr_web web = { .stopping = s3->grace_ms ? NULL : s3->stopping };
    pthread_mutex_lock(&s3->lock);
    if (s3->idle.size)
        memcpy(&web, s3->idle.data + (s3->idle.size -= sizeof web), sizeof web);
    pthread_mutex_unlock(&s3->lock);
    return web;
}

static void return_connection(mr_s3 *s3, mr_web web)
{
    pthread_mutex_lock(&s3->lock);
    mr_buf_append(&s3->idle, &web, sizeof web);
    pthread_mutex_unlock(&s3->lock);
}

static const char *path_of(attempt *self)
{
    mr_buf path = { .arena = &self->arena };
    mr_buf_text(&path, self->s3->root);
    char *rest = mr_arena_string(&self->arena, mr_bytes_of(mr_object_key_of(self->request->url)));
    for (const char *segment; (*mr_object_key_of(self->request->url) || !path.size) && (segment = strsep(&rest, "/"));)
        mr_buf_printf(&path, "/%s", mr_web_escape(&self->arena, segment));
    return mr_buf_string(&path);
}

static bool send_once(attempt *self, mr_error *err)
{
    mr_s3 *s3 = self->s3;
    const mr_s3_request *request = self->request;
    mr_arena *arena = &self->arena;
    mr_aws_keys keys;
    if (!mr_aws_keys_of(&s3->identity, arena, &keys, err))
        return false;
    const mr_aws_signer signer = { &keys, s3->identity.region, "s3", time(NULL), arena };
    const char *path = path_of(self), *query = request->query ? request->query : "";
    const char *tag = request->condition ? request->condition->text : NULL;
    bool has_body = *request->method == 'P';
    const char *hash = mr_aws_hash(request->body, arena);
    const mr_aws_header headers[] = {
        { "content-type", has_body ? "application/octet-stream" : NULL },
        { "host", s3->host },
        { "if-match", tag && *tag ? tag : NULL },
        { "if-none-match", tag && !*tag ? "*" : NULL },
        { "range", request->range },
        { "x-amz-content-sha256", hash },
        { "x-amz-date", mr_aws_time(&signer) },
        { "x-amz-security-token", keys.token },
    };
    const mr_web_request sent = {
        mr_arena_format(arena, "bucket \"%s\" at %s", s3->bucket, s3->origin),
        mr_arena_format(arena, "%s%s%s%s", s3->origin, path, *query ? "?" : "", query),
        request->method,
        mr_aws_sign(&signer, request->method, path, query, headers, MR_COUNT(headers), hash),
        has_body && !request->body.data ? MR_BYTES("") : request->body,
        .ca_file = mr_environment("AWS_CA_BUNDLE", NULL),
        .is_large = true,
        .into = request->answer,
    };
    return mr_web_send(&self->web, &sent, arena, &self->reply, err);
}

static bool is_among(const char *code, const char *const *codes)
{
    while (*codes && strcmp(code, *codes) != 0)
        codes++;
    return *codes != NULL;
}

#define IS_AMONG(code, ...) is_among(code, (const char *const[]){ __VA_ARGS__, NULL })

static void advise(attempt *self, const char *code, mr_error *err)
{
    const char *region = mr_xml_text(self->reply.body, "Region", &self->arena), *own = self->s3->identity.region;
    if (self->reply.status / 100 == 3 ||
        IS_AMONG(code, "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion"))
        mr_error_hint(err, "The bucket is not in region %s. Set AWS_REGION to %s.", own,
                      region && strcmp(region, own) != 0 ? region : "the one that it is in");
    else if (IS_AMONG(code, "NoSuchBucket"))
        mr_error_hint(err, "Create the bucket, or check its name.");
    else if (IS_AMONG(code, "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"))
        mr_error_hint(err, "Check the AWS credentials.");
    else if (IS_AMONG(code, "RequestTimeTooSkewed"))
        mr_error_hint(err, "Set this machine's clock.");
    else if (IS_AMONG(code, "AccessDenied"))
        mr_error_hint(err, "Reading needs s3:ListBucket and s3:GetObject. Writing also needs s3:PutObject and "
                           "s3:DeleteObject.");
}

static mr_s3_result explain_refusal(attempt *self, mr_error *err)
{
    const mr_s3_request *request = self->request;
    long status = self->reply.status;
    const char *code = mr_xml_text(self->reply.body, "Code", &self->arena);
    const char *message = mr_xml_text(self->reply.body, "Message", &self->arena);
    const char *verb = request->listed           ? "list"
                       : *request->method == 'G' ? "read"
                       : *request->method == 'D' ? "delete"
                                                 : "write";
    code = code ? code : "no code";
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not %s \"%s\" in bucket \"%s\"", verb,
                 request->listed ? request->listed : mr_object_key_of(request->url), self->s3->bucket);
    mr_error_cause(err, "%s answered %ld, %s%s%s", self->s3->origin, status, code, message ? ": " : ".",
                   message ? message : "");
    advise(self, code, err);
    /* Keys that have worked may have been replaced before their time. */
    bool has_stale_keys = self->s3->has_answered &&
                          IS_AMONG(code, "ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidAccessKeyId");
    if (has_stale_keys)
        mr_aws_identity_expire(&self->s3->identity);
    /* A signature may have expired while the process was frozen. */
    bool is_stale = has_stale_keys || (self->s3->has_answered && IS_AMONG(code, "RequestTimeTooSkewed"));
    self->may_pass = is_stale || status == 200 || (mr_web_may_pass(status) && status != 501) ||
                     IS_AMONG(code, "RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "SlowDown",
                              "IncompleteBody", "XAmzContentSHA256Mismatch");
    if (status == 404 && IS_AMONG(code, "NoSuchKey", "NoSuchUpload"))
        return MR_S3_MISSING;
    return status == 412 ? MR_S3_CONFLICT : MR_S3_FAILED;
}

static mr_s3_result try_once(attempt *self, mr_error *err)
{
    mr_arena_reset(&self->arena);
    self->reply = (mr_web_reply){ 0 };
    if (!send_once(self, err)) {
        self->may_pass = self->s3->has_answered || !self->reply.has_bad_certificate;
        return MR_S3_FAILED;
    }
    /* S3 sends the status of a multipart upload's completion before it knows the outcome. */
    bool failed_late = *self->request->method == 'P' && mr_xml_text(self->reply.body, "Error", &self->arena);
    if (self->reply.status / 100 != 2 || failed_late)
        return explain_refusal(self, err);
    if (self->request->etag)
        snprintf(self->request->etag->text, MR_S3_ETAG_BYTES, "%s", self->reply.etag ? self->reply.etag : "");
    return MR_S3_OK;
}

/* False if it is time to give up. */
static bool pause_before_retry(attempt *self, mr_retry *retry, int64_t began_ns, const mr_error *why)
{
    static const _Atomic bool never;
    mr_s3 *s3 = self->s3;
    int64_t now_ns = mr_monotonic_ns();
    bool is_ending = *s3->stopping || s3->is_in_grace;
    if (!s3->has_answered && (is_ending || now_ns - began_ns >= (int64_t)FIRST_CONTACT_MS * MR_NS_PER_MS))
        return false;
    if (is_ending && !s3->give_up_ns)
        s3->give_up_ns = now_ns + s3->grace_ms * MR_NS_PER_MS;
    if (is_ending && now_ns >= s3->give_up_ns)
        return false;
    int64_t pause_ms = mr_retry_next_ms(retry, why);
    pause_ms = MR_MAX(pause_ms, self->reply.retry_after_ms);
    mr_sleep_unless(is_ending ? &never : s3->stopping, is_ending ? MR_MIN(pause_ms, GRACE_PAUSE_MS) : pause_ms);
    return true;
}

mr_s3_result mr_s3_send(mr_s3 *s3, const mr_s3_request *request, mr_error *err)
{
    attempt self = { s3, request, borrow_connection(s3) };
    mr_retry retry = { 0 };
    int64_t began_ns = mr_monotonic_ns();
    mr_s3_result result;
    while ((result = try_once(&self, err)) == MR_S3_FAILED && self.may_pass && !request->only_status &&
           pause_before_retry(&self, &retry, began_ns, err))
        continue;
    if (result != MR_S3_FAILED)
        s3->has_answered = true;
    if (result != MR_S3_FAILED && retry.warned_ns)
        mr_log_recovery("S3", mr_arena_format(&self.arena, "bucket \"%s\"", s3->bucket));
    if (result == MR_S3_FAILED)
        err->is_outage = self.may_pass;
    if (request->only_status)
        *request->only_status = self.reply.status;
    return_connection(s3, self.web);
    mr_arena_free(&self.arena);
    return result;
}
