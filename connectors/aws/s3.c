#include "connectors/aws/s3.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/path.h"
#include "base/text.h"
#include "connectors/aws/s3_request.h"
#include "connectors/aws/xml.h"
#include "connectors/files/partitions.h"
#include "connectors/web/client.h"

/* An upload has at most 10,000 parts, of 5 MiB to 5 GiB. Parts that double in size every thousand hold 8 TB. */
enum { PAGE_KEYS = 1000, RANGE_BYTES = 8 << 20, FIRST_PART_BYTES = 8 << 20, PARTS_OF_ONE_SIZE = 1000 };

static bool malformed(const char *url, const char *lacking, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the answer about \"%s\" is not one that S3 gives", url);
    mr_error_cause(err, "It lacks %s.", lacking);
    return mr_error_hint(err, "Check AWS_ENDPOINT_URL.");
}

/* XML cannot hold every character of a key, so a listing gives its keys URL-encoded. */
static const char *decode_key(char *key, mr_arena *arena)
{
    for (char *plus = key; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return mr_unescape_path(mr_bytes_of(key), arena).data;
}

/* Sets `token` to that of the next page, or to NULL. */
static bool take_page(mr_bytes page, const char *bucket_url, mr_arena *arena, mr_s3_listing *out, const char **token,
                      mr_error *err)
{
    const char *truncated = mr_xml_text(page, "IsTruncated", arena);
    bool is_encoded = mr_xml_text(page, "EncodingType", arena), has_more = truncated && strcmp(truncated, "true") == 0;
    *token = has_more ? mr_xml_text(page, "NextContinuationToken", arena) : NULL;
    if (!truncated || (has_more && !*token))
        return malformed(bucket_url, "the end of the list", err);
    for (mr_bytes entry; mr_xml_next(&page, "Contents", &entry);) {
        char *key = mr_xml_text(entry, "Key", arena);
        const char *size = mr_xml_text(entry, "Size", arena), *etag = mr_xml_text(entry, "ETag", arena);
        mr_s3_object object = { 0 };
        if (!key || !size || !mr_parse_int(size, &object.size) || object.size < 0)
            return malformed(bucket_url, "an object's key or size", err);
        object.url = mr_arena_format(arena, "%s%s", bucket_url, is_encoded ? decode_key(key, arena) : key);
        snprintf(object.etag.text, sizeof object.etag.text, "%s", etag ? etag : "");
        MR_ARENA_PUSH(arena, out->items, out->count, object);
    }
    return true;
}

static const char *bucket_url_of(const char *url, mr_arena *arena)
{
    mr_bytes bucket = mr_bucket_of(url);
    return mr_arena_format(arena, "%.*s/", (int)(bucket.data + bucket.size - url), url);
}

bool mr_s3_list(mr_s3 *s3, const char *prefix, size_t limit, mr_arena *arena, mr_s3_listing *out, mr_error *err)
{
    const char *bucket_url = bucket_url_of(prefix, arena);
    const char *token = NULL;
    mr_buf page = { 0 };
    bool listed;
    *out = (mr_s3_listing){ 0 };
    do {
        mr_buf query = { .arena = arena };
        mr_web_add_field(&query, "continuation-token", token);
        mr_web_add_field(&query, "encoding-type", "url");
        mr_buf_printf(&query, "&list-type=2&max-keys=%zu", limit ? limit - out->count : PAGE_KEYS);
        mr_web_add_field(&query, "prefix", mr_object_key_of(prefix));
        mr_s3_request request = { "GET", bucket_url, mr_buf_string(&query), mr_object_key_of(prefix), .answer = &page };
        listed = mr_s3_send(s3, &request, err) == MR_S3_OK &&
                 take_page(mr_buf_bytes(&page), bucket_url, arena, out, &token, err);
    } while (listed && token && (!limit || out->count < limit));
    mr_buf_free(&page);
    return listed;
}

/* Lists with the key as the prefix, where it sorts first. HEAD is not used, because its refusal gives no reason. */
mr_s3_result mr_s3_find(mr_s3 *s3, const char *url, mr_s3_object *out, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_s3_listing listing;
    mr_s3_result result = mr_s3_list(s3, url, 1, &arena, &listing, err) ? MR_S3_MISSING : MR_S3_FAILED;
    if (result && listing.count && strcmp(listing.items->url, url) == 0) {
        *out = (mr_s3_object){ url, listing.items->size, listing.items->etag };
        result = MR_S3_OK;
    } else if (result) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "there is no object \"%s\"", url);
    }
    mr_arena_free(&arena);
    return result;
}

