#include "connectors/formats/registry.h"

#include <endian.h>

#include "base/encoding.h"
#include "base/text.h"
#include "expr/binary/schema.h"
#include "expr/binary/wire.h"
#include "expr/convert.h"

enum { REFERENCES_MAX = 1000, DEPTH_MAX = 32, BRIEF_TRIES = 3, FILE_NAME = 1, FILE_IMPORT = 3 };

static const char *const type_names[] = {
    [MR_FORMAT_JSON] = "JSON", [MR_FORMAT_AVRO] = "AVRO", [MR_FORMAT_PROTOBUF] = "PROTOBUF"
};

/* Whether a 404 has a registry's error code. One from a proxy or from another server does not. */
static bool says_absent(mr_registry *registry, const mr_web_reply *reply)
{
    const char *code =
        reply->status == 404
            ? mr_json_text_of(mr_json_parse(registry->arena, reply->body, &(mr_error){ 0 }), "error_code")
            : NULL;
    return code && strlen(code) == 5 && strncmp(code, "4040", 4) == 0;
}

/* A token is renewed when four fifths of its life have passed. */
static bool renew_token(mr_registry *registry, const mr_oauth_client *client, mr_web_reply *reply)
{
    time_t now = time(NULL);
    if (now < registry->token_renewal)
        return true;
    mr_oauth_token token;
    if (!mr_oauth_fetch(client, registry->web.stopping, registry->arena, &token, registry->err)) {
        reply->status = token.status;
        return false;
    }
    registry->token.size = 0;
    mr_buf_text(&registry->token, token.text);
    registry->token_renewal = now + (token.expiry - now) * 4 / 5;
    return true;
}

static void explain_refusal(const mr_registry *registry, const char *token)
{
    /* A registry may quote the token that it refuses. */
    if (token && *token && strstr(registry->err->cause, mr_arena_format(registry->arena, "%.16s", token)))
        *registry->err->cause = '\0';
    if (registry->status == 401 || registry->status == 403)
        mr_error_hint(registry->err, "Check \"schemaRegistryUserInfo\" (KEY:SECRET), \"schemaRegistryToken\" or the "
                                     "\"bearer.auth\" options.");
    else if (registry->status == 404 && !registry->absent)
        mr_error_hint(registry->err, "Check the path in its address. Apicurio's ends in /apis/ccompat/v6 or v7.");
    else if (registry->status == 409)
        mr_error_hint(registry->err,
                      "The rows' schema is not compatible with the subject's earlier versions. Keep each "
                      "column's type, or name another subject.");
}

static bool try_once(mr_registry *registry, const mr_registry_access *access, const char *path, mr_bytes body,
                     mr_web_reply *reply)
{
    mr_arena *arena = registry->arena;
    registry->absent = false;
    registry->status = 0;
    if (access->oauth.url && !renew_token(registry, &access->oauth, reply))
        return false;
    const char *token = access->oauth.url ? mr_buf_string(&registry->token) : access->token;
    const char *headers[5] = { "Content-Type: application/vnd.schemaregistry.v1+json" }, **next = headers + 1;
    if (token)
        *next++ = mr_arena_format(arena, "Authorization: Bearer %s", token);
    if (access->logical_cluster)
        *next++ = mr_arena_format(arena, "target-sr-cluster: %s", access->logical_cluster);
    if (access->identity_pool)
        *next = mr_arena_format(arena, "Confluent-Identity-Pool-Id: %s", access->identity_pool);
    mr_web_request request = access->request;
    request.url = mr_arena_format(arena, "%s%s", access->addresses[registry->address], path);
    request.headers = headers;
    request.body = body;
    bool succeeded = mr_web_get(&registry->web, &request, arena, reply, registry->err);
    registry->status = reply->status;
    registry->absent = says_absent(registry, reply);
    if (!succeeded)
        explain_refusal(registry, token);
    return succeeded;
}

