/* expr/text/utf8.h: text by the character. Any bytes are safe to pass, and Spark has two ways with malformed ones.
 * Counting and cutting trust each lead byte. Decoding gives U+FFFD for each malformed run, as Java does. */
#pragma once

#include "base/buf.h"

enum { MR_REPLACEMENT_CHARACTER = 0xFFFD, MR_MALFORMED = -1 };

/* The size of the character that starts at `at`, which is inside the text. */
static inline size_t mr_utf8_step(mr_bytes text, size_t at)
{
    unsigned char lead = text.data[at];
    size_t size = lead < 0xC2 || lead > 0xF4 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    return MR_MIN(size, text.size - at);
}

static inline mr_bytes mr_bytes_slice(mr_bytes text, size_t from, size_t to)
{
    return from < to ? (mr_bytes){ text.data + from, to - from } : MR_BYTES("");
}

static inline mr_bytes mr_bytes_from(mr_bytes text, size_t from)
{
    return mr_bytes_slice(text, from, text.size);
}

/* Where `needle` next occurs, at or after `from`; or SIZE_MAX. */
size_t mr_bytes_find(mr_bytes text, size_t from, mr_bytes needle);

/* Whether the text is one of the words in "YEAR|YYYY|YY", in any letter case. */
bool mr_bytes_among(mr_bytes text, const char *words);

bool mr_utf8_is_ascii(mr_bytes text);
bool mr_utf8_is_valid(mr_bytes text);
size_t mr_utf8_count(mr_bytes text);
size_t mr_utf8_skip(mr_bytes text, size_t at, size_t count); /* The offset `count` characters on, or the end. */

/* SQL's substring, in characters or in bytes. A position counts from 1, or from the end if it is negative. */
mr_bytes mr_substring(mr_bytes text, bool in_bytes, int64_t position, int64_t count);

/* The code point at *at, which is inside the text, or MR_MALFORMED. Moves *at past it. */
int32_t mr_utf8_decode(mr_bytes text, size_t *at);
int32_t *mr_utf8_decode_all(mr_arena *arena, mr_bytes text, size_t *count); /* With U+FFFD for what is malformed. */
void mr_utf8_append(mr_buf *out, int32_t code_point);                       /* U+FFFD for MR_MALFORMED. */
mr_bytes mr_utf8_repair(mr_arena *arena, mr_bytes text);                    /* The text itself if it is valid. */
