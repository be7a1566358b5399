/* base/markup.h: users' text inside XML or HTML. */
#pragma once

#include "base/buf.h"

/* Safe as content and in a quoted attribute. Control characters, which XML forbids, become spaces. */
static inline void mr_markup_append(mr_buf *out, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&\"'", *text))
            mr_buf_printf(out, "&#%d;", *text);
        else
            mr_buf_byte(out, (unsigned char)*text < ' ' ? ' ' : *text);
}
