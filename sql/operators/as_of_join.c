/* AS_OF_JOIN: stream JOIN table FOR SYSTEM_TIME AS OF time. Its rows have the stream's columns, then the table's.
 *
 * The table has no watermark of its own. It gets a WATERMARK node that follows the stream's, by the credit that
 * rt/time/watermark.h describes: so it holds the watermark while it has unread records, and never once it has none. */
#include "sql/operators/operator.h"

enum { STREAM, TABLE };

static void visit_exprs(const mr_node *node, const mr_expr_visitor *visitor)
{
    mr_visit_expr(visitor, node->as_of.condition);
    mr_visit_expr(visitor, node->as_of.time);
}

static const mr_expr *key_part(const mr_node *node, uint32_t port, uint32_t index)
{
    return index < node->as_of.key_count ? node->as_of.keys[port][index] : NULL;
}

/* Whether the expression is that column, or a cast of it that keeps different values apart. */
static bool reads_column(const mr_expr *expr, uint32_t column)
{
    if (expr->kind == MR_EXPR_CAST) {
        const mr_type *from = expr->args[0]->type, *to = expr->type;
        bool widens = (mr_type_is_integer(from) && mr_type_is_integer(to) && to->kind >= from->kind) ||
                      (mr_type_is_integer(from) && (to->kind == MR_STRING || to->kind == MR_DECIMAL)) ||
                      (from->kind == MR_DECIMAL && to->kind == MR_DECIMAL && to->scale >= from->scale);
        return widens && reads_column(expr->args[0], column);
    }
    return expr->kind == MR_EXPR_COLUMN && expr->index == column;
}

static bool find_key(mr_planner *planner, mr_node *node, const mr_conjuncts *conjuncts, uint32_t part, uint32_t column)
{
    uint32_t left_count = node->inputs[STREAM]->schema->field_count;
    for (uint32_t i = 0; i < 2 * conjuncts->count; i++) {
        const mr_expr *test = conjuncts->exprs[i / 2];
        if ((!mr_expr_is_call(test, "=") && !mr_expr_is_call(test, "<=>")) || mr_expr_is_volatile(test))
            continue;
        mr_expr *own = test->args[i % 2], *other = test->args[1 - i % 2];
        if (!reads_column(own, left_count + column) || (mr_plan_sides_read(other, left_count) & MR_READS_RIGHT) ||
            !mr_type_same_shape(own->type, other->type))
            continue;
        node->as_of.keys[STREAM][part] = other;
        node->as_of.keys[TABLE][part] = mr_plan_move_columns(planner, own, -(int64_t)left_count);
        return true;
    }
    return false;
}

static bool find_keys(mr_planner *planner, mr_node *node, const mr_node *scan)
{
    const mr_table *table = scan->scan->table;
    mr_conjuncts conjuncts = { 0 };
    if (node->as_of.condition && !mr_plan_split(planner, node->as_of.condition, &conjuncts))
        return false;
    node->as_of.key_count = table->primary_key_count;
    for (int side = STREAM; side <= TABLE; side++)
        node->as_of.keys[side] = MR_ARENA_ARRAY(planner->arena, mr_expr *, table->primary_key_count);
    for (uint32_t i = 0; i < table->primary_key_count; i++) {
        const mr_field *column = &scan->schema->fields[table->primary_key[i]];
        if (find_key(planner, node, &conjuncts, i, table->primary_key[i]))
            continue;
        mr_plan_refuse(planner, node, NULL, "cannot join table \"%s\" FOR SYSTEM_TIME AS OF except on its primary key",
                       table->name);
        return mr_error_hint(planner->binder->error, "In ON, set its column \"%s\" equal to a %s of the stream.",
                             column->name, mr_type_sql(planner->arena, column->type));
    }
    return true;
}

static const mr_node *first_watermark(const mr_node *node)
{
    const mr_node *found = node->kind == MR_NODE_WATERMARK && !node->watermark.follows ? node : NULL;
    for (uint32_t i = 0; !found && i < node->input_count; i++)
        found = first_watermark(node->inputs[i]);
    return found;
}

static bool plan_table(mr_planner *planner, mr_node *node)
{
    mr_node *upserts = mr_plan_upserts_of(planner, node->inputs[TABLE]);
    if (!upserts)
        return false;
    mr_node *watermark = node->inputs[TABLE] = mr_plan_node(planner, MR_NODE_WATERMARK, upserts, upserts->schema);
    watermark->changes = upserts->changes;
    watermark->watermark.follows = first_watermark(node->inputs[STREAM]);
    watermark->watermark.delay_us = watermark->watermark.follows->watermark.delay_us;
    watermark->watermark.column = upserts->schema->field_count - 1;
    return true;
}

