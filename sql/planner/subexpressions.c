/* The last pass: expressions that nothing reads become nulls, and those that an operator evaluates on one row compute
 * their common parts once. */
#include "sql/operators/operator.h"
#include "sql/reuse.h"

void mr_subexpressions_add(mr_subexpressions *self, mr_expr **links, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (links[i])
            MR_ARENA_PUSH(self->planner->arena, self->links, self->count, &links[i]);
}

void mr_subexpressions_flush(mr_subexpressions *self)
{
    mr_expr **exprs = MR_ARENA_ARRAY(self->planner->arena, mr_expr *, self->count);
    for (uint32_t i = 0; i < self->count; i++)
        exprs[i] = *self->links[i];
    for (uint32_t i = 0; self->streaming && !self->planner->has_constant_fault && i < self->count; i++)
        self->planner->has_constant_fault = !mr_plan_check_constants(exprs[i], self->planner->binder->error);
    mr_expr_share(self->planner->arena, exprs, self->count);
    for (uint32_t i = 0; i < self->count; i++)
        *self->links[i] = exprs[i];
    *self = (mr_subexpressions){ self->planner, self->streaming };
}

/* The operator runs the call itself, so only its arguments may be shared. */
void mr_subexpressions_add_call(mr_subexpressions *self, mr_aggregate_call *call)
{
    mr_expr *copy = mr_arena_copy(self->planner->arena, call->call, sizeof *copy);
    copy->args = mr_arena_copy(self->planner->arena, copy->args, copy->arg_count * sizeof(mr_expr *));
    call->call = copy;
    mr_subexpressions_add(self, copy->args, copy->arg_count);
    mr_subexpressions_add(self, &call->filter, 1);
}

void mr_plan_subexpressions(mr_planner *planner, const mr_graph *graph)
{
    for (uint32_t id = 0; id < graph->node_count; id++) {
        mr_node *node = graph->nodes[id];
        mr_subexpressions list = { planner, node->streaming };
        if (node->reuse)
            node->reuse_copy = mr_reuse_add_copy(&node->reuse);
        if (mr_operator_of(node)->list_subexpressions)
            mr_operator_of(node)->list_subexpressions(&list, node);
        mr_subexpressions_flush(&list);
    }
}