/* Tries each address in turn, and pauses after the last. */
static const mr_json *call(mr_registry *registry, const char *path, mr_bytes body)
{
    static const _Atomic bool never;
    const _Atomic bool *stopping = registry->web.stopping ? registry->web.stopping : &never;
    mr_registry_access access;
    mr_web_reply reply = { 0 };
    mr_retry retry = { 0 };
    registry->absent = false;
    registry->status = 0;
    if (!mr_registry_access_read(registry->table, registry->arena, &access, registry->err))
        return NULL;
    mr_arena_mark mark = mr_arena_here(registry->arena);
    size_t failed = 0, untrusted = 0;
    for (bool has_renewed = false; !try_once(registry, &access, path, body, &reply); reply = (mr_web_reply){ 0 }) {
        mr_arena_rewind(registry->arena, mark);
        if (registry->status == 401 && access.oauth.url && !has_renewed) {
            has_renewed = true;
            registry->token_renewal = 0;
            continue;
        }
        untrusted = reply.has_bad_certificate ? untrusted + 1 : 0;
        if (untrusted == access.address_count)
            mr_error_hint(registry->err, "Check \"schemaRegistryCaFile\" and the \"schema.registry.ssl\" options.");
        if (registry->absent)
            mr_retry_succeeded(&retry, "the schema registry", registry->table->name);
        if (!mr_web_may_pass(reply.status) || untrusted == access.address_count || *stopping)
            return NULL;
        registry->address = (registry->address + 1) % access.address_count;
        if (++failed % access.address_count == 0 &&
            ((stopping == &never && retry.count == BRIEF_TRIES) ||
             !mr_retry_pause(&retry, registry->err, reply.retry_after_ms, stopping)))
            return NULL;
    }
    mr_retry_succeeded(&retry, "the schema registry", registry->table->name);
    const mr_json *json = mr_json_parse(registry->arena, reply.body, registry->err);
    if (!json)
        mr_error_set(registry->err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "%s did not answer with JSON", access.request.what);
    return json;
}

static bool refuse_answer(const mr_registry *registry, const char *flaw)
{
    return mr_error_set(registry->err, MR_FAULT_USAGE, MR_NO_SPAN, "the schema in the registry of table \"%s\" %s",
                        registry->table->name, flaw);
}

static const char *version_path(const mr_registry *registry, const char *subject, const char *version)
{
    return mr_arena_format(registry->arena, "subjects/%s/versions/%s", mr_web_escape(registry->arena, subject),
                           mr_web_escape(registry->arena, version));
}

/* A registry leaves the type of an Avro schema out of its answer. */
static const char *type_of(const mr_json *answer)
{
    const char *type = mr_json_text_of(answer, "schemaType");
    return type ? type : "AVRO";
}

typedef struct {
    const char **paths;
    size_t count, bytes;
} visited;

/* Confluent's registry serves a descriptor in Base64 when asked to. Others serve what they were given. */
static bool read_protobuf(const mr_registry *registry, mr_bytes text, mr_bytes *out)
{
    mr_buf decoded = { .arena = registry->arena };
    if (strpbrk(text.data, ";{") || !mr_base64_decode(&decoded, text))
        return mr_proto_parse_text(registry->arena, text, out, registry->err);
    *out = mr_buf_bytes(&decoded);
    return true;
}

static bool fetch(mr_registry *registry, const char *path, const char *query, visited *seen, uint32_t depth,
                  mr_registered *out);

static bool fetch_references(mr_registry *registry, const mr_json *list, visited *seen, uint32_t depth,
                             mr_registered *out)
{
    for (size_t i = 0; list && i < list->count; i++) {
        const char *subject = mr_json_text_of(&list->items[i], "subject"),
                   *version = mr_json_text_of(&list->items[i], "version");
        if (version && strcmp(version, "-1") == 0)
            version = "latest";
        /* A version that has been deleted softly still describes the records that were written with it. */
        if (!subject || !version ||
            fetch(registry, version_path(registry, subject, version), "deleted=true", seen, depth, out))
            continue;
        if (registry->absent)
            refuse_answer(registry,
                          mr_arena_format(registry->arena, "refers to version %s of \"%s\", which is not there",
                                          version, subject));
        registry->absent = false;
        return false;
    }
    return true;
}

