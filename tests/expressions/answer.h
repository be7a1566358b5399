/* tests/expressions/answer.h: millrace's answer to one scalar expression, in the form of the conformance cases. */
#pragma once

#include "expr/json/json.h"

typedef struct {
    bool at_run_time; /* Literals are moved into the columns of a row, wherever the expression allows. */
    bool legacy;      /* spark.sql.ansi.enabled = false */
    const char *zone; /* spark.sql.session.timeZone, or NULL. */
} answer_options;

typedef struct {
    const char *error; /* Its class, or NULL if there was none. */
    const char *message;
    const char *type;
    mr_value text; /* CAST(… AS STRING). */
    uint32_t columns;
} answer;

answer answer_expression(mr_arena *arena, const char *sql, answer_options options);

/* Whether it is what a line of a conformance file expects. */
bool answer_matches(const answer *given, const mr_json *expected);

void answer_write_json(mr_buf *out, const answer *given);
