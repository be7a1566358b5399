/* Finds out which columns tell a node's rows apart, from functional dependencies.
 *
 * Each value that a query computes is a numbered attribute, and so is the identity of each node's row. Columns that
 * determine one another share one. A dependency says that some attributes determine another:
 *
 *     orders JOIN customers ON customer = c.id       o.id ─► o.row ─► customer ─► c.id ─► c.row,   o.row + c.row ─► row
 *
 * Columns are unique if the row can be reached from them. A node's dependencies hold for all the nodes after it, and
 * may lead through attributes that are no longer columns. */
#include "sql/operators/operator.h"
#include "sql/planner/changing.h"

/* These searches are quadratic. `check` shows no key for a wider node, and longer VALUES have none. */
enum { SHOWN_COLUMNS_MAX = 100, COMPARED_ROWS_MAX = 1000 };

typedef struct {
    bool not_null, is_window;
    const mr_expr *constant;
} attribute;

typedef struct {
    uint32_t *items, count;
} set;

typedef struct {
    set from;
    uint32_t to;
} dependency;

typedef struct {
    uint32_t left, right, either; /* A full join's key on each side, and coalesce() of the two. */
} merged_key;

typedef struct {
    mr_planner *planner;
    mr_arena arena;
    bool sets_keys;
    attribute *attributes;
    dependency *dependencies;
    merged_key *merged_keys;
    uint32_t attribute_count, dependency_count, merged_key_count;
} search;

/* What is known of a node. The attributes and dependencies of its tree lie between `begin` and `end`. */
typedef struct {
    uint32_t *columns, row;
    set kept_by; /* The key under which the last keyed operator keeps each row, if `has_kept_by`. */
    bool has_kept_by;
    struct {
        uint32_t attribute, dependency;
    } begin, end;
} facts;

#define SET(...) ((set){ (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }) / sizeof(uint32_t) })

static uint32_t new_attribute(search *self)
{
    MR_ARENA_PUSH(&self->arena, self->attributes, self->attribute_count, (attribute){ 0 });
    return self->attribute_count - 1;
}

static void add_to(search *self, set *to, uint32_t item)
{
    MR_ARENA_PUSH(&self->arena, to->items, to->count, item);
}

static void depend(search *self, set from, uint32_t to)
{
    dependency added = { .to = to };
    for (uint32_t i = 0; i < from.count; i++)
        add_to(self, &added.from, from.items[i]);
    MR_ARENA_PUSH(&self->arena, self->dependencies, self->dependency_count, added);
}

static bool determines(search *self, set from, uint32_t wanted)
{
    mr_arena_mark mark = mr_arena_here(&self->arena);
    bool *known = MR_ARENA_ARRAY(&self->arena, bool, self->attribute_count);
    for (uint32_t i = 0; i < from.count; i++)
        known[from.items[i]] = true;
    /* A pass runs forwards and then backwards, so that a long chain takes few of them. */
    for (bool grew = true; grew && !known[wanted];) {
        grew = false;
        for (uint32_t step = 0, count = self->dependency_count; step < 2 * count; step++) {
            const dependency *at = &self->dependencies[step < count ? step : 2 * count - 1 - step];
            bool applies = !known[at->to];
            for (uint32_t i = 0; applies && i < at->from.count; i++)
                applies = known[at->from.items[i]];
            known[at->to] |= applies;
            grew |= applies;
        }
    }
    bool found = known[wanted];
    mr_arena_rewind(&self->arena, mark);
    return found;
}

/* Under ANSI rules a number that does not fit is rejected, so only a cut fraction can make two alike. */
static bool keeps_values_apart(const mr_expr *cast)
{
    const mr_type *from = cast->args[0]->type, *to = cast->type;
    bool is_exact = mr_type_is_integer(from) || from->kind == MR_DECIMAL;
    if (is_exact && (mr_type_is_integer(to) || to->kind == MR_DECIMAL) && to->scale >= from->scale &&
        cast->index != MR_CAST_TRY && cast->session->ansi)
        return true;
    if (is_exact)
        return to->kind == MR_STRING || (mr_type_is_integer(from) && mr_type_is_integer(to) && to->kind >= from->kind);
    return mr_type_same_shape(from, to) || (from->kind == MR_STRING && to->kind == MR_BINARY);
}

