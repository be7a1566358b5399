#include "sql/planner/dependencies.h"

uint32_t mr_attribute_new(mr_dependencies *self)
{
    MR_ARENA_PUSH(&self->arena, self->attributes, self->attribute_count, (mr_attribute){ 0 });
    return self->attribute_count - 1;
}

void mr_attribute_set_add(mr_dependencies *self, mr_attribute_set *to, uint32_t item)
{
    MR_ARENA_PUSH(&self->arena, to->items, to->count, item);
}

void mr_dependency_add(mr_dependencies *self, mr_attribute_set from, uint32_t to)
{
    mr_dependency added = { .to = to };
    for (uint32_t i = 0; i < from.count; i++)
        mr_attribute_set_add(self, &added.from, from.items[i]);
    MR_ARENA_PUSH(&self->arena, self->dependencies, self->dependency_count, added);
}

bool mr_attributes_determine(mr_dependencies *self, mr_attribute_set from, uint32_t wanted)
{
    mr_arena_mark mark = mr_arena_here(&self->arena);
    bool *known = MR_ARENA_ARRAY(&self->arena, bool, self->attribute_count);
    for (uint32_t i = 0; i < from.count; i++)
        known[from.items[i]] = true;
    /* A pass runs forwards and then backwards, so that a long chain takes few of them. */
    for (bool grew = true; grew && !known[wanted];) {
        grew = false;
        for (uint32_t step = 0, count = self->dependency_count; step < 2 * count; step++) {
            const mr_dependency *at = &self->dependencies[step < count ? step : 2 * count - 1 - step];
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

uint32_t mr_attribute_of(mr_dependencies *self, const mr_expr *expr, const uint32_t *columns)
{
    if (expr->kind == MR_EXPR_COLUMN)
        return columns[expr->index];
    mr_attribute_set args = { 0 };
    for (uint32_t i = 0; i < expr->arg_count; i++)
        mr_attribute_set_add(self, &args, mr_attribute_of(self, expr->args[i], columns));
    bool is_pair = mr_expr_is_call(expr, "coalesce") && args.count == 2;
    const mr_expr *second = is_pair ? expr->args[1] : NULL;
    if ((expr->kind == MR_EXPR_CAST && keeps_values_apart(expr)) ||
        ((expr->kind == MR_EXPR_FIELD || mr_expr_is_call(expr, "window_time")) &&
         self->attributes[args.items[0]].is_window) ||
        (second && mr_expr_is_call(second->kind == MR_EXPR_CAST ? second->args[0] : second, "raise_error")))
        return args.items[0];
    for (const mr_merged_key *key = self->merged_keys; is_pair && key != self->merged_keys + self->merged_key_count;
         key++)
        if ((key->left == args.items[0] && key->right == args.items[1]) ||
            (key->left == args.items[1] && key->right == args.items[0]))
            return key->either;
    uint32_t made = mr_attribute_new(self);
    if (expr->kind == MR_EXPR_CONSTANT)
        self->attributes[made].constant = expr;
    for (uint32_t i = 0; i < args.count && (mr_expr_is_call(expr, "struct") || mr_expr_is_call(expr, "named_struct"));
         i++)
        mr_dependency_add(self, MR_SET(made), args.items[i]);
    if (expr->kind != MR_EXPR_CALL || !(expr->function->flags & (MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS)))
        mr_dependency_add(self, args, made);
    return made;
}

mr_attribute_set mr_attributes_of(mr_dependencies *self, mr_expr *const *exprs, uint32_t count, const uint32_t *columns)
{
    mr_attribute_set found = { 0 };
    for (uint32_t i = 0; i < count; i++)
        mr_attribute_set_add(self, &found, mr_attribute_of(self, exprs[i], columns));
    return found;
}

void mr_dependencies_of_condition(mr_dependencies *self, const mr_expr *condition, const uint32_t *columns)
{
    bool is_strict = mr_expr_is_call(condition, "=");
    for (uint32_t i = 0; mr_expr_is_call(condition, "and") && i < condition->arg_count; i++)
        mr_dependencies_of_condition(self, condition->args[i], columns);
    if (!is_strict && !mr_expr_is_call(condition, "<=>") && !mr_expr_is_call(condition, "isnotnull"))
        return;
    mr_attribute_set operands = mr_attributes_of(self, condition->args, condition->arg_count, columns);
    for (uint32_t i = 0; i < operands.count; i++) {
        mr_dependency_add(self, MR_SET(operands.items[i]), operands.items[operands.count - 1 - i]);
        self->attributes[operands.items[i]].not_null |= is_strict || operands.count == 1;
    }
}

void mr_attributes_copy_columns(mr_node_attributes *own, uint32_t first, const mr_node_attributes *input,
                                const mr_node *of)
{
    mr_copy(own->columns + first, input->columns, of->schema->field_count * sizeof *own->columns);
}

bool mr_attribute_set_includes(mr_attribute_set whole, mr_attribute_set part)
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
