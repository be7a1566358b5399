/* expr/time/cursor.h: the small steps of reading and writing times as text. Reading consumes the front of `rest`. */
#pragma once

#include <strings.h>

#include "base/buf.h"

static inline void mr_cursor_skip(mr_bytes *rest, size_t count)
{
    if (count)
        *rest = (mr_bytes){ rest->data + count, rest->size - count };
}

static inline bool mr_cursor_char(mr_bytes *rest, char wanted)
{
    bool found = rest->size && rest->data[0] == wanted;
    mr_cursor_skip(rest, found);
    return found;
}

/* In any letter case. */
static inline bool mr_cursor_word(mr_bytes *rest, const char *word)
{
    size_t size = strlen(word);
    bool found = size <= rest->size && strncasecmp(rest->data, word, size) == 0;
    mr_cursor_skip(rest, found ? size : 0);
    return found;
}

static inline bool mr_cursor_spaces(mr_bytes *rest)
{
    size_t before = rest->size;
    while (rest->size && (unsigned char)rest->data[0] <= ' ')
        mr_cursor_skip(rest, 1);
    return rest->size < before;
}

/* -1 after a minus; 1 after a plus, or when there is no sign. */
static inline int mr_cursor_sign(mr_bytes *rest)
{
    return !mr_cursor_char(rest, '+') && mr_cursor_char(rest, '-') ? -1 : 1;
}

/* How many digits come next, counting no more than `most`. */
static inline size_t mr_cursor_count_digits(mr_bytes rest, size_t most)
{
    size_t count = 0;
    while (count < most && count < rest.size && (unsigned char)(rest.data[count] - '0') <= 9)
        count++;
    return count;
}

/* From `least` to `most` digits, and `most` is no more than 18. */
static inline bool mr_cursor_number(mr_bytes *rest, size_t least, size_t most, int64_t *number)
{
    size_t count = mr_cursor_count_digits(*rest, most);
    if (count < least)
        return false;
    *number = 0;
    for (size_t i = 0; i < count; i++)
        *number = *number * 10 + (rest->data[i] - '0');
    mr_cursor_skip(rest, count);
    return true;
}

/* Up to `most` digits after a decimal point, cut to microseconds. Returns how many there were. */
static inline size_t mr_cursor_fraction(mr_bytes *rest, size_t most, int64_t *us)
{
    size_t count = mr_cursor_count_digits(*rest, most);
    *us = 0;
    for (size_t i = 0; i < 6; i++)
        *us = *us * 10 + (i < count ? rest->data[i] - '0' : 0);
    mr_cursor_skip(rest, count);
    return count;
}

/* With zeros in front, up to `width` digits. */
static inline void mr_put_digits(mr_buf *out, uint64_t number, size_t width)
{
    size_t count = 1;
    for (uint64_t rest = number; rest > 9; rest /= 10)
        count++;
    count = MR_MAX(count, width);
    char *digits = mr_buf_reserve(out, count);
    out->size += count;
    for (; count; number /= 10)
        digits[--count] = (char)('0' + number % 10);
}

/* A point and the fraction of a second, with no zeros at its end. Nothing for zero. */
static inline void mr_put_fraction(mr_buf *out, uint64_t us)
{
    if (!us)
        return;
    mr_buf_byte(out, '.');
    mr_put_digits(out, us, 6);
    while (out->data[out->size - 1] == '0')
        out->size--;
}
