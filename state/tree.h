/* state/tree.h: a sequence kept as a treap, whose nodes live inside their members. It knows nothing of keys: the
 * caller searches from the root and says where a node goes. Given the place, a change takes constant time on average.
 */
#pragma once

#include "base/base.h"

enum { MR_BEFORE, MR_AFTER };

typedef struct mr_tree_node mr_tree_node;
struct mr_tree_node {
    mr_tree_node *child[2], *parent;
    uint32_t priority;
};

/* Zeroed, it is empty. */
typedef struct {
    mr_tree_node *root, *first, *last;
} mr_tree;

/* The neighbour on that side, or NULL. A NULL node stands both before the first and after the last. */
mr_tree_node *mr_tree_step(const mr_tree *tree, const mr_tree_node *node, int side);

/* Puts `node` just after `previous`. Priorities must be random. */
void mr_tree_insert(mr_tree *tree, mr_tree_node *previous, mr_tree_node *node, uint32_t priority);
void mr_tree_remove(mr_tree *tree, mr_tree_node *node);

/* `node` is a copy of `old`, and takes its place. */
void mr_tree_replace(mr_tree *tree, const mr_tree_node *old, mr_tree_node *node);