mr_s3_result mr_s3_get(mr_s3 *s3, const char *url, mr_buf *out, mr_s3_etag *etag, mr_error *err)
{
    return mr_s3_send(s3, &(mr_s3_request){ "GET", url, .answer = out, .etag = etag }, err);
}

mr_s3_result mr_s3_get_range(mr_s3 *s3, const mr_s3_object *object, int64_t offset, mr_buf *out, mr_error *err)
{
    char range[64];
    int64_t size = MR_MIN(object->size - offset, RANGE_BYTES);
    snprintf(range, sizeof range, "bytes=%" PRId64 "-%" PRId64, offset, offset + size - 1);
    mr_s3_request request = { "GET", object->url, .range = range,
                              .condition = *object->etag.text ? &object->etag : NULL, .answer = out };
    mr_s3_result result = mr_s3_send(s3, &request, err);
    if (result != MR_S3_OK || (int64_t)out->size == size)
        return result;
    malformed(object->url, "the range that was asked for", err);
    return MR_S3_FAILED;
}

mr_s3_result mr_s3_put(mr_s3 *s3, const char *url, mr_bytes body, const mr_s3_etag *condition, mr_s3_etag *etag,
                       mr_error *err)
{
    mr_s3_request request = { "PUT", url, .condition = condition, .body = body, .etag = etag };
    mr_s3_result result = mr_s3_send(s3, &request, err);
    if (result != MR_S3_OK || !etag || *etag->text)
        return result;
    malformed(url, "an ETag", err);
    return MR_S3_FAILED;
}

bool mr_s3_delete(mr_s3 *s3, const char *url, mr_error *err)
{
    return mr_s3_send(s3, &(mr_s3_request){ "DELETE", url }, err) != MR_S3_FAILED;
}

static bool begin_parts(mr_s3_upload *upload, mr_error *err)
{
    mr_arena arena = { 0 };
    mr_buf answer = { .arena = &arena };
    if (mr_s3_send(upload->s3, &(mr_s3_request){ "POST", upload->url, "uploads=", .answer = &answer }, err) ==
        MR_S3_OK) {
        const char *id = mr_xml_text(mr_buf_bytes(&answer), "UploadId", &arena);
        if (id || malformed(upload->url, "the upload's id", err))
            upload->id = mr_format("uploadId=%s", mr_web_escape(&arena, id));
        mr_buf_text(&upload->parts, "<CompleteMultipartUpload>");
    }
    mr_arena_free(&arena);
    return upload->id != NULL;
}

static bool send_part(mr_s3_upload *upload, mr_error *err)
{
    if (!upload->id && !begin_parts(upload, err))
        return false;
    mr_s3_etag etag = { "" };
    char *query = mr_format("partNumber=%d&%s", ++upload->part_count, upload->id);
    mr_s3_request request = { "PUT", upload->url, query, .body = mr_buf_bytes(&upload->part), .etag = &etag };
    bool sent = mr_s3_send(upload->s3, &request, err) == MR_S3_OK;
    mr_buf_printf(&upload->parts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", upload->part_count,
                  etag.text);
    upload->part.size = 0;
    free(query);
    return sent;
}

static XXH3_state_t *new_hash(void)
{
    XXH3_state_t *hash = XXH3_createState();
    if (!hash)
        mr_out_of_memory();
    XXH3_64bits_reset(hash);
    return hash;
}

bool mr_s3_upload_append(mr_s3_upload *upload, mr_bytes data, mr_error *err)
{
    upload->hash = upload->hash ? upload->hash : new_hash();
    XXH3_64bits_update(upload->hash, data.data, data.size);
    upload->size += (int64_t)data.size;
    while (data.size) {
        size_t full = (size_t)FIRST_PART_BYTES << (upload->part_count / PARTS_OF_ONE_SIZE);
        if (upload->part.size == full) {
            if (!send_part(upload, err))
                return false;
            continue;
        }
        size_t taken = MR_MIN(data.size, full - upload->part.size);
        mr_buf_append(&upload->part, data.data, taken);
        data = (mr_bytes){ data.data + taken, data.size - taken };
    }
    return true;
}

