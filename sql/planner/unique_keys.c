/* Finds out which columns tell a node's rows apart. It walks the tree from the scans up, and notes the functional
 * dependencies (sql/planner/dependencies.h) that each kind of node adds. join_dependencies.c has those of joins. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"
#include "sql/planner/dependencies.h"

/* These searches are quadratic. `check` shows no key for a wider node, and longer VALUES have none. */
enum { SHOWN_COLUMNS_MAX = 100, COMPARED_ROWS_MAX = 1000 };

static void keep_by(mr_dependencies *self, mr_node_attributes *own, mr_attribute_set key)
{
    mr_dependency_add(self, key, own->row);
    own->kept_by = key;
    own->has_kept_by = true;
}

/* Leaves in `is_key` a least set of columns that is unique, preferring the first. False if there is none. */
static bool find_least_key(mr_dependencies *self, const mr_node_attributes *of, uint32_t count, bool *is_key)
{
    memset(is_key, true, count);
    mr_attribute_set key = { MR_ARENA_ARRAY(&self->arena, uint32_t, count) };
    for (uint32_t left_out = count + 1; left_out--;) {
        key.count = 0;
        for (uint32_t i = 0; i < count; i++)
            if (is_key[i] && i != left_out)
                key.items[key.count++] = of->columns[i];
        bool is_unique = mr_attributes_determine(self, key, of->row);
        if (left_out == count && !is_unique)
            return false;
        if (left_out < count)
            is_key[left_out] = !is_unique;
    }
    return true;
}

static bool tells_branches_apart(const mr_dependencies *self, const mr_node_attributes *inputs, uint32_t count,
                                 uint32_t column)
{
    for (uint32_t i = 0; i < count; i++) {
        const mr_expr *constant = self->attributes[inputs[i].columns[column]].constant;
        for (uint32_t k = 0; constant && k < i; k++) {
            const mr_expr *other = self->attributes[inputs[k].columns[column]].constant;
            if (!mr_type_same_shape(constant->type, other->type) || !mr_type_is_orderable(other->type) ||
                mr_value_compare(other->type, &constant->constant, &other->constant) == 0)
                return false;
        }
        if (!constant)
            return false;
    }
    return true;
}

/* A union has a key if a column has another constant in each branch: that column, and the keys of all branches. */
static void learn_from_union(mr_dependencies *self, const mr_node *node, const mr_node_attributes *inputs,
                             const mr_node_attributes *own)
{
    uint32_t count = node->schema->field_count;
    bool *is_key = MR_ARENA_ARRAY(&self->arena, bool, count);
    for (uint32_t tag = 0; tag < count; tag++) {
        if (!tells_branches_apart(self, inputs, node->input_count, tag))
            continue;
        mr_attribute_set key = { 0 };
        mr_attribute_set_add(self, &key, own->columns[tag]);
        for (uint32_t input = 0; input < node->input_count; input++) {
            if (!find_least_key(self, &inputs[input], count, is_key))
                return;
            for (uint32_t i = 0; i < count; i++)
                if (is_key[i])
                    mr_attribute_set_add(self, &key, own->columns[i]);
        }
        mr_dependency_add(self, key, own->row);
    }
}

static void learn_from_aggregate(mr_dependencies *self, const mr_node *node, const mr_node_attributes *input,
                                 mr_node_attributes *own)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        if (key->window)
            self->attributes[own->columns[i]] = (mr_attribute){ !key->window->optional, !key->window->gap };
        else
            own->columns[i] = mr_attribute_of(self, key->expr, input->columns);
    }
    keep_by(self, own, (mr_attribute_set){ own->columns, node->aggregate.key_count });
}

static void learn_from_top_n(mr_dependencies *self, const mr_node *node, const mr_node_attributes *input,
                             mr_node_attributes *own)
{
    mr_attribute_set partition =
        mr_attributes_of(self, node->top_n.partition, node->top_n.partition_count, input->columns);
    if (node->top_n.bounded_rank == MR_RANK_ROW_NUMBER && node->top_n.limit - node->top_n.offset <= 1)
        keep_by(self, own, partition);
    uint32_t first = node->inputs[0]->schema->field_count;
    for (uint32_t i = first; i < node->schema->field_count; i++)
        if (node->top_n.ranks[i - first] == MR_RANK_ROW_NUMBER) {
            mr_dependency_add(self, partition, own->row);
            mr_attribute_set_add(self, &self->dependencies[self->dependency_count - 1].from, own->columns[i]);
            if (!own->has_kept_by && node->top_n.limit > 1)
                keep_by(self, own, self->dependencies[self->dependency_count - 1].from);
        }
}

