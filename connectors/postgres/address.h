/* connectors/postgres/address.h: where a jdbc table is. Its `url` and the driver's properties become libpq's
 * parameters, and its `dbtable` a quoted name. */
#pragma once

#include "connectors/options.h"

typedef struct {
    const char **keywords, **values; /* A later one wins. */
    uint32_t count;
    const char *search_path; /* Or NULL. */
    int64_t timeout_s;       /* For connecting. */
} mr_pg_address;

extern const mr_option_spec mr_pg_property_options[];

MR_MUST_USE bool mr_pg_address_of(const mr_table *table, mr_arena *arena, mr_pg_address *out, mr_error *err);

/* Both parts are quoted. As in SQL, one that is a plain word without quotes is taken in lower case. */
typedef struct {
    const char *schema; /* With its dot, or "". */
    const char *whole;
} mr_pg_name;

mr_pg_name mr_pg_name_of(const char *dbtable, mr_arena *arena);
const char *mr_pg_quote(const char *identifier, mr_arena *arena);

/* The index of the very name, or else of the only one in another letter case. Otherwise it fails with -1. */
int mr_pg_find_column(const mr_table *table, const char *const *names, int count, const char *name, mr_error *err);
