/* Keeps rejected records as objects of JSON lines under the checkpoint's URL. Their names sort by time. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "rt/checkpoint/bucket/shared.h"

#define OWN_NAME "+([0-9])T+([0-9]).+([0-9])Z-+([0-9a-f]).jsonl"

static void remember(mr_bucket_checkpoint *self, const char *url, int64_t size)
{
    mr_buf_append(&self->rejected.objects, &(mr_s3_object){ mr_strdup(url), size }, sizeof(mr_s3_object));
    self->rejected.bytes += size;
}

static bool list_earlier(mr_bucket_checkpoint *self, mr_arena *arena, mr_error *err)
{
    mr_s3_listing listing;
    const char *prefix = mr_arena_format(arena, "%s/rejected/", self->url);
    if (!mr_s3_list(self->s3, prefix, 0, arena, &listing, err))
        return false;
    for (size_t i = 0; i < listing.count; i++)
        if (fnmatch(OWN_NAME, listing.items[i].url + strlen(prefix), FNM_EXTMATCH) == 0)
            remember(self, listing.items[i].url, listing.items[i].size);
    return self->rejected.is_listed = true;
}

/* The newest stays, whatever its size. */
static bool delete_oldest(mr_bucket_checkpoint *self, mr_error *err)
{
    mr_buf *objects = &self->rejected.objects;
    mr_s3_object *oldest = (mr_s3_object *)objects->data;
    while (self->rejected.bytes > self->rejected.keep_bytes && objects->size > sizeof *oldest) {
        if (!mr_s3_delete(self->s3, oldest->url, err))
            return false;
        self->rejected.bytes -= oldest->size;
        free((char *)oldest->url);
        memmove(oldest, oldest + 1, objects->size -= sizeof *oldest);
    }
    return true;
}

static bool upload_lines(void *checkpoint, mr_bytes lines, mr_error *err)
{
    mr_bucket_checkpoint *self = checkpoint;
    mr_arena arena = { 0 };
    char second[32];
    int64_t now_us = mr_wall_clock_us();
    strftime(second, sizeof second, "%Y%m%dT%H%M%S",
             gmtime_r(&(time_t){ now_us / MR_US_PER_SECOND }, &(struct tm){ 0 }));
    const char *url = mr_arena_format(&arena, "%s/rejected/%s.%06" PRId64 "Z-%08" PRIx32 ".jsonl", self->url, second,
                                      now_us % MR_US_PER_SECOND, arc4random());
    bool has_limit = self->rejected.keep_bytes > 0;
    bool uploaded = (!has_limit || self->rejected.is_listed || list_earlier(self, &arena, err)) &&
                    mr_s3_put(self->s3, url, lines, NULL, NULL, err) == MR_S3_OK;
    if (uploaded && has_limit) {
        remember(self, url, (int64_t)lines.size);
        uploaded = delete_oldest(self, err);
    }
    mr_arena_free(&arena);
    return uploaded;
}

void mr_bucket_checkpoint_keep_rejected(mr_bucket_checkpoint *self, mr_dead_letter_config *config)
{
    self->rejected.keep_bytes = config->keep_bytes;
    config->checkpoint = self->url;
    config->upload = upload_lines;
    config->uploader = self;
}

void mr_bucket_free_rejected(mr_bucket_checkpoint *self)
{
    for (size_t i = 0; i < self->rejected.objects.size / sizeof(mr_s3_object); i++)
        free((char *)((mr_s3_object *)self->rejected.objects.data)[i].url);
    mr_buf_free(&self->rejected.objects);
}
