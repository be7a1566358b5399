/* Where a result may change, and what may follow one that does. */
#include "sql/planner/changing.h"

#include "sql/operators/operator.h"
#include "sql/sql.h"

enum { UNREPEATABLE = MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS };

bool mr_plan_reads_changing_table(const mr_node *node)
{
    if (node->kind == MR_NODE_CHANGES || node->kind == MR_NODE_COOL_DOWN || node->kind == MR_NODE_RECENT)
        return node->kind == MR_NODE_RECENT;
    if (node->kind == MR_NODE_SCAN)
        return mr_plan_is_lookup_table(node);
    for (uint32_t i = 0; i < node->input_count; i++) {
        bool is_joined = node->input_count == 2 && node->kind != MR_NODE_UNION;
        bool is_looked_up = is_joined && mr_plan_is_lookup_table(node->inputs[i]) &&
                            !mr_plan_is_lookup_table(node->inputs[1 - i]) &&
                            (i == 1 || node->kind != MR_NODE_JOIN || node->join.kind == MR_JOIN_INNER ||
                             node->join.kind == MR_JOIN_RIGHT);
        if (!is_looked_up && mr_plan_reads_changing_table(node->inputs[i]))
            return true;
    }
    return false;
}

/* Under an upsert sink, operators that only append run as in update mode. */
void mr_plan_choose_mode(mr_planner *planner, mr_node *sink)
{
    mr_output *output = (mr_output *)sink->sink;
    if (!output->mode_given && strcmp(output->table->connector, "console") == 0 && mr_plan_reads_changing_table(sink))
        output->mode = MR_MODE_UPSERT;
    planner->mode = output->mode == MR_MODE_UPSERT ? MR_MODE_UPDATE : output->mode;
}

/* A cool-down takes each update of an aggregate that Spark can run, even one that changes nothing. */
bool mr_plan_wants_changes(const mr_node *node)
{
    if (node->kind == MR_NODE_COOL_DOWN)
        return mr_plan_reads_changing_table(node->inputs[0]);
    return node->kind == MR_NODE_CHANGES || (node->kind == MR_NODE_SINK && node->sink->mode == MR_MODE_UPSERT);
}

bool mr_plan_takes_retractions(const mr_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]->changes == MR_RETRACTIONS)
            return true;
    return false;
}

const mr_input *mr_plan_changing_input(mr_planner *planner, const mr_node *scan)
{
    for (uint32_t i = 0; i < planner->changing_input_count; i++)
        if (planner->changing_inputs[i]->table == scan->scan->table)
            return planner->changing_inputs[i];
    mr_input *input = MR_ARENA_NEW(planner->arena, mr_input);
    *input = (mr_input){ .table = scan->scan->table, .is_changing = true };
    mr_error *err = planner->binder->error;
    if (!planner->catalog->read(planner->plan, input, err)) {
        err->where = err->where.end ? err->where : scan->where;
        return NULL;
    }
    input->live = MR_ARENA_ARRAY(planner->arena, bool, input->schema->field_count);
    MR_ARENA_PUSH(planner->arena, planner->changing_inputs, planner->changing_input_count, input);
    return input;
}

static void list_input(mr_plan *plan, const mr_input *input)
{
    for (uint32_t i = 0; i < plan->input_count; i++)
        if (plan->inputs[i] == input)
            return;
    MR_ARENA_PUSH(&plan->arena, plan->inputs, plan->input_count, (mr_input *)input);
}

mr_node *mr_plan_upserts_of(mr_planner *planner, const mr_node *scan)
{
    const mr_input *input = mr_plan_changing_input(planner, scan);
    if (!input)
        return NULL;
    list_input(planner->plan, input);
    mr_node *stream = MR_ARENA_NEW(planner->arena, mr_node);
    *stream = (mr_node){ MR_NODE_SCAN, scan->where, .schema = input->schema, .streaming = true, .scan = input };
    mr_node *records = mr_plan_keyed_records(planner, stream);
    if (!records)
        return NULL;

    mr_binder *binder = planner->binder;
    static const char delete_mark[] = { MR_MARK_DELETE };
    uint32_t count = scan->schema->field_count;
    mr_expr **exprs = records->project.exprs;
    mr_expr *is_tombstone = exprs[records->schema->field_count - MR_CHANGE_COLUMNS + MR_CHANGE_TOMBSTONE];
    exprs[count] =
        MR_BIND(binder, "when", scan->where, is_tombstone,
                mr_bind_constant(binder, &mr_type_binary, MR_TEXT((mr_bytes){ delete_mark, 1 }), scan->where),
                input->mark_column ? mr_plan_column(planner, stream, input->mark_column)
                                   : mr_bind_constant(binder, &mr_type_binary, MR_NULL, scan->where));
    mr_field *fields = MR_ARENA_ARRAY(planner->arena, mr_field, count + 1);
    mr_copy(fields, scan->schema->fields, count * sizeof *fields);
    fields[count] = (mr_field){ "_change", &mr_type_binary };
    records->schema = mr_type_struct(planner->arena, fields, count + 1);
    records->changes = MR_UPSERTS;
    mr_unique_key *key = MR_ARENA_NEW(planner->arena, mr_unique_key);
    *key = (mr_unique_key){ input->table->primary_key, input->table->primary_key_count };
    records->unique_key = key;
    return exprs[count] ? records : NULL;
}

static bool scans_input(const mr_node *scan, void *input)
{
    return scan->scan == input;
}