static void learn_from_primary_key(mr_dependencies *self, const mr_table *table, mr_node_attributes *own)
{
    mr_attribute_set key = { 0 };
    for (uint32_t i = 0; i < table->primary_key_count; i++) {
        mr_attribute_set_add(self, &key, own->columns[table->primary_key[i]]);
        self->attributes[key.items[i]].not_null = true;
    }
    keep_by(self, own, key);
}

/* The node gives each row of its input at most once, with the same first columns. */
static void pass_rows(mr_node_attributes *own, const mr_node_attributes *input, const mr_node *node)
{
    mr_attributes_copy_columns(own, 0, input, node->inputs[0]);
    own->row = input->row;
    own->kept_by = input->kept_by;
    own->has_kept_by = input->has_kept_by && (!mr_node_is_keyed(node) || node->kind == MR_NODE_LAST_ROW);
}

static bool has_no_repeats(const mr_expr *collection)
{
    return collection->type->kind == MR_MAP || mr_expr_is_call(collection, "array_distinct");
}

/* Whether the first column that the generator adds differs in each row that it makes of one. */
static bool numbers_its_rows(const mr_expr *call)
{
    return mr_expr_is_call(call, "posexplode") || mr_expr_is_call(call, "posexplode_outer") ||
           ((mr_expr_is_call(call, "explode") || mr_expr_is_call(call, "explode_outer")) &&
            has_no_repeats(call->args[0]));
}

static void learn_from_values(mr_dependencies *self, const mr_node *node, const mr_node_attributes *own)
{
    uint32_t width = node->schema->field_count, count = node->project.row_count;
    if (count == 1)
        mr_dependency_add(self, (mr_attribute_set){ 0 }, own->row);
    for (uint32_t column = 0; count <= COMPARED_ROWS_MAX && column < width; column++) {
        const mr_type *type = node->schema->fields[column].type;
        bool differs = mr_type_is_orderable(type);
        for (uint32_t i = 0; differs && i < count; i++) {
            const mr_expr *cell = node->project.exprs[(size_t)i * width + column];
            differs = cell->kind == MR_EXPR_CONSTANT;
            for (uint32_t k = 0; differs && k < i; k++)
                differs = mr_value_compare(type, &cell->constant,
                                           &node->project.exprs[(size_t)k * width + column]->constant) != 0;
        }
        if (differs)
            mr_dependency_add(self, MR_SET(own->columns[column]), own->row);
    }
}

static void learn_from_generator(mr_dependencies *self, const mr_node *node, const mr_node_attributes *input,
                                 mr_node_attributes *own)
{
    uint32_t first = node->inputs[0]->schema->field_count;
    mr_attributes_copy_columns(own, 0, input, node->inputs[0]);
    mr_dependency_add(self, MR_SET(own->row), input->row);
    if (node->kind == MR_NODE_WINDOW)
        self->attributes[own->columns[first]].is_window = !node->window.spec->gap;
    if (node->kind == MR_NODE_WINDOW ? node->window.spec->slide_us >= node->window.spec->size_us
                                     : node->generate.hosted && node->generate.hosted->kind == MR_ROUTINE_SCALAR)
        pass_rows(own, input, node);
    else if (node->kind == MR_NODE_WINDOW || numbers_its_rows(node->generate.call))
        mr_dependency_add(self, MR_SET(input->row, own->columns[first]), own->row);
}

