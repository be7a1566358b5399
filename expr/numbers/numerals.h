/* expr/numbers/numerals.h: decimal digits read and written eight at a time, in one word.
 * A reader never looks past `end`. A writer needs MR_NUMERAL_ROOM bytes at `at`, and may change some past its result.
 */
#pragma once

#include "base/base.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's lowest byte must be its first");

#define MR_EACH_BYTE(byte) (UINT64_MAX / 255 * (byte))

enum { MR_NUMERAL_ROOM = 40, MR_WORD_DIGITS_MAX = 19 };

extern const uint64_t mr_powers_of_ten[MR_WORD_DIGITS_MAX + 1];
extern const char mr_digit_pairs[200]; /* 000102…99 */

static inline uint64_t mr_load_word(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Nonzero in the first byte that is above 9, and zero in those before it. Adding 6 carries into a byte's high half. */
static inline uint64_t mr_bytes_above_nine(uint64_t word)
{
    return (word | (word + MR_EACH_BYTE(6))) & MR_EACH_BYTE(0xF0);
}

/* Each multiplication joins neighbours: digits into pairs, pairs into fours, and the fours into one. */
static inline uint64_t mr_join_digits(uint64_t digits)
{
    uint64_t pairs = digits * (1 + (10 << 8)) >> 8 & UINT64_C(0x00FF00FF00FF00FF);
    uint64_t fours = pairs * (1 + (100 << 16)) >> 16 & UINT64_C(0x0000FFFF0000FFFF);
    return fours * (1 + (UINT64_C(10000) << 32)) >> 32;
}

/* The reverse, for a number below 10^8. The multiplications and shifts divide each part by 100, and then by 10. */
static inline uint64_t mr_split_digits(uint32_t number)
{
    uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & UINT64_C(0x0000007F0000007F);
    uint64_t pairs = (fours << 16) - hundreds * ((100 << 16) - 1);
    uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000F000F000F000F);
    return (pairs << 8) - tens * ((10 << 8) - 1);
}

/* Appends the digits at `at` to *number, which may wrap, and returns their end. */
static inline const char *mr_read_digits(const char *at, const char *end, uint64_t *number)
{
    for (; MR_LIKELY(end - at >= 8); at += 8) {
        uint64_t digits = mr_load_word(at) ^ MR_EACH_BYTE('0'), others = mr_bytes_above_nine(digits);
        if (others) {
            unsigned count = (unsigned)__builtin_ctzll(others) / 8;
            if (count)
                *number = *number * mr_powers_of_ten[count] + mr_join_digits(digits << (64 - 8 * count));
            return at + count;
        }
        *number = *number * 100000000 + mr_join_digits(digits);
    }
    for (unsigned digit; at < end && (digit = *at - '0') <= 9; at++)
        *number = *number * 10 + digit;
    return at;
}

/* The same, for a fraction. Most have two or three digits, and as many in every record. */
static inline __attribute__((always_inline)) const char *mr_read_fraction(const char *at, const char *end,
                                                                          uint64_t *number)
{
    if (MR_LIKELY(end - at >= 4)) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++, at++) {
            uint64_t digit = (uint8_t)*at - (uint64_t)'0';
            if (digit > 9)
                return at;
            *number = *number * 10 + digit;
        }
    }
    return mr_read_digits(at, end, number);
}

/* Writes what mr_split_digits gave, less its first few digits. */
static inline char *mr_put_split(char *at, uint64_t digits, unsigned skipped)
{
    uint64_t text = (digits | MR_EACH_BYTE('0')) >> 8 * skipped;
    memcpy(at, &text, sizeof text);
    return at + 8 - skipped;
}

/* How many zeros may be left off the front while `kept` digits remain, which are from 1 to 8. */
static inline unsigned mr_leading_zeros(uint64_t digits, unsigned kept)
{
    return (unsigned)__builtin_ctzll(digits | UINT64_C(1) << (64 - 8 * kept)) / 8;
}

char *mr_put_long_unsigned(char *at, uint64_t number); /* For 10^8 or more. */

static inline char *mr_put_unsigned(char *at, uint64_t number)
{
    if (number >= 100000000)
        return mr_put_long_unsigned(at, number);
    uint64_t digits = mr_split_digits((uint32_t)number);
    return mr_put_split(at, digits, mr_leading_zeros(digits, 1));
}

static inline char *mr_put_integer(char *at, int64_t number)
{
    *at = '-';
    return mr_put_unsigned(at + (number < 0), number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static inline char *mr_put_pair(char *at, size_t below_100)
{
    memcpy(at, &mr_digit_pairs[2 * below_100], 2);
    return at + 2;
}

char *mr_put_decimal(char *at, int64_t unscaled, unsigned scale); /* The scale is below 8. */
char *mr_put_real(char *at, double finite, bool single);          /* As Java: 1.0, 1.0E10. */
