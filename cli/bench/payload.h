/* cli/bench/payload.h: a record's text, from a template such as {"id":{{id}},"card":"card-{{random:1000}}"}. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct mr_payload mr_payload;

const mr_payload *mr_payload_compile(mr_arena *arena, const char *flag, mr_bytes template, mr_error *err);
bool mr_payload_has_id(const mr_payload *payload);
void mr_payload_write(const mr_payload *payload, int64_t id, int64_t time_us, mr_buf *out); /* Replaces `out`. */

/* The whole number, quoted or not, after the first `"name":` in JSON text. `quoted_name` has the quotes. */
MR_MUST_USE bool mr_payload_find_id(mr_bytes text, mr_bytes quoted_name, int64_t *id);
