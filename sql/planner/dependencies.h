/* sql/planner/dependencies.h: functional dependencies, from which unique_keys.c proves keys.
 *
 * Each value that a query computes is a numbered attribute, and each node's whole row is one too. Columns that
 * determine one another have the same attribute. A dependency says that some attributes determine another:
 *
 *     orders JOIN customers ON customer = c.id       o.id ─► o.row ─► customer ─► c.id ─► c.row,   o.row + c.row ─► row
 *
 * Columns are unique if the row can be reached from them. A node's dependencies hold for all the nodes after it, and
 * may lead through attributes that are no longer columns. */
#pragma once

#include "sql/planner/planning.h"

typedef struct {
    bool not_null, is_window;
    const mr_expr *constant;
} mr_attribute;

typedef struct {
    uint32_t *items, count;
} mr_attribute_set;

typedef struct {
    mr_attribute_set from;
    uint32_t to;
} mr_dependency;

typedef struct {
    uint32_t left, right, either; /* A full join's key on each side, and coalesce() of the two. */
} mr_merged_key;

typedef struct {
    mr_planner *planner;
    mr_arena arena;
    bool sets_keys;
    mr_attribute *attributes;
    mr_dependency *dependencies;
    mr_merged_key *merged_keys;
    uint32_t attribute_count, dependency_count, merged_key_count;
} mr_dependencies;

/* What is known of a node. The attributes and dependencies of its tree lie between `begin` and `end`. */
typedef struct {
    uint32_t *columns, row;
    mr_attribute_set kept_by; /* The key under which the last keyed operator keeps each row, if `has_kept_by`. */
    bool has_kept_by;
    struct {
        uint32_t attribute, dependency;
    } begin, end;
} mr_node_attributes;

#define MR_SET(...)                                                                                                    \
    ((mr_attribute_set){ (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }) / sizeof(uint32_t) })

uint32_t mr_attribute_new(mr_dependencies *self);
void mr_attribute_set_add(mr_dependencies *self, mr_attribute_set *to, uint32_t item);
bool mr_attribute_set_includes(mr_attribute_set whole, mr_attribute_set part);

/* Notes that `from` determines `to`. It copies the set. */
void mr_dependency_add(mr_dependencies *self, mr_attribute_set from, uint32_t to);
/* Whether `wanted` can be reached from `from`, through any number of dependencies. */
bool mr_attributes_determine(mr_dependencies *self, mr_attribute_set from, uint32_t wanted);

/* These take expressions over `columns`, and add the dependencies that the expressions imply. */
uint32_t mr_attribute_of(mr_dependencies *self, const mr_expr *expr, const uint32_t *columns);
mr_attribute_set mr_attributes_of(mr_dependencies *self, mr_expr *const *exprs, uint32_t count,
                                  const uint32_t *columns);
void mr_dependencies_of_condition(mr_dependencies *self, const mr_expr *condition, const uint32_t *columns);

/* Gives `own` the columns of its input, which is the node `of`, from column `first` on. */
void mr_attributes_copy_columns(mr_node_attributes *own, uint32_t first, const mr_node_attributes *input,
                                const mr_node *of);

/* join_dependencies.c. `own` comes with a new attribute for its row and for each column. */
void mr_dependencies_of_join(mr_dependencies *self, const mr_node *node, const mr_node_attributes *inputs,
                             mr_node_attributes *own);
