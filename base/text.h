/* base/text.h: reading the small values of options and settings, and suggesting names. Letter case never matters. */
#pragma once

#include "base/base.h"

MR_MUST_USE bool mr_parse_bool(const char *text, bool *out);
MR_MUST_USE bool mr_parse_int(const char *text, int64_t *out);
MR_MUST_USE bool mr_parse_size(const char *text, int64_t *bytes);  /* "0", "64k", "256MB", "1.5 GiB": powers of 1024. */
MR_MUST_USE bool mr_parse_duration(const char *text, int64_t *us); /* "0", "100ms", "1.5s", "2 hours 30 minutes". */

/* Finds the name that a typo meant: set `wanted`, offer every candidate, read `best` (NULL if none is near). */
typedef struct {
    const char *wanted, *best;
    size_t distance;
} mr_nearest;

void mr_nearest_offer(mr_nearest *nearest, const char *candidate);

const char *mr_environment(const char *name, const char *otherwise); /* An empty variable counts as unset. */
