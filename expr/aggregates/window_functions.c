#include "expr/aggregates/window_functions.h"

#include <stdlib.h>

#include "expr/eval.h"
#include "expr/types/coerce.h"

typedef struct {
    mr_window_fn position;
    int sign;
} position_entry;

mr_window_fn mr_window_fn_of(const mr_expr *call)
{
    const position_entry *entry = call->function->data;
    return call->function->kind == MR_FN_WINDOW ? entry->position : MR_WINDOW_FN_NONE;
}

int64_t mr_window_fn_amount(const mr_expr *call)
{
    const position_entry *entry = call->function->data;
    uint32_t index = entry->position == MR_WINDOW_FN_NTILE ? 0 : 1;
    return entry->sign * (index < call->arg_count ? call->args[index]->constant.integer : 1);
}

int64_t mr_ntile(int64_t index, int64_t rows, int64_t tiles)
{
    int64_t size = rows / tiles, larger = rows % tiles, in_larger = larger * (size + 1);
    return 1 + (index < in_larger ? index / (size + 1) : larger + (index - in_larger) / size);
}

static bool lift_single(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    return mr_give(summary->slots, MR_LIST(mr_arena_copy(summary->eval->arena, args, sizeof *args), 1));
}

/* Keeps the first n values, or for a negative n the last. */
static void merge_ends(const mr_summary *summary, const mr_value *later)
{
    int64_t amount = mr_window_fn_amount(summary->call);
    size_t own = summary->slots->list.count, joint = own + later->list.count;
    size_t kept = MR_MIN(joint, (size_t)llabs(amount)), first = amount < 0 ? joint - kept : 0;
    mr_value *items = mr_values_alloc(summary->eval->arena, kept);
    for (size_t i = first; i < first + kept; i++)
        items[i - first] = i < own ? summary->slots->list.items[i] : later->list.items[i - own];
    *summary->slots = MR_LIST(items, kept);
}

static bool innermost(const mr_summary *summary, mr_value *out)
{
    int64_t amount = mr_window_fn_amount(summary->call);
    if (summary->slots->list.count < (size_t)llabs(amount))
        return mr_give(out, MR_NULL);
    return mr_give(out, summary->slots->list.items[amount < 0 ? 0 : amount - 1]);
}

static void attach_ends(mr_binder *binder, mr_expr *call)
{
    call->type = call->args[0]->type;
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, mr_type_array(binder->arena, call->type));
    accumulator->takes_nulls = true;
    accumulator->lift = lift_single;
    accumulator->merge = merge_ends;
    accumulator->result = innermost;
}

static bool need_positive(mr_binder *binder, const mr_expr *call, uint32_t index)
{
    mr_value amount;
    return mr_accumulator_setting(binder, call, index, &amount) &&
           (amount.integer > 0 ||
            mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                         "argument %" PRIu32 " of \"%s\" must be at least 1", index + 1, call->function->name));
}

static bool bind_ntile(mr_binder *binder, mr_expr *call)
{
    return !call->arg_count || need_positive(binder, call, 0);
}

static bool bind_nth_value(mr_binder *binder, mr_expr *call)
{
    attach_ends(binder, call);
    return need_positive(binder, call, 1);
}

static bool bind_shift(mr_binder *binder, mr_expr *call)
{
    mr_value amount;
    attach_ends(binder, call);
    return (call->arg_count < 2 || mr_accumulator_setting(binder, call, 1, &amount)) &&
           (call->arg_count < 3 || mr_coerce_arg(binder, call, 2, call->type));
}

// clang-format off
#define POSITION(...) .kind = MR_FN_WINDOW, .data = &(const position_entry){ __VA_ARGS__ }

static const mr_function functions[] = {
    { .name = "row_number", POSITION(MR_WINDOW_FN_ROW_NUMBER), .result = &mr_type_int, .usage = "row_number()",
      .summary = "The row's place in its partition, from 1." },
    { .name = "rank", POSITION(MR_WINDOW_FN_RANK), .result = &mr_type_int, .usage = "rank()",
      .summary = "The place of the first row that ties with this one." },
    { .name = "dense_rank", POSITION(MR_WINDOW_FN_DENSE_RANK), .result = &mr_type_int, .usage = "dense_rank()",
      .summary = "As rank, with no gaps after ties." },
    { .name = "percent_rank", POSITION(MR_WINDOW_FN_PERCENT_RANK), .result = &mr_type_double, .usage = "percent_rank()",
      .summary = "The share of the other rows that rank before this one." },
    { .name = "cume_dist", POSITION(MR_WINDOW_FN_CUME_DIST), .result = &mr_type_double, .usage = "cume_dist()",
      .summary = "The share of the rows that rank before this one or tie with it." },
    { .name = "ntile", POSITION(MR_WINDOW_FN_NTILE, 1), .params = MR_PARAMS(MR_P_INT), .optional = 1,
      .result = &mr_type_int, .bind = bind_ntile, .usage = "ntile(n)",
      .summary = "Which of n nearly equal parts of the partition holds the row, from 1." },
    { .name = "lag", POSITION(MR_WINDOW_FN_SHIFT, -1), .params = MR_PARAMS(MR_P_ANY, MR_P_INT, MR_P_ANY), .optional = 2,
      .bind = bind_shift, .usage = "lag(x[, n[, default]])",
      .summary = "x from n rows earlier, or the default if there is no such row." },
    { .name = "lead", POSITION(MR_WINDOW_FN_SHIFT, 1), .params = MR_PARAMS(MR_P_ANY, MR_P_INT, MR_P_ANY), .optional = 2,
      .bind = bind_shift, .usage = "lead(x[, n[, default]])",
      .summary = "x from n rows later, or the default if there is no such row." },
    { .name = "nth_value", POSITION(MR_WINDOW_FN_NTH, 1), .params = MR_PARAMS(MR_P_ANY, MR_P_INT),
      .bind = bind_nth_value, .usage = "nth_value(x, n)", .summary = "x from row n of the frame, counting from 1." },
};
// clang-format on

const mr_function_family mr_window_functions = { "Window functions", functions, MR_COUNT(functions) };
