/* The functional dependencies that a join adds, and those of its inputs that an outer join weakens. */
#include "sql/planner/dependencies.h"

/* An outer join pads some rows with nulls for this side. So the side's dependencies hold only together with a new
 * attribute, which says whether the side is present. Returns that attribute. */
static uint32_t pad_with_nulls(mr_dependencies *self, const mr_node_attributes *side, mr_attribute_set strict_keys)
{
    uint32_t present = mr_attribute_new(self);
    for (uint32_t i = side->begin.dependency; i < side->end.dependency; i++)
        mr_attribute_set_add(self, &self->dependencies[i].from, present);
    for (uint32_t i = 0; i < strict_keys.count; i++)
        mr_dependency_add(self, MR_SET(strict_keys.items[i]), present);
    for (uint32_t i = side->begin.attribute; i < side->end.attribute; i++) {
        if (self->attributes[i].not_null || i == side->row)
            mr_dependency_add(self, MR_SET(i), present);
        self->attributes[i] = (mr_attribute){ .is_window = self->attributes[i].is_window };
    }
    return present;
}

static void learn_from_full_join(mr_dependencies *self, const mr_join_plan *join, const mr_node_attributes *inputs,
                                 const mr_attribute_set *keys, const mr_node_attributes *own)
{
    bool has_key = !join->residual.count;
    for (uint32_t side = 0; side < 2; side++)
        has_key &= !join->sides[side].filter.count && mr_attributes_determine(self, keys[side], inputs[side].row);
    mr_attribute_set merged = { 0 };
    for (uint32_t i = 0; i < join->key_count; i++) {
        mr_merged_key key = { keys[0].items[i], keys[1].items[i], mr_attribute_new(self) };
        has_key &= join->null_safe[i] || self->attributes[key.left].not_null || self->attributes[key.right].not_null;
        self->attributes[key.either].not_null =
            self->attributes[key.left].not_null && self->attributes[key.right].not_null;
        MR_ARENA_PUSH(&self->arena, self->merged_keys, self->merged_key_count, key);
        mr_dependency_add(self, MR_SET(key.left, key.right), key.either);
        mr_attribute_set_add(self, &merged, key.either);
    }
    if (has_key)
        mr_dependency_add(self, merged, own->row);
    pad_with_nulls(self, &inputs[0], (mr_attribute_set){ 0 });
    pad_with_nulls(self, &inputs[1], (mr_attribute_set){ 0 });
}

static void learn_from_outer_join(mr_dependencies *self, const mr_join_plan *join, const mr_node_attributes *inputs,
                                  const mr_attribute_set *keys, uint32_t kept)
{
    uint32_t padded = 1 - kept;
    bool has_one_match = mr_attributes_determine(self, keys[padded], inputs[padded].row);
    mr_attribute_set strict_keys = { 0 };
    for (uint32_t i = 0; i < join->key_count; i++)
        if (!join->null_safe[i] && keys[padded].items[i] < inputs[padded].end.attribute)
            mr_attribute_set_add(self, &strict_keys, keys[padded].items[i]);
    uint32_t present = pad_with_nulls(self, &inputs[padded], strict_keys);
    for (uint32_t i = 0; i < join->key_count; i++)
        mr_dependency_add(self, MR_SET(keys[kept].items[i], present), keys[padded].items[i]);
    if (!join->residual.count && !join->sides[kept].filter.count)
        mr_dependency_add(self, keys[kept], present);
    if (has_one_match)
        mr_dependency_add(self, MR_SET(inputs[kept].row), inputs[padded].row);
}

/* Whether each left row gives at most one row, and a change of either side changes that in one piece. In a keyed join,
 * an update must not move a left row to another key, nor may the right side pass through having two rows for one. */
static bool keeps_left_rows_whole(mr_dependencies *self, const mr_node *node, const mr_node_attributes *inputs)
{
    const mr_join_plan *join = node->join.plan;
    mr_join_kind kind = node->join.kind;
    if (!inputs[0].has_kept_by || (join->broadcast && join->broadcast->side == 0))
        return false;
    if (join->broadcast && kind > MR_JOIN_FULL)
        return true;
    mr_attribute_set right_keys = mr_attributes_of(self, join->sides[1].keys, join->key_count, inputs[1].columns);
    if ((kind != MR_JOIN_INNER && kind != MR_JOIN_LEFT) || !mr_attributes_determine(self, right_keys, inputs[1].row))
        return false;
    return join->broadcast ||
           (!join->residual.count && !join->sides[0].filter.count && inputs[1].has_kept_by &&
            mr_attribute_set_includes(right_keys, inputs[1].kept_by) &&
            mr_attribute_set_includes(inputs[0].kept_by,
                                      mr_attributes_of(self, join->sides[0].keys, join->key_count, inputs[0].columns)));
}

void mr_dependencies_of_join(mr_dependencies *self, const mr_node *node, const mr_node_attributes *inputs,
                             mr_node_attributes *own)
{
    const mr_join_plan *join = node->join.plan;
    mr_join_kind kind = node->join.kind;
    own->kept_by = inputs[0].kept_by;
    own->has_kept_by = keeps_left_rows_whole(self, node, inputs);
    mr_attributes_copy_columns(own, 0, &inputs[0], node->inputs[0]);
    if (mr_join_gives_pairs(kind))
        mr_attributes_copy_columns(own, join->sides[1].first_column, &inputs[1], node->inputs[1]);
    mr_dependency_add(self, MR_SET(own->row), inputs[0].row);
    if (kind > MR_JOIN_FULL) {
        mr_dependency_add(self, MR_SET(inputs[0].row), own->row);
        if (kind == MR_JOIN_SINGLE)
            pad_with_nulls(self, &inputs[1], (mr_attribute_set){ 0 });
        return;
    }
    mr_dependency_add(self, MR_SET(own->row), inputs[1].row);
    mr_dependency_add(self, MR_SET(inputs[0].row, inputs[1].row), own->row);
    if (kind == MR_JOIN_INNER) {
        if (node->join.condition)
            mr_dependencies_of_condition(self, node->join.condition, own->columns);
        return;
    }
    const mr_attribute_set keys[2] = { mr_attributes_of(self, join->sides[0].keys, join->key_count, inputs[0].columns),
                                       mr_attributes_of(self, join->sides[1].keys, join->key_count,
                                                        inputs[1].columns) };
    if (kind == MR_JOIN_FULL)
        learn_from_full_join(self, join, inputs, keys, own);
    else
        learn_from_outer_join(self, join, inputs, keys, kind == MR_JOIN_RIGHT);
}
