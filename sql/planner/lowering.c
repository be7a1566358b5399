#include "sql/planner/lowering.h"

#include "sql/operators/operator.h"
#include "sql/planner/changing.h"
#include "sql/planner/ttl.h"

static const mr_type *side_by_side(mr_planner *planner, const mr_type *left, const mr_type *right)
{
    mr_field *fields = MR_ARENA_ARRAY(planner->arena, mr_field, left->field_count + right->field_count);
    mr_copy(fields, left->fields, left->field_count * sizeof *fields);
    mr_copy(fields + left->field_count, right->fields, right->field_count * sizeof *fields);
    return mr_type_struct(planner->arena, fields, left->field_count + right->field_count);
}

static mr_node *inner_join(mr_planner *planner, mr_node *left, mr_node *right)
{
    mr_node *join = mr_plan_node(planner, MR_NODE_JOIN, left, side_by_side(planner, left->schema, right->schema));
    MR_ARENA_PUSH(planner->arena, join->inputs, join->input_count, right);
    return join;
}

static bool is_refreshed(const mr_node *scan, void *unused)
{
    return scan->scan->refresh_us;
}

/* A row that differs in each run is joined to the static rows:
 *
 *     VALUES (uuid()) ─► LAST_ROW ─► join ─► the static columns ─► a LIMIT that all rows are within
 *
 * The LAST_ROW remembers what it sent (rt/changes/change.h), so each start takes back the last run's rows and gives its
 * own. That is one change. The LIMIT makes a change of each row, so that one which fails later takes no other with it.
 */
bool mr_lower_static_rows(mr_planner *planner, mr_node **link)
{
    mr_node *rows = *link;
    if (mr_plan_any_scan(rows, is_refreshed, NULL)) {
        mr_plan_refuse(planner, rows, NULL, "cannot put a refreshed table's own rows in a changing result");
        mr_error_cause(planner->binder->error, "A refresh changes only what later rows find in the table.");
        return mr_error_hint(planner->binder->error, "Remove its refreshInterval, or give it a PRIMARY KEY, so that it "
                                                     "is read as a changing table.");
    }
    mr_expr *run_id = mr_bind_call(planner->binder, "uuid", NULL, 0, rows->where);
    if (!run_id)
        return false;
    mr_node *values = MR_ARENA_NEW(planner->arena, mr_node);
    *values = (mr_node){ MR_NODE_VALUES, rows->where,
                         .schema = mr_type_struct(planner->arena, &(mr_field){ "run", run_id->type }, 1),
                         .project = { mr_arena_copy(planner->arena, &run_id, sizeof(mr_expr *)), 1 } };
    mr_node *run = mr_plan_node(planner, MR_NODE_LAST_ROW, values, values->schema);
    run->streaming = run->remembers = true;
    run->by_key.mark_column = -1;

    mr_node *join = inner_join(planner, run, rows);
    join->join.condition = MR_BIND(planner->binder, "isnotnull", rows->where, mr_plan_column(planner, run, 0));
    uint32_t count = rows->schema->field_count;
    mr_expr **columns = MR_ARENA_ARRAY(planner->arena, mr_expr *, count);
    for (uint32_t i = 0; i < count; i++)
        columns[i] = mr_plan_column(planner, join, 1 + i);
    mr_node *own = mr_plan_project(planner, join, columns, count);
    *link = mr_plan_node(planner, MR_NODE_SORT, own, own->schema);
    (*link)->sort.limit = INT64_MAX;
    return join->join.condition != NULL;
}

static bool follows_arrival(mr_planner *planner, const mr_node *node)
{
    if (node->kind == MR_NODE_SORT)
        return !node->sort.key_count;
    const mr_operator *hooks = mr_operator_of(node);
    return hooks->depends_on_order && hooks->depends_on_order(planner, node, false);
}

/* Whether two copies of the tree would give the same rows. */
static bool can_copy(mr_planner *planner, const mr_node *node)
{
    static const mr_node_kind kinds[] = { MR_NODE_SCAN,      MR_NODE_VALUES, MR_NODE_FILTER,   MR_NODE_PROJECT,
                                          MR_NODE_EXPAND,    MR_NODE_WINDOW, MR_NODE_GENERATE, MR_NODE_WATERMARK,
                                          MR_NODE_UNION,     MR_NODE_JOIN,   MR_NODE_DEDUP,    MR_NODE_RECENT,
                                          MR_NODE_AGGREGATE, MR_NODE_OVER,   MR_NODE_SORT };
    bool can = false;
    for (size_t i = 0; i < MR_COUNT(kinds); i++)
        can |= node->kind == kinds[i];
    for (uint32_t i = 0; can && i < node->input_count; i++)
        can = can_copy(planner, node->inputs[i]);
    return can && !node->reuse && !follows_arrival(planner, node) &&
           !mr_node_calls_any(node, MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS);
}

#define COPY_ARRAY(array, count)                                                                                       \
    ((array) = mr_arena_copy(planner->arena, array, (count) * sizeof(__typeof__(*(array)))))

