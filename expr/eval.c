#include "expr/eval.h"

/* The budget that each node of a lambda's body costs in a call, and how many bytes of an argument cost one unit. */
enum { NODE_COST = 8, BYTES_READ_FOR_ONE = 4, ARGS_ON_STACK = 4 };

struct mr_lambda_frame {
    const mr_expr *lambda;
    const mr_value *variables;
    const struct mr_lambda_frame *outer;
};

static bool spend(mr_eval *eval, const mr_expr *expr, size_t cost)
{
    eval->locals.spent += MR_MIN(cost, (size_t)MR_EVAL_BUDGET_BYTES + 1);
    if (MR_LIKELY(eval->locals.spent <= MR_EVAL_BUDGET_BYTES &&
                  eval->arena->held <= eval->locals.held_at_start + 2 * (size_t)MR_EVAL_BUDGET_BYTES))
        return true;
    mr_eval_fail(eval, expr, MR_LIMIT_EXCEEDED, "cannot evaluate an expression that takes this much work on one row");
    return mr_error_cause(eval->error, "A row may build or visit %d MB of values.", MR_EVAL_BUDGET_BYTES >> 20);
}

bool mr_eval_admit(mr_eval *eval, const mr_expr *expr, size_t bytes, size_t items)
{
    if (bytes > MR_VALUE_BYTES_MAX)
        return mr_eval_fail(eval, expr, MR_LIMIT_EXCEEDED, "cannot build a value of %zu bytes: the limit is %d MB",
                            bytes, MR_VALUE_BYTES_MAX >> 20);
    if (items > MR_VALUE_ITEMS_MAX)
        return mr_eval_fail(eval, expr, MR_LIMIT_EXCEEDED, "cannot build a collection of %zu items: the limit is %d",
                            items, MR_VALUE_ITEMS_MAX);
    return spend(eval, expr, bytes + items * sizeof(mr_value));
}

static bool holds_bytes(const mr_type *type)
{
    return type->kind == MR_STRING || type->kind == MR_BINARY || type->kind == MR_VARIANT;
}

/* The bytes that a value points to. It stops counting past the budget. */
static size_t weigh(const mr_type *type, const mr_value *value)
{
    if (value->null || !mr_type_is_nested(type))
        return !value->null && holds_bytes(type) ? value->bytes.size : 0;
    size_t count = value->list.count * (type->kind == MR_MAP ? 2 : 1), weight = count * sizeof(mr_value);
    for (size_t i = 0; i < count && weight <= MR_EVAL_BUDGET_BYTES; i++)
        weight += weigh(mr_type_item(type, i), &value->list.items[i]);
    return weight;
}

bool mr_eval_admit_copies(mr_eval *eval, const mr_expr *expr, const mr_type *type, const mr_value *value, size_t copies)
{
    return spend(eval, expr, weigh(type, value) * MR_MIN(copies, (size_t)MR_EVAL_BUDGET_BYTES));
}

bool mr_eval_constant(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return mr_give(out, expr->constant);
}

bool mr_eval_column(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return mr_give(out, eval->row[expr->index]);
}

bool mr_eval_list(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value *items = mr_values_alloc(eval->arena, expr->arg_count);
    for (uint32_t i = 0; i < expr->arg_count; i++)
        if (!mr_expr_eval(expr->args[i], eval, &items[i]))
            return false;
    return mr_give(out, MR_LIST(items, expr->arg_count));
}

bool mr_eval_variable(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    for (const struct mr_lambda_frame *frame = eval->locals.frame; frame; frame = frame->outer)
        for (uint32_t i = 1; i < frame->lambda->arg_count; i++)
            if (frame->lambda->args[i]->index == expr->index)
                return mr_give(out, frame->variables[i - 1]);
    MR_UNREACHABLE();
}

/* Nodes that meet in one slot evict each other, which costs time but never gives a wrong answer. */
bool mr_eval_shared(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    uint32_t slot = expr->index % MR_EVAL_SHARED_SLOTS;
    if ((eval->locals.filled >> slot & 1) && eval->locals.shared[slot].expr == expr)
        return mr_give(out, eval->locals.shared[slot].value);
    if (!mr_expr_eval(expr->args[0], eval, out))
        return false;
    eval->locals.filled |= UINT64_C(1) << slot;
    eval->locals.shared[slot].expr = expr;
    mr_value_store(&eval->locals.shared[slot].value, *out);
    return true;
}

bool mr_eval_lambda(const mr_expr *lambda, mr_eval *eval, const mr_value *variables, mr_value *out)
{
    struct mr_lambda_frame frame = { lambda, variables, eval->locals.frame };
    eval->locals.frame = &frame;
    bool done = spend(eval, lambda, (size_t)NODE_COST * lambda->size) && mr_expr_eval(lambda->args[0], eval, out);
    eval->locals.frame = frame.outer;
    return done;
}

bool mr_eval_on(const mr_expr *helper, mr_eval *eval, const mr_value *row, mr_value *out)
{
    const mr_value *own_row = eval->row;
    eval->row = row;
    bool done = mr_expr_eval(helper, eval, out);
    eval->row = own_row;
    return done;
}

static bool spend_on_arguments(const mr_expr *expr, mr_eval *eval, const mr_value *args)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < expr->arg_count; i++)
        bytes += weigh(expr->args[i]->type, &args[i]);
    return spend(eval, expr, bytes / BYTES_READ_FOR_ONE);
}

static inline bool call_with(const mr_expr *expr, mr_eval *eval, mr_value *args, uint32_t count, bool takes_nulls,
                             mr_value *out)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!mr_expr_eval(expr->args[i], eval, &args[i]))
            return false;
        if (args[i].null && !takes_nulls)
            return mr_give(out, MR_NULL);
    }
    if (MR_UNLIKELY(eval->locals.frame) && !spend_on_arguments(expr, eval, args))
        return false;
    return expr->call(expr, eval, args, out);
}

static bool eval_unary(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    mr_value arg;
    return call_with(expr, eval, &arg, 1, false, out);
}

static inline bool call_with_all(const mr_expr *expr, mr_eval *eval, bool takes_nulls, mr_value *out)
{
    mr_value few[ARGS_ON_STACK];
    mr_value *args = expr->arg_count <= ARGS_ON_STACK ? few : mr_values_alloc(eval->arena, expr->arg_count);
    return call_with(expr, eval, args, expr->arg_count, takes_nulls, out);
}

static bool eval_strict(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return call_with_all(expr, eval, false, out);
}

static bool eval_with_nulls(const mr_expr *expr, mr_eval *eval, mr_value *out)
{
    return call_with_all(expr, eval, true, out);
}

mr_eval_fn *mr_eval_for_call(uint32_t arg_count, bool takes_nulls)
{
    return takes_nulls ? eval_with_nulls : arg_count == 1 ? eval_unary : eval_strict;
}