static uint32_t attribute_of(search *self, const mr_expr *expr, const uint32_t *columns)
{
    if (expr->kind == MR_EXPR_COLUMN)
        return columns[expr->index];
    set args = { 0 };
    for (uint32_t i = 0; i < expr->arg_count; i++)
        add_to(self, &args, attribute_of(self, expr->args[i], columns));
    bool is_pair = mr_expr_is_call(expr, "coalesce") && args.count == 2;
    const mr_expr *second = is_pair ? expr->args[1] : NULL;
    if ((expr->kind == MR_EXPR_CAST && keeps_values_apart(expr)) ||
        ((expr->kind == MR_EXPR_FIELD || mr_expr_is_call(expr, "window_time")) &&
         self->attributes[args.items[0]].is_window) ||
        (second && mr_expr_is_call(second->kind == MR_EXPR_CAST ? second->args[0] : second, "raise_error")))
        return args.items[0];
    for (const merged_key *key = self->merged_keys; is_pair && key != self->merged_keys + self->merged_key_count; key++)
        if ((key->left == args.items[0] && key->right == args.items[1]) ||
            (key->left == args.items[1] && key->right == args.items[0]))
            return key->either;
    uint32_t made = new_attribute(self);
    if (expr->kind == MR_EXPR_CONSTANT)
        self->attributes[made].constant = expr;
    for (uint32_t i = 0; i < args.count && (mr_expr_is_call(expr, "struct") || mr_expr_is_call(expr, "named_struct"));
         i++)
        depend(self, SET(made), args.items[i]);
    if (expr->kind != MR_EXPR_CALL || !(expr->function->flags & (MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS)))
        depend(self, args, made);
    return made;
}

static set attributes_of(search *self, mr_expr *const *exprs, uint32_t count, const uint32_t *columns)
{
    set found = { 0 };
    for (uint32_t i = 0; i < count; i++)
        add_to(self, &found, attribute_of(self, exprs[i], columns));
    return found;
}

static void learn_from_condition(search *self, const mr_expr *condition, const uint32_t *columns)
{
    bool is_strict = mr_expr_is_call(condition, "=");
    for (uint32_t i = 0; mr_expr_is_call(condition, "and") && i < condition->arg_count; i++)
        learn_from_condition(self, condition->args[i], columns);
    if (!is_strict && !mr_expr_is_call(condition, "<=>") && !mr_expr_is_call(condition, "isnotnull"))
        return;
    set operands = attributes_of(self, condition->args, condition->arg_count, columns);
    for (uint32_t i = 0; i < operands.count; i++) {
        depend(self, SET(operands.items[i]), operands.items[operands.count - 1 - i]);
        self->attributes[operands.items[i]].not_null |= is_strict || operands.count == 1;
    }
}

static void copy_columns(facts *own, uint32_t first, const facts *input, const mr_node *of)
{
    mr_copy(own->columns + first, input->columns, of->schema->field_count * sizeof *own->columns);
}

static void keep_by(search *self, facts *own, set key)
{
    depend(self, key, own->row);
    own->kept_by = key;
    own->has_kept_by = true;
}

/* Rows of nulls stand in for some of the side's rows, so its dependencies hold only beside an attribute that tells the
 * two kinds apart. Returns that. */
static uint32_t pad_with_nulls(search *self, const facts *side, set strict_keys)
{
    uint32_t present = new_attribute(self);
    for (uint32_t i = side->begin.dependency; i < side->end.dependency; i++)
        add_to(self, &self->dependencies[i].from, present);
    for (uint32_t i = 0; i < strict_keys.count; i++)
        depend(self, SET(strict_keys.items[i]), present);
    for (uint32_t i = side->begin.attribute; i < side->end.attribute; i++) {
        if (self->attributes[i].not_null || i == side->row)
            depend(self, SET(i), present);
        self->attributes[i] = (attribute){ .is_window = self->attributes[i].is_window };
    }
    return present;
}

