/* Cuts the table's side off a TABLE_JOIN and makes it a graph, whose sink gets rows that are ready to be indexed.
 *
 * A lookup table's filters cannot simply drop a record: if a key's new value fails them, its old one must go. So
 * between its scan and the sink each row carries its primary key and a flag, which filters clear:
 *
 *     scan ─► filter f ─► project e      becomes      scan ─► (…, key, present AND f) ─► (if present: e, key, present)
 */
#include "sql/planner/planning.h"

typedef struct {
    mr_planner *planner;
    mr_node *top;
    uint32_t key_count; /* If not 0, the last columns of `top` are that many of the primary key, and the flag. */
} chain;

static mr_expr *presence(const chain *self)
{
    return mr_plan_column(self->planner, self->top, self->top->schema->field_count - 1);
}

static mr_expr *is_true(mr_binder *binder, mr_expr *expr)
{
    mr_span where = expr ? expr->where : MR_NO_SPAN;
    return MR_BIND(binder, "<=>", where, expr, mr_bind_constant(binder, &mr_type_boolean, MR_INTEGER(1), where));
}

static mr_expr **all_columns(const chain *self, uint32_t room)
{
    uint32_t count = self->top->schema->field_count;
    mr_expr **exprs = MR_ARENA_ARRAY(self->planner->arena, mr_expr *, count + room);
    for (uint32_t i = 0; i < count; i++)
        exprs[i] = mr_plan_column(self->planner, self->top, i);
    return exprs;
}

static bool add_filter(chain *self, mr_expr *condition)
{
    mr_planner *planner = self->planner;
    if (!self->key_count) {
        self->top = mr_plan_node(planner, MR_NODE_FILTER, self->top, self->top->schema);
        self->top->filter = condition;
        return true;
    }
    uint32_t count = self->top->schema->field_count;
    mr_expr **exprs = all_columns(self, 0);
    exprs[count - 1] =
        MR_BIND(planner->binder, "and", condition->where, presence(self), is_true(planner->binder, condition));
    if (!exprs[count - 1])
        return false;
    self->top = mr_plan_project(planner, self->top, exprs, count);
    return true;
}

static bool add_projection(chain *self, mr_expr *const *wanted, uint32_t count)
{
    mr_planner *planner = self->planner;
    uint32_t carried = self->key_count ? self->key_count + 1 : 0;
    mr_expr **exprs = MR_ARENA_ARRAY(planner->arena, mr_expr *, count + carried);
    for (uint32_t i = 0; i < count; i++) {
        bool may_fail = carried && wanted[i]->kind != MR_EXPR_COLUMN;
        exprs[i] = may_fail ? MR_BIND(planner->binder, "when", wanted[i]->where, presence(self), wanted[i]) : wanted[i];
        if (!exprs[i])
            return false;
    }
    for (uint32_t i = 0; i < carried; i++)
        exprs[count + i] = mr_plan_column(planner, self->top, self->top->schema->field_count - carried + i);
    self->top = mr_plan_project(planner, self->top, exprs, count + carried);
    return true;
}

static mr_expr *is_no_tombstone(mr_planner *planner, const mr_node *scan)
{
    mr_binder *binder = planner->binder;
    for (uint32_t i = scan->scan->visible_count; i < scan->schema->field_count; i++) {
        const mr_type *type = scan->schema->fields[i].type;
        if (type->kind != MR_STRUCT || mr_type_field_index(type, "tombstone") < 0)
            continue;
        mr_expr *tombstone = mr_bind_field(binder, mr_plan_column(planner, scan, i), "tombstone", scan->where);
        return MR_BIND(binder, "not", scan->where, is_true(binder, tombstone));
    }
    return mr_bind_constant(binder, &mr_type_boolean, MR_INTEGER(1), scan->where);
}

