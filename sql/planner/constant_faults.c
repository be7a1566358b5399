/* Finds the expressions that would fail on every row of a stream, such as CAST('${LIMIT}' AS INT) with a limit that is
 * no number. To run one would move a whole topic to the rejected records. A branch that only some rows take is left
 * alone, since to fail there is a way to reject those rows. */
#include "expr/text/utf8.h"
#include "sql/planner/planning.h"

static bool is_call_among(const mr_expr *expr, const char *names)
{
    return expr->kind == MR_EXPR_CALL && !(expr->function->flags & MR_FN_USERS) &&
           mr_bytes_among(mr_bytes_of(expr->function->name), names);
}

static bool has_constant_arguments(const mr_expr *expr, uint32_t first)
{
    for (uint32_t i = first; i < expr->arg_count; i++)
        if (expr->args[i]->kind != MR_EXPR_CONSTANT || expr->args[i]->constant.null)
            return false;
    return expr->arg_count > first;
}

/* Whether constant folding has left a constant expression alone, perhaps because it failed. */
static bool is_unfolded(const mr_expr *expr)
{
    bool is_pure_call = expr->kind == MR_EXPR_CALL && expr->function->kind == MR_FN_SCALAR &&
                        !(expr->function->flags & (MR_FN_VOLATILE | MR_FN_CLOCK | MR_FN_USERS));
    return (is_pure_call || expr->kind == MR_EXPR_CAST) && has_constant_arguments(expr, 0) &&
           !is_call_among(expr, "raise_error|assert_true");
}

/* Whether a cipher's key, mode or vector is invalid. A cipher checks those before it reads the data. */
static bool has_unusable_key(const mr_expr *call, mr_eval *eval)
{
    mr_value *args = mr_values_alloc(eval->arena, call->arg_count), result;
    for (uint32_t i = 0; i < call->arg_count; i++)
        args[i] = i ? call->args[i]->constant : MR_TEXT(MR_BYTES(""));
    return !call->call(call, eval, args, &result) && eval->error->code &&
           mr_bytes_among(
               mr_bytes_of(eval->error->code),
               "INVALID_PARAMETER_VALUE.AES_KEY_LENGTH|INVALID_PARAMETER_VALUE.AES_IV_LENGTH|"
               "UNSUPPORTED_FEATURE.AES_MODE|UNSUPPORTED_FEATURE.AES_MODE_IV|UNSUPPORTED_FEATURE.AES_MODE_AAD");
}

static bool always_fails(const mr_expr *expr, mr_error *why)
{
    bool is_cipher = is_call_among(expr, "aes_encrypt|aes_decrypt") && has_constant_arguments(expr, 1);
    if (!is_cipher && !is_unfolded(expr))
        return false;
    mr_arena scratch = { 0 };
    mr_eval *eval = MR_ARENA_NEW(&scratch, mr_eval);
    eval->arena = &scratch;
    eval->error = why;
    mr_eval_begin(eval, NULL);
    mr_value result;
    bool fails = is_cipher ? has_unusable_key(expr, eval) : !mr_expr_eval(expr, eval, &result);
    mr_arena_free(&scratch);
    return fails;
}

/* How many of the expression's arguments, from the first, are evaluated whatever the row holds. */
static uint32_t arguments_always_evaluated(const mr_expr *expr)
{
    if (expr->kind == MR_EXPR_LAMBDA || (expr->kind == MR_EXPR_CALL && strncmp(expr->function->name, "try_", 4) == 0))
        return 0;
    return is_call_among(expr, "when|if|coalesce|nvl|ifnull|nvl2|nanvl|or|elt") ? 1 : expr->arg_count;
}

bool mr_plan_check_constants(const mr_expr *expr, mr_error *err)
{
    mr_error why;
    if (always_fails(expr, &why)) {
        *err = why;
        err->fault = MR_FAULT_USAGE;
        return mr_error_cause(err, "It depends on no column, so every record would be rejected.");
    }
    for (uint32_t i = 0; i < arguments_always_evaluated(expr); i++)
        if (!mr_plan_check_constants(expr->args[i], err))
            return false;
    return true;
}