static void learn_from_full_join(search *self, const mr_join_plan *join, const facts *inputs, const set *keys,
                                 const facts *own)
{
    bool has_key = !join->residual.count;
    for (uint32_t side = 0; side < 2; side++)
        has_key &= !join->sides[side].filter.count && determines(self, keys[side], inputs[side].row);
    set merged = { 0 };
    for (uint32_t i = 0; i < join->key_count; i++) {
        merged_key key = { keys[0].items[i], keys[1].items[i], new_attribute(self) };
        has_key &= join->null_safe[i] || self->attributes[key.left].not_null || self->attributes[key.right].not_null;
        self->attributes[key.either].not_null =
            self->attributes[key.left].not_null && self->attributes[key.right].not_null;
        MR_ARENA_PUSH(&self->arena, self->merged_keys, self->merged_key_count, key);
        depend(self, SET(key.left, key.right), key.either);
        add_to(self, &merged, key.either);
    }
    if (has_key)
        depend(self, merged, own->row);
    pad_with_nulls(self, &inputs[0], (set){ 0 });
    pad_with_nulls(self, &inputs[1], (set){ 0 });
}

static void learn_from_outer_join(search *self, const mr_join_plan *join, const facts *inputs, const set *keys,
                                  uint32_t kept)
{
    uint32_t padded = 1 - kept;
    bool has_one_match = determines(self, keys[padded], inputs[padded].row);
    set strict_keys = { 0 };
    for (uint32_t i = 0; i < join->key_count; i++)
        if (!join->null_safe[i] && keys[padded].items[i] < inputs[padded].end.attribute)
            add_to(self, &strict_keys, keys[padded].items[i]);
    uint32_t present = pad_with_nulls(self, &inputs[padded], strict_keys);
    for (uint32_t i = 0; i < join->key_count; i++)
        depend(self, SET(keys[kept].items[i], present), keys[padded].items[i]);
    if (!join->residual.count && !join->sides[kept].filter.count)
        depend(self, keys[kept], present);
    if (has_one_match)
        depend(self, SET(inputs[kept].row), inputs[padded].row);
}

static bool includes(set whole, set part)
{
    for (uint32_t i = 0; i < part.count; i++) {
        uint32_t at = 0;
        while (at < whole.count && whole.items[at] != part.items[i])
            at++;
        if (at == whole.count)
            return false;
    }
    return true;
}

/* Whether each left row gives at most one row, and a change of either side changes that in one piece. In a keyed join,
 * an update must not move a left row to another key, nor may the right side pass through having two rows for one. */
static bool keeps_left_rows_whole(search *self, const mr_node *node, const facts *inputs)
{
    const mr_join_plan *join = node->join.plan;
    mr_join_kind kind = node->join.kind;
    if (!inputs[0].has_kept_by || (join->broadcast && join->broadcast->side == 0))
        return false;
    if (join->broadcast && kind > MR_JOIN_FULL)
        return true;
    set right_keys = attributes_of(self, join->sides[1].keys, join->key_count, inputs[1].columns);
    if ((kind != MR_JOIN_INNER && kind != MR_JOIN_LEFT) || !determines(self, right_keys, inputs[1].row))
        return false;
    return join->broadcast ||
           (!join->residual.count && !join->sides[0].filter.count && inputs[1].has_kept_by &&
            includes(right_keys, inputs[1].kept_by) &&
            includes(inputs[0].kept_by, attributes_of(self, join->sides[0].keys, join->key_count, inputs[0].columns)));
}

static void learn_from_join(search *self, const mr_node *node, const facts *inputs, facts *own)
{
    const mr_join_plan *join = node->join.plan;
    mr_join_kind kind = node->join.kind;
    own->kept_by = inputs[0].kept_by;
    own->has_kept_by = keeps_left_rows_whole(self, node, inputs);
    copy_columns(own, 0, &inputs[0], node->inputs[0]);
    if (mr_join_gives_pairs(kind))
        copy_columns(own, join->sides[1].first_column, &inputs[1], node->inputs[1]);
    depend(self, SET(own->row), inputs[0].row);
    if (kind > MR_JOIN_FULL) {
        depend(self, SET(inputs[0].row), own->row);
        if (kind == MR_JOIN_SINGLE)
            pad_with_nulls(self, &inputs[1], (set){ 0 });
        return;
    }
    depend(self, SET(own->row), inputs[1].row);
    depend(self, SET(inputs[0].row, inputs[1].row), own->row);
    if (kind == MR_JOIN_INNER) {
        if (node->join.condition)
            learn_from_condition(self, node->join.condition, own->columns);
        return;
    }
    const set keys[2] = { attributes_of(self, join->sides[0].keys, join->key_count, inputs[0].columns),
                          attributes_of(self, join->sides[1].keys, join->key_count, inputs[1].columns) };
    if (kind == MR_JOIN_FULL)
        learn_from_full_join(self, join, inputs, keys, own);
    else
        learn_from_outer_join(self, join, inputs, keys, kind == MR_JOIN_RIGHT);
}

