/* expr/text/regex_syntax.h: reads a Java regular expression, and writes one that means the same to PCRE2.
 * The two look alike but differ in flags, line ends, case, classes and escapes, and PCRE2 takes much that Java refuses.
 * So nothing is passed through: each piece is parsed and spelled out, with the flags worked into it.
 *
 *   (?i)a[b-d&&[^c]].      becomes      [Aa](?:(?=[b-dB-D])[^cC])[^\n\r\x{85}\x{2028}\x{2029}] */
#pragma once

#include "expr/text/regex.h"

/* The numbers of callouts. Each lookbehind of varying length has a MARK and a CHECK of its own. */
enum { MR_CALLOUT_TIME, MR_CALLOUT_MARK, MR_CALLOUT_CHECK = MR_CALLOUT_MARK + MR_REGEX_LOOKBEHINDS_MAX };

typedef struct {
    const char *source;
    mr_bytes fixed_text; /* Not empty if the pattern is nothing but this. */
    int group_count;
    const char **group_names; /* From group 1. NULL for one that has none. */
    bool has_callouts;
} mr_regex_translation;

/* Returns NULL, or what is wrong as a sentence. */
const char *mr_regex_translate(mr_arena *arena, mr_bytes pattern, mr_regex_translation *out);
int mr_regex_find_name(const mr_regex_translation *translation, mr_bytes name); /* Or -1. */

/* The rest is between regex_syntax.c, which reads the structure, and regex_class.c, which reads single characters. */

enum { MR_REGEX_END = -1, MR_REGEX_QUOTED = 1 << 24 /* Added to a code point that stood between \Q and \E. */ };
enum { MR_REGEX_DEPTH_MAX = 60 };

typedef struct {
    bool any_case, unicode_case, unicode_classes, multiline, dot_all, unix_lines, comments;
} mr_regex_flags;

typedef struct {
    mr_arena *arena;
    const int32_t *text;
    size_t size, at;
    mr_regex_flags flags;
    int depth;
    const char *problem;
} mr_regex_reader;

/* regex_reader.c. These pass over white space and comments, under (?x). After a problem, there is only MR_REGEX_END. */
int32_t mr_regex_peek(mr_regex_reader *reader);
int32_t mr_regex_take(mr_regex_reader *reader);
bool mr_regex_accept(mr_regex_reader *reader, int32_t wanted);
int32_t mr_regex_take_raw(mr_regex_reader *reader); /* For the character after a backslash. */
void mr_regex_refuse(mr_regex_reader *reader, const char *problem);

/* Each writes one item, which matches one character. */
void mr_regex_put_literal(mr_regex_reader *reader, mr_buf *out, int32_t c);
void mr_regex_put_class(mr_regex_reader *reader, mr_buf *out); /* After its "[". */
/* After a backslash and `letter`. Returns the code point if that is what the escape names, or else -1. */
int32_t mr_regex_put_escape(mr_regex_reader *reader, mr_buf *out, int32_t letter);
