/* host/wire.h: what a worker and its host say to each other: version 2 of Python's marshal format, which Python
 * reads and writes at the speed of C. Only None, booleans, integers, floats, str, bytes, tuples and lists occur.
 *
 * A decimal travels as its text; dates, timestamps and intervals as their integers; a struct as a tuple; and a map as a
 * list of keys and values in turn. */
#pragma once

#include "expr/value.h"

void mr_wire_put_null(mr_buf *out);
void mr_wire_put_int(mr_buf *out, int64_t number);
void mr_wire_put_text(mr_buf *out, mr_bytes text); /* What is not UTF-8 becomes U+FFFD. */
void mr_wire_put_bytes(mr_buf *out, mr_bytes data);
size_t mr_wire_put_tuple(mr_buf *out, size_t count); /* Its items follow. Returns where it starts. */
void mr_wire_set_count(mr_buf *out, size_t tuple, size_t count);
void mr_wire_put_value(mr_buf *out, const mr_type *type, const mr_value *value);
void mr_wire_put_row(mr_buf *out, const mr_type *schema, const mr_value *row);

/* A host runs users' code, so nothing that it sends is trusted. After a mismatch, every read gives zero. */
typedef struct {
    mr_bytes rest;
    bool broken;
} mr_host_wire;

int64_t mr_wire_take_int(mr_host_wire *in);
mr_bytes mr_wire_take_bytes(mr_host_wire *in); /* Or text. Borrowed. */
size_t mr_wire_take_tuple(mr_host_wire *in);   /* Or list. Returns the count of the items that follow. */
mr_bytes mr_wire_skip(mr_host_wire *in);       /* Returns all that it passed. */

/* Borrows strings. A number that is too large for any type of its kind breaks the reading. */
mr_value mr_wire_take_value(mr_host_wire *in, const mr_type *type, mr_arena *arena);