static bool start_lookup(chain *self, mr_node *scan)
{
    const mr_table *table = scan->scan->table;
    uint32_t count = scan->schema->field_count;
    self->top = scan;
    self->key_count = table->primary_key_count;
    mr_expr **exprs = all_columns(self, self->key_count + 1);
    for (uint32_t i = 0; i < self->key_count; i++)
        exprs[count++] = exprs[table->primary_key[i]];
    exprs[count] = is_no_tombstone(self->planner, scan);
    if (!exprs[count])
        return false;
    self->top = mr_plan_project(self->planner, scan, exprs, count + 1);
    return true;
}

static bool rebuild_lookup(chain *self, mr_node *node)
{
    if (node->kind == MR_NODE_SCAN)
        return start_lookup(self, node);
    if (!rebuild_lookup(self, node->inputs[0]))
        return false;
    return node->kind == MR_NODE_FILTER ? add_filter(self, node->filter)
                                        : add_projection(self, node->project.exprs, node->schema->field_count);
}

static bool add_table_rows(chain *self, mr_node *node, const mr_join_plan *join)
{
    const mr_join_side *side = &join->sides[join->held->side];
    for (uint32_t i = 0; i < side->filter.count; i++)
        if (!add_filter(self, side->filter.exprs[i]))
            return false;
    mr_expr **exprs = MR_ARENA_ARRAY(self->planner->arena, mr_expr *, join->key_count + 1 + side->stored_count);
    uint32_t count = join->key_count;
    mr_copy(exprs, side->keys, count * sizeof(mr_expr *));
    if (join->held->by_value) {
        exprs[count++] = node->join.mark;
        node->join.mark = NULL;
    }
    for (uint32_t i = 0; i < side->stored_count; i++)
        exprs[count++] = mr_plan_column(self->planner, self->top, side->stored[i]);
    return add_projection(self, exprs, count);
}

typedef struct {
    mr_arena *arena;
    mr_held_side *held;
} table_list;

static bool note_table(const mr_node *scan, void *context)
{
    table_list *list = context;
    mr_held_side *held = list->held;
    int64_t refresh_us = scan->scan->refresh_us;
    if (refresh_us && (!held->refresh_us || refresh_us < held->refresh_us))
        held->refresh_us = refresh_us;
    for (uint32_t i = 0; i < held->table_count; i++)
        if (held->tables[i] == scan->scan->table)
            return false;
    MR_ARENA_PUSH(list->arena, held->tables, held->table_count, scan->scan->table);
    return false;
}

bool mr_plan_held_side(mr_planner *planner, mr_node *node, mr_join_plan *join)
{
    mr_held_side *held = join->held;
    chain self = { planner, node->inputs[held->side] };
    node->inputs[0] = node->inputs[1 - held->side];
    node->input_count = 1;
    if ((mr_plan_is_lookup_table(self.top) && !rebuild_lookup(&self, self.top)) || !add_table_rows(&self, node, join))
        return false;
    mr_node *sink = mr_plan_node(planner, MR_NODE_SINK, self.top, self.top->schema);
    if (!mr_plan_liveness(planner, sink, NULL))
        return false;
    mr_plan_any_scan(sink, note_table, &(table_list){ planner->arena, held });

    mr_table *table = MR_ARENA_NEW(planner->arena, mr_table);
    *table = (mr_table){ .name = held->table_count ? held->tables[0]->name : "VALUES",
                         .connector = "join",
                         .where = node->where,
                         .session = planner->query->session };
    mr_output *output = MR_ARENA_NEW(planner->arena, mr_output);
    *output = (mr_output){ .table = table, .schema = sink->schema, .mode = MR_MODE_APPEND };
    sink->sink = output;
    mr_query *query = MR_ARENA_NEW(planner->arena, mr_query);
    *query = (mr_query){ planner->query->name, sink, planner->query->session, node->where };
    held->primary_key_count = self.key_count;
    mr_plan_add_query(planner, &held->graph, query);
    return true;
}
