/* CHANGES: one row for each key of a changing result that has changed. For changes() its rows have the input's columns
 * and then _op. In front of an upsert sink they have only the input's, and a delete is flagged beside the row. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"

static const char *list_columns(mr_planner *planner, const mr_node *node, const mr_unique_key *key)
{
    mr_buf names = { .arena = planner->arena };
    for (uint32_t i = 0; i < key->count; i++)
        mr_buf_printf(&names, "%s%s", i ? ", " : "", node->schema->fields[key->columns[i]].name);
    return mr_buf_string(&names);
}

static bool refuse_key(mr_planner *planner, const mr_node *node, const char *whose, const mr_flow *flow)
{
    mr_error *err = planner->binder->error;
    mr_buf given = { .arena = planner->arena };
    mr_explain_exprs(&given, "", node->by_key.keys, node->by_key.key_count);
    if (given.size)
        mr_plan_refuse(planner, node, NULL, "key (%s) of %s does not tell the result's rows apart",
                       mr_buf_string(&given), whose);
    else
        mr_plan_refuse(planner, node, NULL, "%s needs a key, and no columns tell the result's rows apart", whose);
    mr_error_cause(err, "Two rows could have the same key, and one would replace or delete the other.");
    const mr_unique_key *key = mr_plan_unique_key(planner, node->inputs[0]);
    if (key)
        return mr_error_hint(err, "Use the key (%s), or GROUP BY this one.", list_columns(planner, node, key));
    if (flow->rows != MR_ROWS_CHANGING)
        return mr_error_hint(err,
                             "This result only appends, so use 'outputMode' = 'append'. For each key's latest row, "
                             "filter on row_number() OVER (PARTITION BY key ORDER BY ts DESC) = 1.");
    return mr_error_hint(err, "Select the primary keys or the GROUP BY columns that the rows come from, or add a "
                              "GROUP BY or DISTINCT. ROLLUP and CUBE also need grouping_id().");
}

static void use_columns(mr_planner *planner, mr_node *node, const uint32_t *columns, uint32_t count)
{
    node->by_key.keys = NULL;
    for (uint32_t i = 0; i < count; i++)
        MR_ARENA_PUSH(planner->arena, node->by_key.keys, node->by_key.key_count,
                      mr_plan_column(planner, node->inputs[0], columns[i]));
}

/* Whether the expression only reads and compares values, and so cannot fail. */
static bool is_plain(const mr_expr *expr)
{
    static const char *const tests[] = { "=",       "<=>", "<",  "<=",  ">",      ">=",
                                         "between", "and", "or", "not", "isnull", "isnotnull" };
    bool plain = expr->kind == MR_EXPR_COLUMN || expr->kind == MR_EXPR_CONSTANT || expr->kind == MR_EXPR_FIELD;
    for (size_t i = 0; !plain && i < MR_COUNT(tests); i++)
        plain = mr_expr_is_call(expr, tests[i]);
    for (uint32_t i = 0; plain && i < expr->arg_count; i++)
        plain = is_plain(expr->args[i]);
    return plain;
}

static void find_computation(const mr_expr *expr, void *found)
{
    *(bool *)found |= !is_plain(expr);
}

/* The keyed operator whose changes reach the node, or NULL if one could fail on the way. A failure must be blamed on
 * its own record, and so cannot wait for a step's end. */
static mr_node *plain_sender(const mr_node *node)
{
    bool computes = false;
    mr_node *at = node->inputs[0];
    for (; at->kind == MR_NODE_PROJECT || at->kind == MR_NODE_FILTER; at = at->inputs[0])
        mr_node_visit_exprs(at, &(mr_expr_visitor){ find_computation, &computes });
    return computes || !mr_node_is_keyed(at) ? NULL : at;
}

/* Whether the operator can wait for the end of a step itself, and then change each of its keys only once. */
static bool can_emit_by_steps(const mr_node *keyed)
{
    if (keyed->kind == MR_NODE_TOP_N)
        return keyed->top_n.limit > 1 && keyed->schema->field_count > keyed->inputs[0]->schema->field_count;
    return keyed->kind == MR_NODE_AGGREGATE && keyed->steps == MR_STEPS_NONE;
}

