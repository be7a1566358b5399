/* connectors/printable.h: makes users' text safe to show on a terminal. */
#pragma once

#include "base/buf.h"

/* Writes control characters (but for those in `kept`), marks that turn the direction of writing and bytes that are not
 * UTF-8 as escapes, which are JSON's where it has one. */
void mr_append_printable(mr_buf *out, mr_bytes text, const char *kept);