static bool fetch(mr_registry *registry, const char *path, const char *query, visited *seen, uint32_t depth,
                  mr_registered *out)
{
    for (size_t i = 0; i < seen->count; i++)
        if (strcmp(seen->paths[i], path) == 0)
            return true;
    if (seen->count == REFERENCES_MAX || depth == DEPTH_MAX)
        return refuse_answer(registry, "has too many references");
    MR_ARENA_PUSH(registry->arena, seen->paths, seen->count, path);
    bool is_protobuf = registry->format == MR_FORMAT_PROTOBUF;
    const mr_json *json = call(
        registry, mr_arena_format(registry->arena, "%s?%s%s", path, query, is_protobuf ? "&format=serialized" : ""),
        (mr_bytes){ 0 });
    if (!json)
        return false;
    const char *text = mr_json_text_of(json, "schema"), *type = type_of(json), *id = mr_json_text_of(json, "id"),
               *version = mr_json_text_of(json, "version");
    if (!text || (seen->bytes += strlen(text)) > MR_SCHEMA_BYTES_MAX)
        return refuse_answer(registry, text ? "is over 16 MiB" : "has no text");
    if (strcmp(type, type_names[registry->format]) != 0)
        return refuse_answer(registry,
                             mr_arena_format(registry->arena, "is %s, not %s", type, type_names[registry->format]));
    mr_bytes part = mr_bytes_of(text);
    if (!fetch_references(registry, mr_json_member(json, "references"), seen, depth + 1, out) ||
        (is_protobuf && !read_protobuf(registry, part, &part)))
        return false;
    MR_ARENA_PUSH(registry->arena, out->parts, out->count, part);
    if (!version || !mr_parse_int(version, &out->version))
        out->version = 0;
    return mr_parse_int(id ? id : "0", &out->id) || refuse_answer(registry, "has no valid id");
}

static bool get(mr_registry *registry, const char *path, const char *query, mr_registered *out)
{
    *out = (mr_registered){ 0 };
    return fetch(registry, path, query, &(visited){ 0 }, 0, out);
}

static const char *path_of(mr_bytes id, mr_arena *arena)
{
    uint32_t number;
    memcpy(&number, id.data, sizeof number);
    if (id.size == sizeof number)
        return mr_arena_format(arena, "schemas/ids/%u", be32toh(number));
    return mr_arena_format(arena, "schemas/guids/%s", mr_uuid_format(arena, id.data).data);
}

bool mr_registry_get(mr_registry *registry, mr_bytes id, const char *subject, mr_registered *out)
{
    mr_buf query = { .arena = registry->arena };
    mr_web_add_field(&query, "subject", subject);
    const char *path = path_of(id, registry->arena);
    if (get(registry, path, subject ? mr_buf_string(&query) : "deleted=false", out))
        return true;
    if (registry->absent)
        mr_error_set(registry->err, MR_FAULT_RECORD, MR_NO_SPAN, "the registry does not have the record's schema, %s",
                     path);
    return false;
}

bool mr_registry_version(mr_registry *registry, const char *subject, int64_t version, mr_registered *out)
{
    return get(registry, version_path(registry, subject, mr_arena_format(registry->arena, "%" PRId64, version)),
               "deleted=true", out);
}

void mr_registry_close(mr_registry *registry)
{
    mr_web_close(&registry->web);
    mr_buf_free(&registry->token);
}

/* After a failed call: says so plainly if the subject is not there. Returns false. */
static bool refuse_subject(const mr_registry *registry, const char *subject)
{
    if (!registry->absent)
        return false;
    mr_error_set(registry->err, MR_FAULT_USAGE, registry->table->where, "the schema registry has no subject \"%s\"",
                 subject);
    return mr_error_hint(registry->err, "Name another in \"schemaRegistrySubject\".");
}

bool mr_registry_latest(mr_registry *registry, const char *subject, mr_registered *out)
{
    return get(registry, version_path(registry, subject, "latest"), "deleted=false", out) ||
           refuse_subject(registry, subject);
}