/* Leaves in `is_key` a least set of columns that is unique, preferring the first. False if there is none. */
static bool find_least_key(search *self, const facts *of, uint32_t count, bool *is_key)
{
    memset(is_key, true, count);
    set key = { MR_ARENA_ARRAY(&self->arena, uint32_t, count) };
    for (uint32_t left_out = count + 1; left_out--;) {
        key.count = 0;
        for (uint32_t i = 0; i < count; i++)
            if (is_key[i] && i != left_out)
                key.items[key.count++] = of->columns[i];
        bool is_unique = determines(self, key, of->row);
        if (left_out == count && !is_unique)
            return false;
        if (left_out < count)
            is_key[left_out] = !is_unique;
    }
    return true;
}

static bool tells_branches_apart(const search *self, const facts *inputs, uint32_t count, uint32_t column)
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
static void learn_from_union(search *self, const mr_node *node, const facts *inputs, const facts *own)
{
    uint32_t count = node->schema->field_count;
    bool *is_key = MR_ARENA_ARRAY(&self->arena, bool, count);
    for (uint32_t tag = 0; tag < count; tag++) {
        if (!tells_branches_apart(self, inputs, node->input_count, tag))
            continue;
        set key = { 0 };
        add_to(self, &key, own->columns[tag]);
        for (uint32_t input = 0; input < node->input_count; input++) {
            if (!find_least_key(self, &inputs[input], count, is_key))
                return;
            for (uint32_t i = 0; i < count; i++)
                if (is_key[i])
                    add_to(self, &key, own->columns[i]);
        }
        depend(self, key, own->row);
    }
}

static void learn_from_aggregate(search *self, const mr_node *node, const facts *input, facts *own)
{
    for (uint32_t i = 0; i < node->aggregate.key_count; i++) {
        const mr_group_key *key = &node->aggregate.keys[i];
        if (key->window)
            self->attributes[own->columns[i]] = (attribute){ !key->window->optional, !key->window->gap };
        else
            own->columns[i] = attribute_of(self, key->expr, input->columns);
    }
    keep_by(self, own, (set){ own->columns, node->aggregate.key_count });
}

static void learn_from_top_n(search *self, const mr_node *node, const facts *input, facts *own)
{
    set partition = attributes_of(self, node->top_n.partition, node->top_n.partition_count, input->columns);
    if (node->top_n.bounded_rank == MR_RANK_ROW_NUMBER && node->top_n.limit - node->top_n.offset <= 1)
        keep_by(self, own, partition);
    uint32_t first = node->inputs[0]->schema->field_count;
    for (uint32_t i = first; i < node->schema->field_count; i++)
        if (node->top_n.ranks[i - first] == MR_RANK_ROW_NUMBER) {
            depend(self, partition, own->row);
            add_to(self, &self->dependencies[self->dependency_count - 1].from, own->columns[i]);
            if (!own->has_kept_by && node->top_n.limit > 1)
                keep_by(self, own, self->dependencies[self->dependency_count - 1].from);
        }
}

static void learn_from_primary_key(search *self, const mr_table *table, facts *own)
{
    set key = { 0 };
    for (uint32_t i = 0; i < table->primary_key_count; i++) {
        add_to(self, &key, own->columns[table->primary_key[i]]);
        self->attributes[key.items[i]].not_null = true;
    }
    keep_by(self, own, key);
}

/* The node gives each row of its input at most once, with the same first columns. */
static void pass_rows(facts *own, const facts *input, const mr_node *node)
{
    copy_columns(own, 0, input, node->inputs[0]);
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

static void learn_from_values(search *self, const mr_node *node, const facts *own)
{
    uint32_t width = node->schema->field_count, count = node->project.row_count;
    if (count == 1)
        depend(self, (set){ 0 }, own->row);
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
            depend(self, SET(own->columns[column]), own->row);
    }
}

