/* OVER. */
#include "rt/op.h"

const mr_op_class *mr_over_class(const mr_node *node)
{
    return NULL;
}
