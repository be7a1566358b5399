/* connectors/printable.c: escapes what a terminal would obey. */
#include "connectors/printable.h"

#include <utf8proc.h>

static bool is_command(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

void mr_append_printable(mr_buf *out, mr_bytes text, const char *kept)
{
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at, text.size - at, &code);
        if (size < 0)
            mr_buf_printf(out, "\\x%02X", (unsigned char)text.data[at]);
        else if (!is_command(code) || (code > 0 && code < ' ' && strchr(kept, code)))
            mr_buf_append(out, text.data + at, size);
        else if (code == '\n' || code == '\r' || code == '\t')
            mr_buf_text(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
        else
            mr_buf_printf(out, "\\u%04X", code);
        at += MR_MAX(size, 1);
    }
}