static bool plan(mr_planner *planner, mr_node *node, mr_downstream downstream, mr_flow *flow)
{
    if (!mr_plan_flow(planner, node->inputs[STREAM], (mr_downstream){ .accumulates = true }, flow))
        return false;
    mr_time time = mr_time_of(node->as_of.time, flow->times);
    if (time.source != MR_EVENT_TIME || time.complete_after_us > 1 || !first_watermark(node->inputs[STREAM])) {
        mr_bind_fail(planner->binder, node->as_of.time->where, NULL,
                     "cannot join FOR SYSTEM_TIME AS OF anything but the stream's event time");
        return mr_error_hint(
            planner->binder->error,
            "Add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the stream's name, and name that very "
            "column. For the table's latest rows, leave out FOR SYSTEM_TIME.");
    }
    if (!find_keys(planner, node, node->inputs[TABLE]) || !plan_table(planner, node))
        return false;
    node->emit = MR_EMIT_CLOSED;
    node->waits_for_ties = time.may_tie;
    node->bound =
        "a row until the watermark passes it, and each key's versions from the one that holds at the watermark";
    *flow = (mr_flow){ mr_plan_no_times(planner, node), MR_ROWS_FINAL, MR_FAN_SCATTERED, true };
    if (node->as_of.time->kind == MR_EXPR_COLUMN)
        flow->times[node->as_of.time->index] = time;
    return true;
}

static bool plan_liveness(mr_planner *planner, mr_node *node)
{
    bool *pair = MR_ARENA_ARRAY(planner->arena, bool, node->schema->field_count + 1);
    mr_copy(pair, node->live, node->schema->field_count);
    mr_expr_mark_columns(node->as_of.condition, pair);
    for (uint32_t side = STREAM; side <= TABLE; side++) {
        uint32_t count = node->inputs[side]->schema->field_count;
        node->as_of.stored[side] = pair;
        bool *used = mr_arena_copy(planner->arena, pair, count);
        mr_visit_expr(&(mr_expr_visitor){ mr_plan_mark_columns, used },
                      side == STREAM ? node->as_of.time : node->as_of.version);
        if (side == STREAM)
            mr_plan_mark_for_late_rows(planner, node, side, used);
        else
            used[count - 1] = true; /* The change mark. */
        if (!mr_plan_liveness(planner, node->inputs[side], used))
            return false;
        pair += count;
    }
    return true;
}

static const char *name_of(const mr_node *node)
{
    return node->as_of.is_outer ? "left temporal join" : "temporal join";
}

static void explain(mr_buf *out, const mr_node *node)
{
    mr_explain_expr(out, " as of ", node->as_of.time);
    mr_explain_exprs(out, " on ", node->as_of.keys[TABLE], node->as_of.key_count);
    if (node->as_of.version)
        mr_explain_expr(out, ", versions by ", node->as_of.version);
    else
        mr_buf_text(out, ", versions by their records' timestamps");
}

/* The table's columns go by their own names, whether a key is read from a message's value or from its key. */
static void trace(mr_tracer *tracer, const mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    mr_copy(own->columns, inputs[STREAM].columns, node->inputs[STREAM]->schema->field_count * sizeof *own->columns);
    mr_trace_new_columns(tracer, node, inputs[TABLE].sources, own);
}

static mr_node *describe_state(mr_tracer *tracer, mr_buf *out, mr_node *node, const mr_lineage *inputs, mr_lineage *own)
{
    for (uint32_t side = STREAM; side <= TABLE; side++) {
        const mr_expr *time = side == STREAM ? node->as_of.time : node->as_of.version;
        const char **columns = own->columns + (side == STREAM ? 0 : node->inputs[STREAM]->schema->field_count);
        mr_buf_text(out, side == STREAM ? "; rows" : "; versions");
        mr_describe_keys(tracer, out, node->as_of.keys[side], node->as_of.key_count, columns);
        if (time)
            mr_buf_printf(out, " as of %s", mr_trace(tracer, time, columns));
        mr_describe_stored(tracer, out, node->inputs[side]->schema, node->as_of.stored[side], columns);
    }
    return node;
}

const mr_operator mr_as_of_join_operator = {
    .name = "temporal join",
    .name_of = name_of,
    .keyed = true,
    .passes_columns = true,
    .delays_rows = true,
    .visit_exprs = visit_exprs,
    .key = key_part,
    .plan = plan,
    .plan_liveness = plan_liveness,
    .explain = explain,
    .trace = trace,
    .describe_state = describe_state,
};
