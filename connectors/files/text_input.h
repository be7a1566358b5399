/* connectors/files/text_input.h: a file or pipe as UTF-8 with no byte order mark. Calls may block. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    const char *name, *encoding;
    int fd;
    gzFile compressed;
    iconv_t converter; /* NULL for UTF-8. */
    mr_buf raw;        /* Read, and not yet passed on. */
    bool begun, ended;
    int64_t passed_over; /* Bytes of the file that come before its text. */
} mr_text_input;

/* A NULL path is standard input. With no `encoding`, it is UTF-8 unless a byte order mark says UTF-16. */
MR_MUST_USE bool mr_text_input_open(mr_text_input *input, const char *path, const char *encoding, mr_error *err);
MR_MUST_USE bool mr_text_input_read(mr_text_input *input, mr_buf *out, mr_error *err); /* Appends, or sets `ended`. */
void mr_text_input_close(mr_text_input *input);

/* Whether its text is the file's own bytes, so that reading can go on later from any offset. */
static inline bool mr_text_input_is_plain(const mr_text_input *input)
{
    return !input->compressed && !input->converter;
}

MR_MUST_USE bool mr_text_input_seek(mr_text_input *input, int64_t file_offset, mr_error *err);
