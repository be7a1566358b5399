/* expr/json/write.c: a string or a real number as JSON, for the encoder and for variants. */
#include <math.h>

#include "expr/convert.h"
#include "expr/json/json.h"
#include "expr/json/scan.h"

/* Writes the escape for a byte, or U+FFFD for one that is no part of a character. */
static void write_special(mr_buf *out, unsigned char byte)
{
    static const char letters[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
    };
    static const char digits[] = "0123456789ABCDEF";
    if (byte >= 0x80)
        mr_buf_text(out, MR_REPLACEMENT_UTF8);
    else if (letters[byte])
        mr_buf_append(out, (char[]){ '\\', letters[byte] }, 2);
    else
        mr_buf_append(out, (char[]){ '\\', 'u', '0', '0', digits[byte / 16], digits[byte % 16] }, 6);
}

void mr_json_write_string(mr_buf *out, mr_bytes text)
{
    mr_buf_byte(out, '"');
    for (size_t done = 0; done < text.size;) {
        const char *at = text.data + done, *end = text.data + text.size, *stop = mr_json_skip_unescaped(at, end);
        mr_buf_append(out, at, stop - at);
        if (stop == end)
            break;
        write_special(out, *stop);
        done = stop + 1 - text.data;
    }
    mr_buf_byte(out, '"');
}

void mr_json_write_real(mr_buf *out, double number, bool single)
{
    if (!isfinite(number))
        mr_buf_text(out, isnan(number) ? "\"NaN\"" : number > 0 ? "\"Infinity\"" : "\"-Infinity\"");
    else if (single)
        mr_format_float(out, (float)number);
    else
        mr_format_double(out, number);
}
