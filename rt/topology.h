/* rt/topology.h: a graph cut into stages at its exchanges. Read-only once built; every worker runs every stage.
 *
 *   stage 0: payments ─┬─ watermark ─ filter ─► edge ─► stage 1: aggregate ─ project ─ sink
 *                      └─ project ─ sink
 *
 * A node has one consumer, so what follows each of a stage's heads is a straight chain, to a sink or an edge. */
#pragma once

#include "sql/plan.h"

/* Begins the operator id that stands in for a keyed operator which buffers one step, and so holds no state. */
#define MR_STATELESS_OPERATOR_ID '#'

typedef enum {
    MR_STAGE_SOURCE, /* Reads a table, or VALUES. */
    MR_STAGE_KEYED,
    MR_STAGE_SYSTEM, /* system.late or system.rejected, fed by the stages of its own worker. */
} mr_stage_kind;

typedef struct {
    uint32_t index;
    mr_stage_kind kind;
    const mr_input *input; /* NULL for VALUES and keyed stages. */
    const mr_node **heads; /* The input's scans; or the one keyed or VALUES node. */
    uint32_t head_count;
    uint32_t state_index; /* KEYED: its place among the operator ids. */
    uint32_t *edges_in;   /* Indexes of the edges that lead to it. */
    uint32_t edge_in_count;
    bool *upstream; /* By stage index: whether anything from there can reach it. */
} mr_stage_plan;

typedef struct {
    uint32_t from, to; /* Stage indexes, from < to. */
    bool carries_rows; /* Otherwise only watermarks, barriers and the ends of steps. */
    bool local;        /* Each worker sends only to itself. */
} mr_edge;

typedef struct {
    mr_arena arena;
    const mr_graph *graph;
    const mr_node **consumers; /* By node id. */
    mr_stage_plan *stages;
    mr_edge *edges;
    const char **operator_ids; /* Of the keyed stages. */
    uint32_t stage_count, edge_count, operator_id_count;
    const mr_stage_plan *late, *rejected; /* NULL unless a query reads it. */
    bool has_clock_timers;
} mr_topology;

void mr_topology_build(mr_topology *topology, const mr_graph *graph);
void mr_topology_free(mr_topology *topology);

uint32_t mr_topology_stage_of(const mr_topology *topology, const mr_node *keyed);

bool mr_takes_record_times(const mr_node *node);                                 /* See rt/time/record_times.h. */
bool mr_edge_carries_progress(const mr_topology *topology, const mr_edge *edge); /* See rt/time/reorder.h. */
