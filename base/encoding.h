/* base/encoding.h: bytes as text: Base64, hexadecimal and UUIDs. */
#pragma once

#include "base/buf.h"

void mr_base64_encode(mr_buf *out, mr_bytes data); /* On one line. */
/* White space is skipped, and padding may be left out. */
MR_MUST_USE bool mr_base64_decode(mr_buf *out, mr_bytes text);
void mr_base64_make_url_safe(char *text); /* In place: "+" becomes "-", "/" becomes "_", and the padding is cut off. */

#define MR_HEX_SMALL "0123456789abcdef"
#define MR_HEX_CAPITALS "0123456789ABCDEF"
mr_bytes mr_hex_encode(mr_arena *arena, mr_bytes data, const char *digits); /* A terminator follows the result. */

/* The value of a hexadecimal digit, or -1. */
static inline int mr_hex_value(int32_t c)
{
    return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

enum { MR_UUID_BYTES = 16 };
/* MR_UUID_BYTES as 8-4-4-4-12 digits in lower case. A terminator follows the result. */
mr_bytes mr_uuid_format(mr_arena *arena, const void *uuid);