/* Planning rewrites a node's arrays in place, and never an expression. */
static mr_node *copy_tree(mr_planner *planner, const mr_node *original)
{
    mr_node *node = mr_arena_copy(planner->arena, original, sizeof *node);
    COPY_ARRAY(node->inputs, node->input_count);
    for (uint32_t i = 0; i < node->input_count; i++)
        node->inputs[i] = copy_tree(planner, node->inputs[i]);
    if (node->kind == MR_NODE_AGGREGATE) {
        COPY_ARRAY(node->aggregate.keys, node->aggregate.key_count);
        COPY_ARRAY(node->aggregate.calls, node->aggregate.call_count);
    } else if (node->kind == MR_NODE_OVER) {
        COPY_ARRAY(node->over.partition, node->over.partition_count);
        COPY_ARRAY(node->over.order, node->over.order_count);
        COPY_ARRAY(node->over.calls, node->over.call_count);
    } else if (node->kind == MR_NODE_DEDUP) {
        COPY_ARRAY(node->dedup.keys, node->dedup.key_count);
    } else if (node->kind == MR_NODE_SORT) {
        COPY_ARRAY(node->sort.keys, node->sort.key_count);
    }
    return node;
}

/* A partition of a stream that a watermark may close is left to OVER itself, which then frees its state. */
bool mr_can_lower_over(const mr_node *node)
{
    bool may_close = false;
    for (uint32_t i = 0; i < node->over.partition_count; i++)
        may_close |= mr_type_holds(node->over.partition[i]->type, MR_TIMESTAMP);
    for (const mr_over_call *over = node->over.calls; over < node->over.calls + node->over.call_count; over++)
        if (over->aggregate.call->function->kind != MR_FN_AGGREGATE || !over->from.unbounded ||
            !(over->to.unbounded || over->range))
            return false;
    return node->streaming && !node->over.order_count &&
           (!may_close || !mr_plan_count_watermarks(node) || mr_plan_reads_changing_table(node));
}

static mr_node *group_by_partition(mr_planner *planner, const mr_node *over)
{
    uint32_t key_count = over->over.partition_count, call_count = over->over.call_count;
    mr_field *fields = MR_ARENA_ARRAY(planner->arena, mr_field, key_count + call_count);
    mr_group_key *keys = MR_ARENA_ARRAY(planner->arena, mr_group_key, key_count);
    mr_aggregate_call *calls = MR_ARENA_ARRAY(planner->arena, mr_aggregate_call, call_count);
    for (uint32_t i = 0; i < key_count; i++) {
        mr_expr *key = keys[i].expr = over->over.partition[i];
        fields[i] = (mr_field){ key->kind == MR_EXPR_COLUMN ? key->name : "partition", key->type };
    }
    for (uint32_t i = 0; i < call_count; i++) {
        calls[i] = over->over.calls[i].aggregate;
        fields[key_count + i] = over->schema->fields[over->inputs[0]->schema->field_count + i];
    }
    mr_node *groups = mr_plan_node(planner, MR_NODE_AGGREGATE, copy_tree(planner, over->inputs[0]),
                                   mr_type_struct(planner->arena, fields, key_count + call_count));
    groups->where = over->where;
    groups->aggregate = (__typeof__(groups->aggregate)){ keys, calls, key_count, call_count };
    return groups;
}

static bool ranks(const mr_node *node)
{
    bool found = node->kind == MR_NODE_OVER || node->kind == MR_NODE_SORT;
    for (uint32_t i = 0; !found && i < node->input_count; i++)
        found = ranks(node->inputs[i]);
    return found;
}

/* Makes every column live. A ranking breaks ties by the columns that are read, so both copies of the input must read
 * the same columns. */
static mr_node *fence(mr_planner *planner, mr_node *rows)
{
    mr_expr **columns = MR_ARENA_ARRAY(planner->arena, mr_expr *, rows->schema->field_count);
    for (uint32_t i = 0; i < rows->schema->field_count; i++)
        columns[i] = mr_plan_column(planner, rows, i);
    mr_node *node = mr_plan_project(planner, rows, columns, rows->schema->field_count);
    node->is_fence = true;
    return node;
}

bool mr_lower_over(mr_planner *planner, mr_node *over)
{
    mr_binder *binder = planner->binder;
    if (!can_copy(planner, over->inputs[0])) {
        mr_plan_refuse(planner, over, NULL, "cannot run this OVER on rows that cannot be computed twice");
        mr_error_cause(binder->error, "It joins its rows to their own GROUP BY, and they depend on the clock, a random "
                                      "value, a user's function or the order of arrival.");
        return mr_error_hint(binder->error, "Compute that in a query around the one with OVER.");
    }
    if (ranks(over->inputs[0]))
        over->inputs[0] = fence(planner, over->inputs[0]);
    mr_node *rows = over->inputs[0], *join = inner_join(planner, rows, group_by_partition(planner, over));
    join->where = over->where;
    uint32_t width = rows->schema->field_count, key_count = over->over.partition_count;
    for (uint32_t i = 0; i < key_count; i++) {
        mr_expr *test =
            MR_BIND(binder, "<=>", over->where, over->over.partition[i], mr_plan_column(planner, join, width + i));
        join->join.condition = i ? MR_BIND(binder, "and", over->where, join->join.condition, test) : test;
        if (!join->join.condition)
            return false;
    }
    uint32_t *inner_columns = MR_ARENA_ARRAY(planner->arena, uint32_t, over->schema->field_count);
    for (uint32_t i = 0; i < over->schema->field_count; i++)
        inner_columns[i] = i < width ? i : i + key_count;
    mr_plan_replace_by_projection(planner, over, join, inner_columns);
    return true;
}
