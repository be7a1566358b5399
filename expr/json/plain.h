/* expr/json/plain.h: the commonest spellings of JSON's tokens, read by a bare pointer and with no token built.
 *
 * A reader returns the end of what it has read, or NULL for any other spelling, right or wrong. The caller then asks
 * the scanner (scan.h), which alone knows of errors and of Spark's extensions. Nothing here looks past `end`. */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "expr/numbers/numerals.h"

#define MR_INLINE static inline __attribute__((always_inline))

/* Sixteen bytes, which the compiler keeps in a vector register on any processor that has one. */
typedef signed char mr_json_bytes __attribute__((vector_size(16)));
typedef uint64_t mr_json_words __attribute__((vector_size(16)));

/* Plain bytes are the ASCII that stands for itself in a string. Flipping one bit brings the quote next to the control
 * characters, so that one signed comparison finds them all, and what is not ASCII too. */
#define MR_JSON_IS_PLAIN(bytes) ((((bytes) ^ 2) > ' ') & ((bytes) != '\\'))

MR_INLINE mr_json_words mr_json_load(const char *at)
{
    mr_json_words words;
    memcpy(&words, at, sizeof words);
    return words;
}

/* How many of the sixteen bytes come before the first that is not plain. */
MR_INLINE size_t mr_json_count_plain(mr_json_words words)
{
    mr_json_bytes bytes = (mr_json_bytes)words;
#ifdef __SSE2__
    __m128i plain = _mm_andnot_si128((__m128i)(bytes == '\\'), (__m128i)((bytes ^ 2) > ' '));
    return (unsigned)__builtin_ctz(~(unsigned)_mm_movemask_epi8(plain));
#else
    mr_json_words flags = ~(mr_json_words)MR_JSON_IS_PLAIN(bytes);
    return flags[0] ? __builtin_ctzll(flags[0]) / 8 : flags[1] ? 8 + __builtin_ctzll(flags[1]) / 8 : 16;
#endif
}

const char *mr_json_skip_long_plain(const char *at, const char *end);  /* The 16 bytes before `at` are plain. */
const char *mr_json_skip_short_plain(const char *at, const char *end); /* Fewer than 16 bytes are left. */

MR_INLINE const char *mr_json_skip_plain(const char *at, const char *end)
{
    if (MR_UNLIKELY(end - at < 16))
        return mr_json_skip_short_plain(at, end);
    size_t count = mr_json_count_plain(mr_json_load(at));
    return count < 16 ? at + count : mr_json_skip_long_plain(at + 16, end);
}

/* The size of the character at `at`, which is not ASCII, or 0 if that is not UTF-8. */
static inline size_t mr_json_character_size(const char *at, const char *end)
{
    const uint8_t *bytes = (const uint8_t *)at;
    if (end - at < 2 || (bytes[1] & 0xC0) != 0x80)
        return 0;
    if (bytes[0] < 0xE0)
        return bytes[0] >= 0xC2 ? 2 : 0;
    /* The first two bytes tell an overlong form, a surrogate, and what is past U+10FFFF. */
    unsigned lead = bytes[0] << 8 | bytes[1];
    if (end - at < 3 || (bytes[2] & 0xC0) != 0x80)
        return 0;
    if (lead < 0xF000)
        return lead >= 0xE0A0 && (lead < 0xEDA0 || lead >= 0xEE00) ? 3 : 0;
    return lead >= 0xF090 && lead < 0xF490 && end - at >= 4 && (bytes[3] & 0xC0) == 0x80 ? 4 : 0;
}

/* Skips all that stands for itself in a string: plain bytes and valid UTF-8. */
const char *mr_json_skip_unescaped(const char *at, const char *end);

const char *mr_json_finish_string(const char *at, const char *end); /* mr_json_plain_string, from inside the string. */

/* A string with no escapes. Its text is all but the first and last byte. */
MR_INLINE const char *mr_json_plain_string(const char *at, const char *end)
{
    if (MR_UNLIKELY(at == end || *at != '"'))
        return NULL;
    if (MR_UNLIKELY(end - ++at <= 16))
        return mr_json_finish_string(at, end);
    at += mr_json_count_plain(mr_json_load(at));
    return MR_LIKELY(*at == '"') ? at + 1 : mr_json_finish_string(at, end);
}

typedef struct {
    int64_t unscaled;
    size_t digits, scale;
    bool negative; /* Even if it is zero. */
} mr_json_number;

/* A number with no exponent that fits 63 bits, inside an array or object. */
MR_INLINE const char *mr_json_plain_number(const char *at, const char *end, mr_json_number *out)
{
    uint64_t magnitude = 0;
    out->negative = at < end && *at == '-';
    const char *first = at + out->negative;
    at = mr_read_digits(first, end, &magnitude);
    out->digits = at - first;
    out->scale = 0;
    if (MR_UNLIKELY(at == first || at == end || (*first == '0' && out->digits > 1)))
        return NULL;
    if (*at == '.') {
        const char *fraction = at + 1;
        at = mr_read_fraction(fraction, end, &magnitude);
        out->scale = at - fraction;
        out->digits += out->scale;
        if (MR_UNLIKELY(at == fraction || at == end || out->digits >= MR_WORD_DIGITS_MAX))
            return NULL;
    }
    if (MR_UNLIKELY((*at | ' ') == 'e' || out->digits > MR_WORD_DIGITS_MAX || magnitude > INT64_MAX))
        return NULL;
    out->unscaled = out->negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return at;
}

/* null, true or false. */
MR_INLINE const char *mr_json_plain_word(const char *at, const char *end, mr_bytes word)
{
    if ((size_t)(end - at) <= word.size || memcmp(at, word.data, word.size) != 0)
        return NULL;
    at += word.size;
    return *at == ',' || *at == '}' || *at == ']' || *at == '\n' ? at : NULL;
}

/* Many writers put one space after a comma or colon. */
MR_INLINE const char *mr_json_past_one_space(const char *at, const char *end)
{
    return at < end && *at == ' ' ? at + 1 : at;
}

/* False unless both operands are exact, so that the one division rounds correctly. */
static inline bool mr_json_exact_real(int64_t unscaled, size_t scale, bool single, double *out)
{
    int64_t limit = INT64_C(1) << (single ? 24 : 53), divisor = (int64_t)mr_powers_of_ten[scale];
    if (unscaled <= -limit || unscaled >= limit || (single && scale > 10))
        return false;
    *out = single ? (float)unscaled / (float)divisor : (double)unscaled / (double)divisor;
    return true;
}