/* A node that is given no key takes the result's own. */
static bool plan_key(mr_planner *planner, mr_node *node, const char *whose, mr_flow *flow)
{
    const mr_unique_key *own = node->by_key.key_count ? NULL : mr_plan_unique_key(planner, node->inputs[0]);
    if (own)
        use_columns(planner, node, own->columns, own->count);
    mr_uniqueness uniqueness = mr_plan_uniqueness(planner, node->inputs[0], node->by_key.keys, node->by_key.key_count);
    if (uniqueness == MR_NOT_UNIQUE)
        return refuse_key(planner, node, whose, flow);

    node->emit = MR_EMIT_UPDATES;
    node->bound = "none";
    bool must_wait = flow->rows == MR_ROWS_CHANGING && !(flow->changes_once && uniqueness == MR_UNIQUE_AS_KEPT);
    mr_node *sender =
        must_wait && node->changes == MR_UPSERTS && uniqueness == MR_UNIQUE_AS_KEPT ? plain_sender(node) : NULL;
    if (sender && can_emit_by_steps(sender)) {
        sender->steps = MR_STEPS_WHOLE; /* The sender then emits no intermediate rows, so this node needs no state. */
    } else if (must_wait) {
        node->steps = MR_STEPS_WHOLE;
        node->by_key.expires = mr_plan_expiry(planner, node->by_key.keys, node->by_key.key_count, flow->times, false);
        node->bound =
            node->by_key.expires ? "a row is dropped when the watermark closes its group" : "the result's rows";
    }
    mr_fan fan = node->steps == MR_STEPS_NONE && flow->fan == MR_FAN_ONE ? MR_FAN_ONE : MR_FAN_SCATTERED;
    *flow = (mr_flow){ mr_plan_no_times(planner, node), .fan = flow->rows == MR_ROWS_CHANGING ? MR_FAN_SCATTERED : fan,
                       .exchanged = true };
    return true;
}

static bool refuse_second_writer(mr_planner *planner, const mr_node *sink)
{
    mr_plan_refuse(planner, sink, NULL, "cannot upsert into table \"%s\" from two queries", sink->sink->table->name);
    mr_error_cause(planner->binder->error, "One could replace or delete the other's rows.");
    return mr_error_hint(planner->binder->error,
                         "Write one query with UNION ALL, and add to the key a constant that differs in each branch.");
}

bool mr_plan_upsert_sink(mr_planner *planner, mr_node *sink, mr_flow *flow)
{
    mr_output *output = (mr_output *)sink->sink;
    if (!output->mode_given && flow->rows != MR_ROWS_CHANGING) {
        output->mode = MR_MODE_UPDATE;
        return true;
    }
    for (mr_query **earlier = planner->plan->queries; *earlier != planner->query; earlier++)
        if ((*earlier)->root->sink->table == output->table && (*earlier)->root->streaming && output->key_count)
            return refuse_second_writer(planner, sink);

    mr_node *node = sink->inputs[0] = mr_plan_node(planner, MR_NODE_CHANGES, sink->inputs[0], sink->schema);
    node->where = sink->where;
    node->changes = MR_UPSERTS;
    use_columns(planner, node, output->key, output->key_count);
    if (!plan_key(planner, node, mr_arena_format(planner->arena, "table \"%s\"", output->table->name), flow))
        return false;
    uint32_t *columns = MR_ARENA_ARRAY(planner->arena, uint32_t, node->by_key.key_count);
    for (uint32_t i = 0; i < node->by_key.key_count; i++)
        columns[i] = node->by_key.keys[i]->index;
    output->key = columns;
    output->key_count = node->by_key.key_count;
    node->unique_key =
        mr_arena_copy(planner->arena, &(mr_unique_key){ columns, output->key_count }, sizeof(mr_unique_key));
    return true;
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    mr_planner outer = *planner;
    planner->mode = MR_MODE_UPDATE;
    planner->in_changing_query = true;
    if (!mr_plan_flow(planner, node->inputs[0], (mr_downstream){ .takes_changes = true }, flow))
        return false;
    planner->mode = outer.mode;
    planner->in_changing_query = outer.in_changing_query;
    return node->streaming ? plan_key(planner, node, "changes()", flow)
                           : mr_plan_static(planner, node, MR_EMIT_UPDATES, flow);
}

static const char *name_of(const mr_node *node)
{
    return node->schema->field_count > node->inputs[0]->schema->field_count ? "changes" : "upsert";
}

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_exprs(visitor, node->by_key.keys, node->by_key.key_count);
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_exprs(out, " by ", node->by_key.keys, node->by_key.key_count);
    const mr_node *sender = node->inputs[0];
    while (sender->kind == MR_NODE_PROJECT || sender->kind == MR_NODE_FILTER)
        sender = sender->inputs[0];
    bool waits =
        node->steps == MR_STEPS_WHOLE || (sender->changes == MR_RETRACTIONS && sender->steps == MR_STEPS_WHOLE);
    mr_buf_text(out, waits ? ", once a record has had all of its effects" : "");
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_describe_keys(tracer, out, node->by_key.keys, node->by_key.key_count, own->columns);
    mr_describe_live_columns(tracer, out, node->inputs[0], own->columns);
    /* The node has an operator id even with no state, so that an edit which would falsify its earlier rows is
     * refused. */
    return mr_plan_takes_retractions(node) ? node : NULL;
}

const mr_operator mr_changes_operator = {
    .name = "changes",
    .name_of = name_of,
    .keyed = true,
    .passes_columns = true,
    .reads_every_column = true,
    .delays_rows = true,
    .takes_changes = true,
    .visit_exprs = visit_exprs,
    .key = mr_by_key_part,
    .plan = plan,
    .explain = explain,
    .describe_state = describe_state,
};
