#include "state/tree.h"

static mr_tree_node **holder_of(mr_tree *tree, const mr_tree_node *node)
{
    return node->parent ? &node->parent->child[node->parent->child[MR_AFTER] == node] : &tree->root;
}

static void adopt(mr_tree_node *parent, int side, mr_tree_node *child)
{
    parent->child[side] = child;
    if (child)
        child->parent = parent;
}

static void rotate_up(mr_tree *tree, mr_tree_node *node)
{
    mr_tree_node *parent = node->parent;
    int side = parent->child[MR_AFTER] == node;
    *holder_of(tree, parent) = node;
    node->parent = parent->parent;
    adopt(parent, side, node->child[!side]);
    adopt(node, !side, parent);
}

mr_tree_node *mr_tree_step(const mr_tree *tree, const mr_tree_node *node, int side)
{
    if (!node)
        return side == MR_AFTER ? tree->first : tree->last;
    if (node == (side == MR_AFTER ? tree->last : tree->first))
        return NULL;
    mr_tree_node *below = node->child[side];
    if (below) {
        while (below->child[!side])
            below = below->child[!side];
        return below;
    }
    while (node->parent->child[side] == node)
        node = node->parent;
    return node->parent;
}

void mr_tree_insert(mr_tree *tree, mr_tree_node *previous, mr_tree_node *node, uint32_t priority)
{
    *node = (mr_tree_node){ .priority = priority };
    if (!tree->root)
        tree->root = node;
    else if (previous && !previous->child[MR_AFTER])
        adopt(previous, MR_AFTER, node);
    else
        adopt(mr_tree_step(tree, previous, MR_AFTER), MR_BEFORE, node);
    if (!previous)
        tree->first = node;
    if (previous == tree->last)
        tree->last = node;
    while (node->parent && node->parent->priority < priority)
        rotate_up(tree, node);
}

void mr_tree_remove(mr_tree *tree, mr_tree_node *node)
{
    mr_tree_node *first = node == tree->first ? mr_tree_step(tree, node, MR_AFTER) : tree->first;
    tree->last = node == tree->last ? mr_tree_step(tree, node, MR_BEFORE) : tree->last;
    tree->first = first;
    while (node->child[MR_BEFORE] && node->child[MR_AFTER])
        rotate_up(tree, node->child[node->child[MR_AFTER]->priority > node->child[MR_BEFORE]->priority]);
    mr_tree_node *only = node->child[!node->child[MR_BEFORE]];
    *holder_of(tree, node) = only;
    if (only)
        only->parent = node->parent;
}

void mr_tree_replace(mr_tree *tree, const mr_tree_node *old, mr_tree_node *node)
{
    *holder_of(tree, old) = node;
    adopt(node, MR_BEFORE, old->child[MR_BEFORE]);
    adopt(node, MR_AFTER, old->child[MR_AFTER]);
    if (tree->first == old)
        tree->first = node;
    if (tree->last == old)
        tree->last = node;
}