bool mr_registry_find_format(mr_registry *registry, const char *subject)
{
    const char *path = mr_arena_format(registry->arena, "%s?deleted=false", version_path(registry, subject, "latest"));
    const mr_json *json = call(registry, path, (mr_bytes){ 0 });
    if (!json)
        return refuse_subject(registry, subject);
    for (size_t format = 0; format < MR_COUNT(type_names); format++) {
        if (type_names[format] && strcmp(type_of(json), type_names[format]) == 0) {
            registry->format = (mr_format_kind)format;
            return true;
        }
    }
    return refuse_answer(registry, "is neither Avro, Protobuf nor JSON Schema");
}

static const char *submit(mr_registry *registry, const char *subject, const mr_registered *schema, size_t index,
                          const char *wanted);

/* An import is a reference, under its own name as the subject. protoc lists it before the file that needs it. */
static bool write_references(mr_registry *registry, const mr_registered *schema, size_t index, mr_buf *body)
{
    mr_bytes file = schema->parts[index];
    const char *separator = "";
    for (mr_proto_item item; mr_proto_take(&file, &item);) {
        const char *name = item.number == FILE_IMPORT ? mr_arena_string(registry->arena, item.bytes) : NULL;
        if (!name || mr_proto_is_built_in(name))
            continue;
        for (size_t i = 0; i < index; i++) {
            if (!mr_bytes_equal(mr_proto_last(schema->parts[i], FILE_NAME).bytes, item.bytes))
                continue;
            const char *version = submit(registry, name, schema, i, "version");
            if (!version)
                return false;
            mr_buf_printf(body, "%s{\"version\":%s,\"name\":", separator, version);
            mr_json_write_string(body, item.bytes);
            mr_buf_text(body, ",\"subject\":");
            mr_json_write_string(body, item.bytes);
            mr_buf_byte(body, '}');
            separator = ",";
        }
    }
    return true;
}

static const char *submit(mr_registry *registry, const char *subject, const mr_registered *schema, size_t index,
                          const char *wanted)
{
    mr_buf body = { .arena = registry->arena };
    if (registry->format == MR_FORMAT_PROTOBUF) {
        mr_buf_text(&body, "{\"schemaType\":\"PROTOBUF\",\"schema\":\"");
        mr_base64_encode(&body, schema->parts[index]);
        mr_buf_text(&body, "\",\"references\":[");
        if (!write_references(registry, schema, index, &body))
            return NULL;
        mr_buf_byte(&body, ']');
    } else {
        mr_buf_text(&body,
                    registry->format == MR_FORMAT_JSON ? "{\"schemaType\":\"JSON\",\"schema\":" : "{\"schema\":");
        mr_json_write_string(&body, schema->parts[index]);
    }
    mr_buf_byte(&body, '}');
    const char *path = mr_arena_format(registry->arena, "subjects/%s", mr_web_escape(registry->arena, subject));
    const mr_json *found = call(registry, path, mr_buf_bytes(&body));
    if (!found && registry->absent && mr_registry_may_register(registry->table) &&
        call(registry, mr_arena_format(registry->arena, "%s/versions", path), mr_buf_bytes(&body)))
        found = call(registry, path, mr_buf_bytes(&body));
    else if (!found && registry->absent && !mr_registry_may_register(registry->table))
        mr_error_set(registry->err, MR_FAULT_EXTERNAL, registry->table->where,
                     "subject \"%s\" does not have the schema of table \"%s\", which may not register it", subject,
                     registry->table->name);
    const char *answer = mr_json_text_of(found, wanted);
    if (found && !answer)
        refuse_answer(registry, "has no id or version");
    return answer;
}

bool mr_registry_put(mr_registry *registry, const char *subject, mr_registered *schema, size_t index)
{
    const char *id = submit(registry, subject, schema, index, "id");
    return id && (mr_parse_int(id, &schema->id) || refuse_answer(registry, "has no valid id"));
}
