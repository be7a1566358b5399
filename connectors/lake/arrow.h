/* connectors/lake/arrow.h: rows as the buffers of Arrow's columnar format, inside a host's messages, so that Python
 * touches no single value. A column is a tuple of its length, its validity bitmap, and then:
 *
 *   a fixed width     its values            a string or binary   its 32-bit offsets and its bytes
 *   a struct          a column per field    an array             its offsets and a column of elements
 *   void              nothing               a map                its offsets, a column of keys and one of values
 *
 * An empty bitmap says that no value is null. Numbers are in the machine's byte order. */
#pragma once

#include "host/marshal.h"

void mr_arrow_put_column(mr_buf *out, const mr_type *type, const mr_value *values, size_t count, mr_arena *scratch);

/* Borrows strings. Gives NULL, and breaks the reading, if the column is malformed or a decimal has too many digits. */
const mr_value *mr_arrow_take_column(mr_marshal_reader *in, const mr_type *type, mr_arena *arena, size_t *count);
