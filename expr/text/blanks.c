/* The blanks that a cast from text ignores. */
#include "expr/convert.h"

static bool is_blank(char byte)
{
    return (unsigned char)byte <= ' ' || byte == 0x7f;
}

mr_bytes mr_trim_blanks(mr_bytes text)
{
    while (text.size && is_blank(text.data[0]))
        text = (mr_bytes){ text.data + 1, text.size - 1 };
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}