static void learn_from_generator(search *self, const mr_node *node, const facts *input, facts *own)
{
    uint32_t first = node->inputs[0]->schema->field_count;
    copy_columns(own, 0, input, node->inputs[0]);
    depend(self, SET(own->row), input->row);
    if (node->kind == MR_NODE_WINDOW)
        self->attributes[own->columns[first]].is_window = !node->window.spec->gap;
    if (node->kind == MR_NODE_WINDOW ? node->window.spec->slide_us >= node->window.spec->size_us
                                     : node->generate.hosted && node->generate.hosted->kind == MR_ROUTINE_SCALAR)
        pass_rows(own, input, node);
    else if (node->kind == MR_NODE_WINDOW || numbers_its_rows(node->generate.call))
        depend(self, SET(input->row, own->columns[first]), own->row);
}

/* `own` comes with a new attribute for its row and for each column. */
static void learn(search *self, const mr_node *node, const facts *inputs, facts *own)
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
        *own = (facts){ attributes_of(self, node->project.exprs, node->schema->field_count, inputs->columns).items,
                        inputs->row, inputs->kept_by, inputs->has_kept_by, own->begin };
        break;
    case MR_NODE_FILTER:
        pass_rows(own, inputs, node);
        learn_from_condition(self, node->filter, own->columns);
        break;
    case MR_NODE_WATERMARK:
    case MR_NODE_SORT:
        pass_rows(own, inputs, node);
        if (node->kind == MR_NODE_SORT && node->sort.limit == 1)
            depend(self, (set){ 0 }, own->row);
        break;
    case MR_NODE_DEDUP:
        pass_rows(own, inputs, node);
        if (!node->dedup.within_watermark)
            keep_by(self, own, attributes_of(self, node->dedup.keys, node->dedup.key_count, own->columns));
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
        learn_from_join(self, node, inputs, own);
        break;
    case MR_NODE_UNION:
        learn_from_union(self, node, inputs, own);
        break;
    default: /* Nothing is known, which may refuse a key but never accepts a wrong one. */
        break;
    }
}

static const mr_unique_key *least_key(search *self, const mr_node *node, const facts *own)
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

static facts visit(search *self, mr_node *node)
{
    facts own = { .begin = { self->attribute_count, self->dependency_count } };
    facts *inputs = MR_ARENA_ARRAY(&self->arena, facts, node->input_count);
    for (uint32_t i = 0; i < node->input_count; i++)
        inputs[i] = visit(self, node->inputs[i]);
    uint32_t count = node->schema->field_count;
    own.row = new_attribute(self);
    own.columns = MR_ARENA_ARRAY(&self->arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        own.columns[i] = new_attribute(self);
    learn(self, node, inputs, &own);
    for (uint32_t i = 0; i < count; i++)
        depend(self, SET(own.row), own.columns[i]);
    own.end.attribute = self->attribute_count;
    own.end.dependency = self->dependency_count;
    if (self->sets_keys && node->changes == MR_RETRACTIONS && count <= SHOWN_COLUMNS_MAX)
        node->unique_key = least_key(self, node, &own);
    return own;
}

mr_uniqueness mr_plan_uniqueness(mr_planner *planner, mr_node *node, mr_expr *const *key, uint32_t count)
{
    search self = { planner };
    facts own = visit(&self, node);
    set given = attributes_of(&self, key, count, own.columns);
    mr_uniqueness found = !determines(&self, given, own.row)                ? MR_NOT_UNIQUE
                          : own.has_kept_by && includes(given, own.kept_by) ? MR_UNIQUE_AS_KEPT
                                                                            : MR_UNIQUE;
    mr_arena_free(&self.arena);
    return found;
}

const mr_unique_key *mr_plan_unique_key(mr_planner *planner, mr_node *node)
{
    search self = { planner };
    facts own = visit(&self, node);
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
    search self = { planner, .sets_keys = true };
    if (has_changes(sink))
        visit(&self, sink);
    mr_arena_free(&self.arena);
}