/* The analyzer lists every table with a primary key as a lookup table. This drops those that no query looks up. */
void mr_plan_drop_unread_lookups(mr_plan *plan)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < plan->input_count; i++) {
        bool is_read = !plan->inputs[i]->table->primary_key_count;
        for (uint32_t query = 0; !is_read && query < plan->query_count; query++)
            is_read = mr_plan_any_scan(plan->queries[query]->root, scans_input, plan->inputs[i]);
        if (is_read)
            plan->inputs[kept++] = plan->inputs[i];
    }
    plan->input_count = kept;
}

void mr_plan_gives_changes(mr_planner *planner, mr_node *node, mr_flow *flow)
{
    node->emit = MR_EMIT_CHANGES;
    node->changes = MR_RETRACTIONS;
    *flow = (mr_flow){ mr_plan_no_times(planner, node), MR_ROWS_CHANGING, MR_FAN_SCATTERED, .exchanged = true };
}

mr_expr *mr_plan_expiry(mr_planner *planner, mr_expr *const *keys, uint32_t count, const mr_time *columns,
                        bool drops_late_rows)
{
    for (uint32_t i = 0; i < count; i++) {
        mr_time time = mr_time_of(keys[i], columns);
        if (time.source == MR_EVENT_TIME && (time.punctual || (drops_late_rows && time.declared)))
            return mr_plan_shift(planner, mr_plan_instant(planner, keys[i]),
                                 time.complete_after_us + (time.punctual || time.may_tie));
    }
    return NULL;
}

static bool has_sessions(const mr_node *aggregate)
{
    for (uint32_t i = 0; i < aggregate->aggregate.key_count; i++)
        if (aggregate->aggregate.keys[i].window && aggregate->aggregate.keys[i].window->gap)
            return true;
    return false;
}

/* An aggregate need not wait for its groups to close if what follows takes changes. Sessions have no updates. */
mr_downstream mr_plan_downstream_for(const mr_node *node, mr_downstream downstream)
{
    if (downstream.takes_changes && node->kind == MR_NODE_AGGREGATE)
        downstream = (mr_downstream){ .accumulates = has_sessions(node), .takes_changes = true };
    downstream.takes_changes &= !mr_node_is_keyed(node) || mr_operator_of(node)->takes_changes;
    return downstream;
}

bool mr_plan_explain_refused_changes(mr_planner *planner, const char *why)
{
    mr_error *err = planner->binder->error;
    if (planner->in_changing_query) {
        mr_error_cause(err, "%s, and an operator that follows cannot take a row back.", why);
        return mr_error_hint(err, "Give that operator a stream, with FROM changes(TABLE(…) PARTITION BY key).");
    }
    mr_error_cause(err, "%s, and the sink's output mode cannot take a row back.", why);
    return mr_error_hint(err, "Give the sink 'outputMode' = 'upsert' and a key, or read the result as a stream, with "
                              "FROM changes(TABLE(…) PARTITION BY key).");
}

/* Marks the keyed operators whose changes run through the node. */
static void make_heads_remember(mr_node *node)
{
    if (mr_node_is_keyed(node)) {
        node->remembers = true;
        return;
    }
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]->changes == MR_RETRACTIONS)
            make_heads_remember(node->inputs[i]);
}

static bool is_any_scan(const mr_node *scan, void *unused)
{
    return true;
}

static bool joins_a_table(const mr_node *node)
{
    return node->kind == MR_NODE_TABLE_JOIN &&
           mr_plan_any_scan(node->inputs[node->join.plan->broadcast->side], is_any_scan, NULL);
}

/* A user's aggregate is computed again from the arguments that it keeps, so only those must repeat. */
static void find_unrepeatable(const mr_expr *expr, void *found)
{
    bool is_aggregate = expr->kind == MR_EXPR_CALL && expr->function->kind == MR_FN_AGGREGATE;
    for (uint32_t i = 0; is_aggregate && i < expr->arg_count; i++)
        find_unrepeatable(expr->args[i], found);
    *(bool *)found |= !is_aggregate && mr_expr_calls_any(expr, UNREPEATABLE);
}

bool mr_plan_check_repeatable(mr_planner *planner, mr_node *node)
{
    mr_error *err = planner->binder->error;
    if (node->kind == MR_NODE_FILTER && mr_node_calls_any(node, MR_FN_CLOCK)) {
        mr_plan_refuse(planner, node, NULL, "cannot filter a changing result by the clock");
        mr_error_cause(err, "A row is tested only when it changes, so it would stay or be missed as time passes.");
        return mr_error_hint(err, "For a stream's latest rows, read FROM recent(TABLE(name), INTERVAL 5 MINUTES).");
    }
    bool is_unrepeatable = false;
    mr_node_visit_exprs(node, &(mr_expr_visitor){ find_unrepeatable, &is_unrepeatable });
    if (!is_unrepeatable && !joins_a_table(node))
        return true;
    if (!mr_node_is_keyed(node)) {
        make_heads_remember(node);
        return true;
    }
    mr_plan_refuse(planner, node, NULL, "cannot use the clock, a random value or a user's function in this %s",
                   mr_plan_operator_name(node));
    mr_error_cause(err, "Its input changes, and a row must be taken back with the values that it came with.");
    return mr_error_hint(err, "Select the value as a column in a subquery, and use that column here.");
}

bool mr_plan_check_changes(mr_planner *planner, mr_node *node, mr_downstream downstream, const mr_flow *flow)
{
    if (flow->rows == MR_ROWS_CHANGING && !downstream.takes_changes) {
        mr_plan_refuse(planner, node, NULL, "cannot use the changing result of %s here", mr_plan_operator_name(node));
        return mr_plan_explain_refused_changes(planner, "Its rows come and go");
    }
    node->changes = flow->rows == MR_ROWS_CHANGING ? MR_RETRACTIONS : MR_APPENDS;
    return !mr_plan_takes_retractions(node) || mr_plan_check_repeatable(planner, node);
}