/* Whether the object holds the upload's bytes, because an attempt whose answer was lost has succeeded. */
static bool has_arrived(const mr_s3_upload *upload)
{
    mr_error ignored;
    mr_s3_object found;
    if (mr_s3_find(upload->s3, upload->url, &found, &ignored) != MR_S3_OK || found.size != upload->size)
        return false;
    mr_buf range = { 0 };
    XXH3_state_t *hash = new_hash();
    int64_t offset = 0;
    for (; offset < found.size && mr_s3_get_range(upload->s3, &found, offset, &range, &ignored) == MR_S3_OK;
         offset += (int64_t)range.size)
        XXH3_64bits_update(hash, range.data, range.size);
    bool is_same = offset == found.size && (!offset || XXH3_64bits_digest(hash) == XXH3_64bits_digest(upload->hash));
    XXH3_freeState(hash);
    mr_buf_free(&range);
    return is_same;
}

static mr_s3_result complete(mr_s3_upload *upload, mr_error *err)
{
    if (!send_part(upload, err))
        return MR_S3_FAILED;
    mr_buf_text(&upload->parts, "</CompleteMultipartUpload>");
    mr_s3_request request = { "POST", upload->url, upload->id, .condition = upload->condition,
                              .body = mr_buf_bytes(&upload->parts) };
    return mr_s3_send(upload->s3, &request, err);
}

mr_s3_result mr_s3_upload_finish(mr_s3_upload *upload, mr_error *err)
{
    mr_s3_result result =
        upload->id ? complete(upload, err)
                   : mr_s3_put(upload->s3, upload->url, mr_buf_bytes(&upload->part), upload->condition, NULL, err);
    if (result != MR_S3_OK && (result == MR_S3_FAILED || !has_arrived(upload)))
        return result;
    free(upload->id);
    upload->id = NULL;
    return MR_S3_OK;
}

void mr_s3_upload_free(mr_s3_upload *upload)
{
    if (upload->id)
        mr_s3_send(upload->s3, &(mr_s3_request){ "DELETE", upload->url, upload->id }, &(mr_error){ 0 });
    free(upload->id);
    XXH3_freeState(upload->hash);
    mr_buf_free(&upload->part);
    mr_buf_free(&upload->parts);
}

bool mr_s3_list_unfinished(mr_s3 *s3, const char *prefix, mr_arena *arena, mr_s3_unfinished_list *out, mr_error *err)
{
    mr_buf query = { .arena = arena }, page = { .arena = arena };
    const char *bucket_url = bucket_url_of(prefix, arena);
    mr_web_add_field(&query, "prefix", mr_object_key_of(prefix));
    mr_buf_text(&query, "&uploads=");
    mr_s3_request request = { "GET", bucket_url, mr_buf_string(&query), mr_object_key_of(prefix), .answer = &page };
    *out = (mr_s3_unfinished_list){ 0 };
    if (mr_s3_send(s3, &request, err) != MR_S3_OK)
        return false;
    for (mr_bytes rest = mr_buf_bytes(&page), entry; mr_xml_next(&rest, "Upload", &entry);) {
        const char *key = mr_xml_text(entry, "Key", arena), *id = mr_xml_text(entry, "UploadId", arena);
        const char *initiated = mr_xml_text(entry, "Initiated", arena);
        if (key && id && initiated)
            MR_ARENA_PUSH(arena, out->items, out->count,
                          (mr_s3_unfinished){ mr_arena_format(arena, "%s%s", bucket_url, key), id, initiated });
    }
    return true;
}

bool mr_s3_abort(mr_s3 *s3, const mr_s3_unfinished *upload, mr_error *err)
{
    mr_arena arena = { 0 };
    const char *query = mr_arena_format(&arena, "uploadId=%s", mr_web_escape(&arena, upload->id));
    bool aborted = mr_s3_send(s3, &(mr_s3_request){ "DELETE", upload->url, query }, err) != MR_S3_FAILED;
    mr_arena_free(&arena);
    return aborted;
}

/* It sends a part of an upload that does not exist. That takes the same permission as writing the object. */
bool mr_s3_check_writable(mr_s3 *s3, const char *url, mr_error *err)
{
    long status = 0;
    mr_s3_send(s3, &(mr_s3_request){ "PUT", url, "partNumber=1&uploadId=none", .only_status = &status }, err);
    return status != 403;
}
