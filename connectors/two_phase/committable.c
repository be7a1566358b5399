#include "connectors/two_phase/committable.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/varint.h"

#define NULL_FIELD UINT32_MAX

void mr_field_put(mr_buf *out, mr_bytes field)
{
    uint32_t size = htole32(field.data ? (uint32_t)field.size : NULL_FIELD);
    mr_buf_append(out, &size, sizeof size);
    mr_buf_append(out, field.data, field.size);
}

mr_bytes mr_field_take(mr_bytes *in)
{
    uint64_t size;
    mr_bytes field;
    bool has_data = mr_fixed_read(in, sizeof(uint32_t), &size) && size != NULL_FIELD && mr_bytes_read(in, size, &field);
    return has_data ? field : (mr_bytes){ 0 };
}

void mr_chunk_begin(mr_buf *chunk)
{
    chunk->size = 0;
    mr_buf_append(chunk, (char[MR_CHUNK_HEADER_BYTES]){ 0 }, MR_CHUNK_HEADER_BYTES);
}

void mr_chunk_add_row(mr_buf *chunk, mr_bytes row)
{
    mr_field_put(chunk, row.data ? row : MR_BYTES(""));
}

void mr_chunk_end(mr_buf *chunk)
{
    size_t body_size = chunk->size - MR_CHUNK_HEADER_BYTES;
    uint32_t size = htole32((uint32_t)body_size);
    uint64_t checksum = htole64(XXH3_64bits(chunk->data + MR_CHUNK_HEADER_BYTES, body_size));
    memcpy(chunk->data, &size, sizeof size);
    memcpy(chunk->data + sizeof size, &checksum, sizeof checksum);
}

static bool take_chunk(mr_bytes *in, mr_bytes *body, uint64_t *checksum)
{
    uint64_t size;
    return mr_fixed_read(in, sizeof(uint32_t), &size) && mr_fixed_read(in, sizeof *checksum, checksum) &&
           mr_bytes_read(in, size, body);
}

bool mr_committable_next(mr_committable_rows *rows, mr_bytes *row)
{
    if (!rows->rows.size)
        take_chunk(rows->earlier.size ? &rows->earlier : &rows->chunks, &rows->rows, &(uint64_t){ 0 });
    if (!rows->rows.size)
        return false;
    *row = mr_field_take(&rows->rows);
    return true;
}

static bool is_whole(mr_bytes rest)
{
    for (;;) {
        uint64_t checksum;
        mr_bytes body;
        if (!take_chunk(&rest, &body, &checksum) || XXH3_64bits(body.data, body.size) != checksum)
            return false;
        if (!body.size)
            return !rest.size;
    }
}

bool mr_committable_open(mr_committable *committable, mr_error *err)
{
    int fd = open(committable->path, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    void *mapped = size < 0 ? MAP_FAILED : mmap(NULL, (size_t)MR_MAX(size, 1), PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapped == MAP_FAILED)
        mr_error_system(err, "could not read the unpublished output in \"%s\"", committable->path);
    if (fd >= 0)
        close(fd);
    if (mapped == MAP_FAILED)
        return false;
    committable->mapped = (mr_bytes){ mapped, (size_t)size };
    committable->rows = (mr_committable_rows){ committable->mapped };
    if (is_whole(committable->mapped) && mr_committable_next(&committable->rows, &committable->preamble))
        return true;
    mr_committable_close(committable);
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the unpublished output in \"%s\" is damaged", committable->path);
    mr_error_cause(err, "Its checksum does not match.");
    return mr_error_hint(err, "Restore the checkpoint from a copy, or start over with `millrace state DIR rewind`.");
}

void mr_committable_close(mr_committable *committable)
{
    munmap((void *)committable->mapped.data, MR_MAX(committable->mapped.size, 1));
}
