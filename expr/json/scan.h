/* expr/json/scan.h: reads JSON one token at a time, in place and in a single pass.
 *
 * This is a scanner of our own because Spark's JSON is wider than the standard's (single quotes, NaN, anything after
 * the value), and because a record is read where its client left it, with no padded copy and no index built first.
 *
 *   for (size_t i = 0; mr_json_next_member(scan, i, &name); i++)
 *       if (!mr_json_read_token(scan, &token) || !mr_json_skip_children(scan, &token)) …
 *
 * A call that meets malformed text returns false and sets `problem`. So check that after a loop. */
#pragma once

#include "expr/json/json.h"
#include "expr/json/plain.h"

enum { MR_JSON_DEPTH_MAX = 1000, MR_JSON_NUMBER_BYTES_MAX = 1000 };

typedef struct {
    const char *start, *at, *end;
    mr_arena *arena; /* For strings that hold escapes. */
    uint32_t allow;  /* MR_JSON_ALLOW_… */
    uint32_t depth;
    bool mended;         /* Set when a string was not UTF-8, and had bytes replaced. */
    const char *problem; /* What is wrong at `at`. */
} mr_json_scan;

typedef struct {
    mr_json_kind kind; /* Of an array or object, only the opening bracket has been read. */
    bool whole;        /* A number with neither fraction nor exponent. */
    mr_bytes text;     /* A string unescaped; anything else as written. */
    /* Most numbers have no exponent and fit 63 bits. They are converted as they are scanned, to unscaled / 10^scale. */
    bool converted;
    uint8_t scale;
    int64_t unscaled;
} mr_json_token;

static inline mr_json_scan mr_json_scan_of(mr_bytes text, uint32_t allow, mr_arena *arena)
{
    const char *start = text.size ? text.data : "";
    return (mr_json_scan){ .start = start, .at = start, .end = start + text.size, .arena = arena, .allow = allow };
}

bool mr_json_fail(mr_json_scan *scan, const char *problem);    /* Returns false. */
bool mr_json_explain(const mr_json_scan *scan, mr_error *err); /* `problem` as a RECORD error. Returns false. */

int mr_json_peek_past_space(mr_json_scan *scan);

/* The first byte of the next token, or -1 at the end. */
static inline int mr_json_peek(mr_json_scan *scan)
{
    if (MR_LIKELY(scan->at<scan->end && * scan->at> ' ' && *scan->at != '/'))
        return *scan->at;
    return mr_json_peek_past_space(scan);
}

MR_MUST_USE bool mr_json_read_token(mr_json_scan *scan, mr_json_token *token);
MR_MUST_USE bool mr_json_read_name(mr_json_scan *scan, mr_bytes *name); /* And its colon. */

static inline bool mr_json_read_colon(mr_json_scan *scan)
{
    if (MR_UNLIKELY(mr_json_peek(scan) != ':'))
        return mr_json_fail(scan, "a colon is missing");
    scan->at++;
    return true;
}

/* Moves to item `index` of the open array or object, or past its closing bracket. */
static inline bool mr_json_next(mr_json_scan *scan, size_t index, char closing)
{
    int byte = mr_json_peek(scan);
    if (byte == closing) {
        scan->at++;
        scan->depth--;
        return false;
    }
    if (index == 0)
        return true;
    if (MR_UNLIKELY(byte != ','))
        return mr_json_fail(scan, "a comma or closing bracket is missing");
    scan->at++;
    return true;
}

static inline bool mr_json_next_element(mr_json_scan *scan, size_t index)
{
    return mr_json_next(scan, index, ']');
}

static inline bool mr_json_next_member(mr_json_scan *scan, size_t index, mr_bytes *name)
{
    return mr_json_next(scan, index, '}') && mr_json_read_name(scan, name);
}

bool mr_json_skip_children(mr_json_scan *scan, const mr_json_token *token);
MR_MUST_USE bool mr_json_skip_value(mr_json_scan *scan);
MR_MUST_USE bool mr_json_take_value(mr_json_scan *scan, mr_bytes *raw); /* Skips it, and gives it as written. */
MR_MUST_USE bool mr_json_expect_end(mr_json_scan *scan);

/* Writes the value that starts with `token` as Spark would after reading it: no spaces, and 1.50 as 1.5.
 * With `escape_pairs`, characters past U+FFFF are written as two escapes, which is what it mostly does. */
MR_MUST_USE bool mr_json_copy(mr_json_scan *scan, const mr_json_token *token, bool escape_pairs, mr_buf *out);
/* Gives the value as mr_json_copy writes it, or a string without its quotes. */
MR_MUST_USE bool mr_json_as_text(mr_json_scan *scan, const mr_json_token *token, mr_value *out);

/* False unless it is a whole number that fits. */
MR_MUST_USE static inline bool mr_json_token_integer(const mr_json_token *token, int64_t *out)
{
    *out = token->unscaled;
    return token->whole && token->converted;
}

MR_MUST_USE bool mr_json_non_numeric(mr_bytes text, double *out);   /* NaN, -Infinity, +INF… */
double mr_json_token_real(const mr_json_token *token, bool single); /* Of a number. */

#define MR_REPLACEMENT_UTF8 "\xEF\xBF\xBD"
#define MR_BYTE_ORDER_MARK "\xEF\xBB\xBF"

static inline mr_bytes mr_without_byte_order_mark(mr_bytes text)
{
    size_t size = sizeof MR_BYTE_ORDER_MARK - 1;
    if (text.size >= size && memcmp(text.data, MR_BYTE_ORDER_MARK, size) == 0)
        return (mr_bytes){ text.data + size, text.size - size };
    return text;
}
