/* host/marshal.h: what a worker and its host say to each other: version 2 of Python's marshal format, which Python
 * reads and writes at the speed of C. Only None, booleans, integers, floats, str, bytes, tuples and lists occur.
 *
 * A decimal travels as its text; dates, timestamps and intervals as their integers; a struct as a tuple; and a map as a
 * list of keys and values in turn. */
#pragma once

#include "expr/value.h"

void mr_marshal_put_null(mr_buf *out);
void mr_marshal_put_int(mr_buf *out, int64_t number);
void mr_marshal_put_text(mr_buf *out, mr_bytes text); /* What is not UTF-8 becomes U+FFFD. */
void mr_marshal_put_bytes(mr_buf *out, mr_bytes data);
size_t mr_marshal_put_tuple(mr_buf *out, size_t count); /* Its items follow. Returns where it starts. */
void mr_marshal_set_count(mr_buf *out, size_t tuple, size_t count);
void mr_marshal_put_value(mr_buf *out, const mr_type *type, const mr_value *value);
void mr_marshal_put_row(mr_buf *out, const mr_type *schema, const mr_value *row);

/* A host runs users' code, so nothing that it sends is trusted. After a mismatch, every read gives zero. */
typedef struct {
    mr_bytes rest;
    bool broken;
} mr_marshal_reader;

int64_t mr_marshal_take_int(mr_marshal_reader *in);
mr_bytes mr_marshal_take_bytes(mr_marshal_reader *in); /* Or text. Borrowed. */
size_t mr_marshal_take_tuple(mr_marshal_reader *in);   /* Or list. Returns the count of the items that follow. */
mr_bytes mr_marshal_skip(mr_marshal_reader *in);       /* Returns all that it passed. */

/* Borrows strings. A number that is too large for any type of its kind breaks the reading. */
mr_value mr_marshal_take_value(mr_marshal_reader *in, const mr_type *type, mr_arena *arena);
