#include "rt/rejects/repeated_rejects.h"

#include <stdlib.h>
#include <xxhash.h>

static int by_bytes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

bool mr_reject_is_repeated(mr_repeated_rejects *self, const char *error, mr_bytes row)
{
    uint64_t hash = XXH3_64bits_withSeed(row.data, row.size, XXH3_64bits(error, strlen(error)));
    mr_buf_append(&self->current, &hash, sizeof hash);
    return self->last.size && bsearch(&hash, self->last.data, self->last.size / sizeof hash, sizeof hash, by_bytes);
}

void mr_repeated_rejects_end_step(mr_repeated_rejects *self)
{
    *self = (mr_repeated_rejects){ self->current, self->last };
    self->current.size = 0;
    if (self->last.size)
        qsort(self->last.data, self->last.size / sizeof(uint64_t), sizeof(uint64_t), by_bytes);
}

void mr_repeated_rejects_free(mr_repeated_rejects *self)
{
    mr_buf_free(&self->last);
    mr_buf_free(&self->current);
}
