/* rt/tables/side_tables.h: the broadcast sides of a graph's TABLE_JOIN nodes: one copy of each, shared by the workers.
 * Each is filled by a small job of its own, so loading and refreshing never pause the stream. */
#pragma once

#include "rt/job.h"
#include "rt/tables/broadcast_rows.h"

typedef struct mr_side_tables mr_side_tables;

/* Loads them all, lookup tables up to their end, and keeps them fresh. A later failure that must stop the pipeline
 * goes to the owner, whose config this is. *out stays NULL if the graph joins no table. */
MR_MUST_USE bool mr_side_tables_open(const mr_graph *graph, const mr_job_config *config, mr_job_link owner,
                                     mr_side_tables **out, mr_error *err);

/* One join's table, as the workers read it: enter the RCU, and then load `rows`. */
typedef struct mr_side_table {
    mr_rcu rcu; /* With a reader for each worker. */
    mr_broadcast_rows *_Atomic rows;
    _Atomic bool is_stale; /* The last refresh failed. */
} mr_side_table;

void mr_side_tables_list(const mr_side_tables *tables, const mr_side_table **by_node); /* Sets those of the joins. */

/* Loads again every side that reads this table. */
MR_MUST_USE bool mr_side_tables_reload(mr_side_tables *tables, const mr_table *table, mr_error *err);

MR_MUST_USE bool mr_side_tables_settle(mr_side_tables *tables); /* mr_job_settle, for the lookup tables' jobs. */
void mr_side_tables_close(mr_side_tables *tables);              /* After the owner's workers have ended. */