/* `own` comes with a new attribute for its row and for each column. */
static void learn(mr_dependencies *self, const mr_node *node, const mr_node_attributes *inputs, mr_node_attributes *own)
{
    switch (node->kind) {
    case MR_NODE_SCAN:
        if (mr_plan_is_lookup_table(node))
            learn_from_primary_key(self, node->scan->table, own);
        break;
    case MR_NODE_VALUES:
        learn_from_values(self, node, own);
        break;
    case MR_NODE_LAST_ROW:
        if (node->by_key.mark_column >= 0)
            learn_from_primary_key(self, node->inputs[0]->inputs[0]->scan->table, own);
        else
            pass_rows(own, inputs, node);
        break;
    case MR_NODE_PROJECT:
        *own = (mr_node_attributes){
            mr_attributes_of(self, node->project.exprs, node->schema->field_count, inputs->columns).items, inputs->row,
            inputs->kept_by, inputs->has_kept_by, own->begin
        };
        break;
    case MR_NODE_FILTER:
        pass_rows(own, inputs, node);
        mr_dependencies_of_condition(self, node->filter, own->columns);
        break;
    case MR_NODE_WATERMARK:
    case MR_NODE_SORT:
        pass_rows(own, inputs, node);
        if (node->kind == MR_NODE_SORT && node->sort.limit == 1)
            mr_dependency_add(self, (mr_attribute_set){ 0 }, own->row);
        break;
    case MR_NODE_DEDUP:
        pass_rows(own, inputs, node);
        if (!node->dedup.within_watermark)
            keep_by(self, own, mr_attributes_of(self, node->dedup.keys, node->dedup.key_count, own->columns));
        break;
    case MR_NODE_OVER:
        pass_rows(own, inputs, node);
        break;
    case MR_NODE_TOP_N:
        pass_rows(own, inputs, node);
        learn_from_top_n(self, node, inputs, own);
        break;
    case MR_NODE_GENERATE:
    case MR_NODE_WINDOW:
        learn_from_generator(self, node, inputs, own);
        break;
    case MR_NODE_AGGREGATE:
        learn_from_aggregate(self, node, inputs, own);
        break;
    case MR_NODE_JOIN:
    case MR_NODE_TABLE_JOIN:
        mr_dependencies_of_join(self, node, inputs, own);
        break;
    case MR_NODE_UNION:
        learn_from_union(self, node, inputs, own);
        break;
    default: /* Nothing is known, which may refuse a key but never accepts a wrong one. */
        break;
    }
}

static const mr_unique_key *least_key(mr_dependencies *self, const mr_node *node, const mr_node_attributes *own)
{
    uint32_t count = node->schema->field_count, *columns = NULL, key_count = 0;
    bool *is_key = MR_ARENA_ARRAY(&self->arena, bool, count);
    if (!find_least_key(self, own, count, is_key))
        return NULL;
    mr_arena *arena = self->planner->arena;
    for (uint32_t i = 0; i < count; i++)
        if (is_key[i])
            MR_ARENA_PUSH(arena, columns, key_count, i);
    return mr_arena_copy(arena, &(mr_unique_key){ columns, key_count }, sizeof(mr_unique_key));
}

static mr_node_attributes visit(mr_dependencies *self, mr_node *node)
{
    mr_node_attributes own = { .begin = { self->attribute_count, self->dependency_count } };
    mr_node_attributes *inputs = MR_ARENA_ARRAY(&self->arena, mr_node_attributes, node->input_count);
    for (uint32_t i = 0; i < node->input_count; i++)
        inputs[i] = visit(self, node->inputs[i]);
    uint32_t count = node->schema->field_count;
    own.row = mr_attribute_new(self);
    own.columns = MR_ARENA_ARRAY(&self->arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        own.columns[i] = mr_attribute_new(self);
    learn(self, node, inputs, &own);
    for (uint32_t i = 0; i < count; i++)
        mr_dependency_add(self, MR_SET(own.row), own.columns[i]);
    own.end.attribute = self->attribute_count;
    own.end.dependency = self->dependency_count;
    if (self->sets_keys && node->changes == MR_RETRACTIONS && count <= SHOWN_COLUMNS_MAX)
        node->unique_key = least_key(self, node, &own);
    return own;
}

mr_uniqueness mr_plan_uniqueness(mr_planner *planner, mr_node *node, mr_expr *const *key, uint32_t count)
{
    mr_dependencies self = { planner };
    mr_node_attributes own = visit(&self, node);
    mr_attribute_set given = mr_attributes_of(&self, key, count, own.columns);
    mr_uniqueness found = !mr_attributes_determine(&self, given, own.row)                    ? MR_NOT_UNIQUE
                          : own.has_kept_by && mr_attribute_set_includes(given, own.kept_by) ? MR_UNIQUE_AS_KEPT
                                                                                             : MR_UNIQUE;
    mr_arena_free(&self.arena);
    return found;
}

const mr_unique_key *mr_plan_unique_key(mr_planner *planner, mr_node *node)
{
    mr_dependencies self = { planner };
    mr_node_attributes own = visit(&self, node);
    const mr_unique_key *key = least_key(&self, node, &own);
    mr_arena_free(&self.arena);
    return key;
}

static bool has_changes(const mr_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (has_changes(node->inputs[i]))
            return true;
    return node->changes == MR_RETRACTIONS;
}

void mr_plan_unique_keys(mr_planner *planner, mr_node *sink)
{
    mr_dependencies self = { planner, .sets_keys = true };
    if (has_changes(sink))
        visit(&self, sink);
    mr_arena_free(&self.arena);
}
