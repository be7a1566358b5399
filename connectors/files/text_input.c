/* connectors/files/text_input.c: undoes a file's compression and encoding. */
#include "connectors/files/text_input.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "connectors/files/files.h"
#include "expr/json/scan.h"

enum { READ_BYTES = 128 << 10, UTF8_GROWTH_MAX = 4 };

#define NOT_IN_ENCODING "Some of it is not text in the table's encoding."

void mr_text_input_adopt(mr_text_input *input, const char *name, int fd, const char *encoding)
{
    *input = (mr_text_input){ name, encoding, fd };
    if (mr_path_is_gzip(name) && !(input->compressed = gzdopen(fd, "rb")))
        mr_out_of_memory();
}

bool mr_text_input_open(mr_text_input *input, const char *path, const char *encoding, mr_error *err)
{
    const char *name = path ? path : "standard input";
    /* Otherwise opening a named pipe would wait for its writer. */
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        *input = (mr_text_input){ .is_gone = errno == ENOENT };
        return mr_error_system(err, "could not open \"%s\"", name);
    }
    mr_text_input_adopt(input, name, fd, encoding);
    return true;
}

static bool refuse(const mr_text_input *input, const char *cause, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "cannot read \"%s\"", input->name);
    return mr_error_cause(err, "%s", cause);
}

static size_t bytes_to_read(const mr_text_input *input)
{
    if (!input->limit)
        return READ_BYTES;
    return (size_t)MR_MAX(MR_MIN(input->limit - lseek(input->fd, 0, SEEK_CUR), (int64_t)READ_BYTES), (int64_t)0);
}

static bool read_raw(mr_text_input *input, mr_error *err)
{
    char *room = mr_buf_reserve(&input->raw, READ_BYTES);
    ssize_t size =
        input->compressed ? gzread(input->compressed, room, READ_BYTES) : read(input->fd, room, bytes_to_read(input));
    int status = Z_OK;
    if (input->compressed && size <= 0)
        gzerror(input->compressed, &status);
    if (status != Z_OK)
        return refuse(input, "It is damaged or cut short.", err);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR || mr_error_system(err, "could not read \"%s\"", input->name);
    input->raw.size += size;
    input->ended = size == 0;
    return true;
}

static bool starts_with(const mr_buf *text, const char *prefix)
{
    return text->size >= strlen(prefix) && memcmp(text->data, prefix, strlen(prefix)) == 0;
}

static bool begin(mr_text_input *input, mr_error *err)
{
    const mr_buf *raw = &input->raw;
    input->begun = true;
    if (starts_with(raw, "PK\3\4") || starts_with(raw, "PAR1\25") || starts_with(raw, "\37\213"))
        return refuse(input, "It is not text, but a workbook, an archive or a Parquet file.", err);
    if (starts_with(raw, "\x28\xB5\x2F\xFD") || starts_with(raw, "\3757zXZ") || starts_with(raw, "\4\"M\30") ||
        (starts_with(raw, "BZh") && memmem(raw->data, MR_MIN(raw->size, sizeof "BZh91AY&SY"), "1AY&SY", 6)))
        return refuse(input, "It is packed with zstd, xz, lz4 or bzip2, and only gzip is read.", err);
    if (starts_with(raw, MR_BYTE_ORDER_MARK))
        input->passed_over = strlen(MR_BYTE_ORDER_MARK);
    else if (starts_with(raw, "\xFF\xFE") || starts_with(raw, "\xFE\xFF"))
        input->encoding = input->encoding && strncasecmp(input->encoding, "UTF-32", 6) == 0 ? "UTF-32" : "UTF-16";
    if (!input->passed_over && input->encoding && strcasecmp(input->encoding, "UTF-8") != 0)
        input->converter = iconv_open("UTF-8", input->encoding);
    if (input->converter != (iconv_t)-1)
        return true;
    input->converter = NULL;
    return mr_error_system(err, "could not convert \"%s\" from %s", input->name, input->encoding);
}

static bool convert(mr_text_input *input, mr_buf *out, mr_error *err)
{
    size_t room = input->raw.size * UTF8_GROWTH_MAX;
    char *from = input->raw.data, *to = mr_buf_reserve(out, room);
    bool whole = iconv(input->converter, &from, &input->raw.size, &to, &room) != (size_t)-1;
    if (!whole && errno != EINVAL)
        return refuse(input, NOT_IN_ENCODING, err);
    out->size = to - out->data;
    memmove(input->raw.data, from, input->raw.size); /* What is left is the start of a character. */
    return true;
}

static bool read_text(mr_text_input *input, mr_buf *out, mr_error *err)
{
    size_t skipped = 0;
    if (!read_raw(input, err))
        return false;
    if (!input->begun) {
        if (input->raw.size < strlen(MR_BYTE_ORDER_MARK) && !input->ended &&
            !memchr(input->raw.data, '\n', input->raw.size))
            return true;
        if (!begin(input, err))
            return false;
        skipped = input->passed_over;
        input->unwanted -= MR_MIN(input->unwanted, input->passed_over);
    }
    if (input->converter)
        return convert(input, out, err);
    mr_buf_append(out, input->raw.data + skipped, input->raw.size - skipped);
    input->raw.size = 0;
    return true;
}

bool mr_text_input_read(mr_text_input *input, mr_buf *out, mr_error *err)
{
    size_t start = out->size;
    if (!read_text(input, out, err))
        return false;
    size_t dropped = MR_MIN(out->size - start, (size_t)input->unwanted);
    if (!dropped)
        return true;
    out->size -= dropped;
    memmove(out->data + start, out->data + start + dropped, out->size - start);
    input->unwanted -= (int64_t)dropped;
    /* Only text that is the file's own bytes can be passed over unread. */
    if (!input->compressed && !input->converter && lseek(input->fd, input->unwanted, SEEK_CUR) >= 0)
        input->unwanted = 0;
    return true;
}

bool mr_text_input_check_end(const mr_text_input *input, mr_error *err)
{
    return !input->raw.size || refuse(input, NOT_IN_ENCODING, err);
}

void mr_text_input_close(mr_text_input *input)
{
    if (input->compressed)
        gzclose(input->compressed);
    else
        close(input->fd);
    if (input->converter)
        iconv_close(input->converter);
    mr_buf_free(&input->raw);
}
