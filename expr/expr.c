#include "expr/encode.h"
#include "expr/eval.h"
#include "expr/function.h"

/* The lambdas around a node, innermost first; in a comparison, those around the other node too. */
typedef struct scope {
    const mr_expr *lambda, *other;
    const struct scope *outer;
} scope;

/* Which argument of the lambda declares the variable; or 0. */
static uint32_t declaration(const mr_expr *lambda, const mr_expr *variable)
{
    for (uint32_t i = 1; i < lambda->arg_count; i++)
        if (lambda->args[i]->index == variable->index)
            return i;
    return 0;
}

static bool same_variable(const mr_expr *a, const mr_expr *b, const scope *around)
{
    for (; around; around = around->outer) {
        uint32_t a_place = declaration(around->lambda, a), b_place = declaration(around->other, b);
        if (a_place || b_place)
            return a_place == b_place;
    }
    return a->index == b->index;
}

/* Bit for bit, since -0.0 does not compute what 0.0 does. */
static bool same_constant(const mr_expr *a, const mr_expr *b)
{
    mr_buf packed = { 0 };
    mr_pack_value(&packed, a->type, &a->constant);
    size_t size = packed.size;
    mr_pack_value(&packed, b->type, &b->constant);
    bool same = packed.size == 2 * size && memcmp(packed.data, packed.data + size, size) == 0;
    mr_buf_free(&packed);
    return same;
}

bool mr_expr_same_node(const mr_expr *a, const mr_expr *b)
{
    if (a->kind != b->kind || a->arg_count != b->arg_count || !mr_type_equal(a->type, b->type))
        return false;
    if (a->kind == MR_EXPR_CONSTANT)
        return same_constant(a, b);
    return a->index == b->index && a->function == b->function && a->call == b->call;
}

static const mr_expr *unshared(const mr_expr *expr)
{
    return expr->kind == MR_EXPR_SHARED ? expr->args[0] : expr;
}

static bool equal_within(const mr_expr *a, const mr_expr *b, const scope *around)
{
    a = unshared(a);
    b = unshared(b);
    if (a->kind == MR_EXPR_VARIABLE && b->kind == MR_EXPR_VARIABLE)
        return same_variable(a, b, around);
    if (!mr_expr_same_node(a, b))
        return false;
    scope inner = { a, b, around };
    for (uint32_t i = 0; i < a->arg_count; i++)
        if (!equal_within(a->args[i], b->args[i], a->kind == MR_EXPR_LAMBDA ? &inner : around))
            return false;
    return true;
}

bool mr_expr_equal(const mr_expr *a, const mr_expr *b)
{
    return a == b || equal_within(a, b, NULL);
}

static bool closed_within(const mr_expr *expr, const scope *around)
{
    if (expr->kind == MR_EXPR_VARIABLE) {
        while (around && !declaration(around->lambda, expr))
            around = around->outer;
        return around != NULL;
    }
    scope inner = { expr, NULL, around };
    for (uint32_t i = 0; i < expr->arg_count; i++)
        if (!closed_within(expr->args[i], expr->kind == MR_EXPR_LAMBDA ? &inner : around))
            return false;
    return true;
}

bool mr_expr_is_closed(const mr_expr *expr)
{
    return closed_within(expr, NULL);
}

bool mr_expr_calls_any(const mr_expr *expr, uint32_t flags)
{
    if (expr->kind == MR_EXPR_CALL && (expr->function->flags & flags))
        return true;
    for (uint32_t i = 0; i < expr->arg_count; i++)
        if (mr_expr_calls_any(expr->args[i], flags))
            return true;
    return false;
}

bool mr_expr_is_volatile(const mr_expr *expr)
{
    return mr_expr_calls_any(expr, MR_FN_VOLATILE);
}

bool mr_expr_is_call(const mr_expr *expr, const char *name)
{
    return expr->kind == MR_EXPR_CALL && !(expr->function->flags & MR_FN_USERS) &&
           strcmp(expr->function->name, name) == 0;
}

const char *mr_expr_own_name(const mr_expr *expr)
{
    if (expr->kind == MR_EXPR_FIELD) {
        const mr_type *of = expr->args[0]->type;
        return (of->kind == MR_ARRAY ? of->element : of)->fields[expr->index].name;
    }
    return expr->kind == MR_EXPR_COLUMN || expr->kind == MR_EXPR_VARIABLE ? expr->name : NULL;
}

void mr_expr_mark_columns(const mr_expr *expr, bool *used)
{
    if (expr->kind == MR_EXPR_COLUMN)
        used[expr->index] = true;
    for (uint32_t i = 0; i < expr->arg_count; i++)
        mr_expr_mark_columns(expr->args[i], used);
}

void mr_expr_measure(mr_expr *expr)
{
    expr->depth = expr->size = 0;
    for (uint32_t i = 0; i < expr->arg_count; i++) {
        expr->depth = MR_MAX(expr->depth, expr->args[i]->depth + 1);
        expr->size = MR_MIN(expr->size + expr->args[i]->size + 1, (uint32_t)MR_EXPR_SIZE_MAX + 1);
    }
}

mr_expr *mr_expr_rewrite(mr_arena *arena, const mr_expr *expr, mr_expr *(*replace)(const mr_expr *node, void *context),
                         void *context)
{
    mr_expr *copy = replace(expr, context);
    if (copy)
        return copy;
    copy = mr_arena_copy(arena, expr, sizeof *expr);
    copy->args = MR_ARENA_ARRAY(arena, mr_expr *, expr->arg_count);
    for (uint32_t i = 0; i < expr->arg_count; i++)
        copy->args[i] = mr_expr_rewrite(arena, expr->args[i], replace, context);
    mr_expr_measure(copy);
    return copy;
}
