/* expr/text/regex.h: Java's regular expressions, translated for PCRE2 and compiled to machine code.
 * Threads: a compiled regex is shared. A thread runs one search at a time, and never yields during it. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* A search gives up after MR_REGEX_STEPS_MAX steps from one starting position, plus some for each byte of the text.
 * That limit starts again at each position, so a search of a long text also has a time limit. */
enum { MR_REGEX_STEPS_MAX = 1000000, MR_REGEX_STEPS_PER_BYTE = 16, MR_REGEX_TIME_MAX_MS = 1000 };
enum { MR_REGEX_STACK_MAX_MB = 8, MR_REGEX_SIZE_MAX = 32768, MR_REGEX_GROUPS_MAX = 255, MR_REGEX_LOOKBEHINDS_MAX = 16 };

typedef struct mr_regex mr_regex;

/* Both give NULL after a USAGE error. The second is for patterns that come with the row: it keeps a few for each
 * thread, and what it returns lasts until the thread's next call. */
const mr_regex *mr_regex_compile(mr_arena *arena, mr_bytes pattern, mr_error *err);
const mr_regex *mr_regex_cached(mr_bytes pattern, mr_error *err);

int mr_regex_group_count(const mr_regex *regex);
int mr_regex_group_named(const mr_regex *regex, mr_bytes name); /* Or -1. */

typedef struct {
    const mr_regex *regex;
    mr_bytes text;     /* Valid UTF-8. */
    size_t start, end; /* Of the last match. */
    bool gave_up;      /* Why mr_regex_matcher_find was false, if not for want of a match. */
    size_t next;
    int64_t spent_ns, checked_ns;
    size_t lookbehind_ends[MR_REGEX_LOOKBEHINDS_MAX];
} mr_regex_matcher;

static inline void mr_regex_matcher_begin(mr_regex_matcher *search, const mr_regex *regex, mr_bytes text)
{
    memset(search, 0, offsetof(mr_regex_matcher, lookbehind_ends));
    search->regex = regex;
    search->text = text;
}

bool mr_regex_matcher_find(mr_regex_matcher *search);
mr_bytes mr_regex_matcher_group(const mr_regex_matcher *search, int group); /* Empty if it took no part in the match. */
