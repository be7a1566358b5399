/* connectors/files/header.h: finds a CSV file's header, and from it the separator and which field is which column. */
#pragma once

#include "connectors/formats/format.h"

/* It starts zeroed but for `codec`. Once `settled` it no longer changes, and other threads may read it. */
typedef struct {
    const mr_codec *codec; /* The table's, or a copy with this file's separator, padding and decimal mark. */
    bool settled;
    uint32_t *places;     /* The field of each column; NULL if they are in order. */
    uint32_t field_count; /* How many fields a row must have. */
    uint32_t width;       /* A row may have this many fields, if the extra ones are empty, as the header's are. */
    mr_bytes text;        /* The header's line, if there is one. */
    uint32_t titles;      /* How many lines lie above the header. */
    mr_error *problem;    /* Why none of the file can be read. */
} mr_csv_header;

/* Offers the file's records in turn. Returns whether this one is a row: not a title, header, comment or empty one.
 * `below` is as much of the text right after it as has come. What the header keeps goes in the arena. */
bool mr_csv_header_offer(mr_csv_header *header, const char *file, mr_bytes record, mr_bytes below, mr_arena *arena);
void mr_csv_header_end(mr_csv_header *header, const char *file, mr_arena *arena);

/* NULL, with a RECORD error, if the record is bad. */
const mr_value *mr_csv_header_decode(const mr_csv_header *header, mr_bytes record, mr_arena *arena, mr_error *err);

/* The line that a written file starts with. It is empty unless the table has the option `header`. */
mr_bytes mr_csv_header_line(const mr_codec *codec, mr_arena *arena);

/* Whether rows with that header may be added to a file that has this start. */
MR_MUST_USE bool mr_file_check_header(const char *path, mr_bytes header, mr_bytes start, mr_error *err);
