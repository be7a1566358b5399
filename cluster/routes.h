/* cluster/routes.h: how rows reach each keyed stage of a graph that a cluster runs. Read-only once planned.
 * A repartition topic is a keyed stage with its topic, and a shuffle edge is one of the edges that lead to it. */
#pragma once

#include "connectors/kafka/partitioning.h"
#include "rt/topology.h"

typedef enum {
    MR_DIRECT,        /* Written at once. A sender that starts again repeats itself, and the receiver skips that. */
    MR_FORWARDED,     /* Written at once to the sender's own partition, and sent on from there: cluster/shuffle.h. */
    MR_TRANSACTIONAL, /* Written with the sender's commit. */
    MR_IN_PLACE,      /* Each row is already in the task that has its key. */
    MR_SEEDED,        /* Initial state: every task reads all of it, and keeps its own keys. */
} mr_delivery_mode;

typedef struct {
    uint32_t edge;
    uint32_t id; /* Stays the same when the pipeline changes. */
    const mr_stage_plan *from;
    mr_delivery_mode delivery_mode;
    const char *reason; /* Why it is not direct. */
    bool carries_rows;
    bool uses_topic; /* One that is in place does so for watermarks. */
} mr_shuffle_edge;

typedef struct {
    const mr_stage_plan *stage;
    const char *name;  /* Eight hex digits, which stay the same while its state does. */
    const char *topic; /* Or NULL. */
    mr_shuffle_edge *shuffle_edges;
    uint32_t shuffle_edge_count;
    const char *columns[2]; /* By input, as rt/exchange/column_map.h describes them. "" for one that it lacks. */
    mr_kafka_partitioning partitionings[2]; /* By input, if its rows stay in place. Otherwise zeroed. */
} mr_repartition_topic;

typedef struct {
    mr_topology topology; /* Its arena holds the rest. */
    const char *name;
    const char *group;                         /* Also what the names of its topics and transactional ids begin with. */
    const char *tasks_topic, *changelog_topic; /* The second is NULL if nothing has state. */
    const mr_table *home;                      /* The source whose Kafka holds those. */
    mr_repartition_topic *repartition_topics;
    uint32_t repartition_topic_count;
} mr_routes;

/* Of the plan's streaming queries. Refuses what a cluster cannot run. Free it either way. */
MR_MUST_USE bool mr_routes_plan(mr_routes *routes, const mr_plan *plan, const char *name, mr_error *err);
void mr_routes_free(mr_routes *routes);
void mr_routes_explain(mr_buf *out, const mr_routes *routes);

bool mr_routes_rely_on_partitioning(const mr_routes *routes, const mr_input *input);

/* cluster/eligibility.c, for the planning. */
MR_MUST_USE bool mr_cluster_check_eligible(const mr_topology *topology, const char *name, const mr_table **home,
                                           mr_error *err);
/* Of rows that cross a topic. Sets the reason, unless they go direct. */
mr_delivery_mode mr_choose_delivery_mode(const mr_topology *topology, const mr_stage_plan *from, const mr_node *keyed,
                                         const char **reason);
bool mr_find_declared_partitionings(const mr_node *keyed,
                                    mr_kafka_partitioning partitionings[2]); /* Whether its rows may stay in place. */
