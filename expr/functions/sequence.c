/* expr/functions/sequence.c: arrays of evenly spaced integers, dates or timestamps. */
#include "expr/functions/collection.h"
#include "expr/time/time.h"

enum { DAYS_IN_SHORTEST_MONTH = 28 };

static bool wrong_way(const mr_expr *expr, mr_eval *eval, const mr_value *args)
{
    return mr_eval_fail(
        eval, expr, "ILLEGAL_SEQUENCE_BOUNDARIES", "the step of this sequence does not lead from %s to %s",
        mr_eval_quote(eval, expr->type->element, &args[0]), mr_eval_quote(eval, expr->type->element, &args[1]));
}

/* How many steps of this size fit, with the start; or 0 if they lead away. */
static size_t length_of(mr_int128 distance, mr_int128 step)
{
    if (distance == 0)
        return 1;
    if (step == 0 || (distance < 0) != (step < 0))
        return 0;
    return (size_t)MR_MIN(distance / step + 1, (mr_int128)INT64_MAX);
}

static bool of_integers(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t start = args[0].integer, stop = args[1].integer;
    int64_t step = expr->arg_count > 2 ? args[2].integer : start <= stop ? 1 : -1;
    size_t count = length_of((mr_int128)stop - start, step);
    if (!count)
        return wrong_way(expr, eval, args);
    if (!mr_eval_admit(eval, expr, 0, count))
        return false;
    mr_value *items = mr_values_alloc(eval->arena, count);
    for (size_t i = 0; i < count; i++)
        items[i] = MR_INTEGER((int64_t)(start + (mr_int128)step * (int64_t)i));
    return mr_give(out, MR_LIST(items, count));
}

static mr_value calendar_step(const mr_expr *expr, const mr_value *args)
{
    if (expr->arg_count < 3)
        return (mr_value){ .calendar.days = args[0].integer <= args[1].integer ? 1 : -1 };
    int64_t size = args[2].integer;
    switch (expr->args[2]->type->kind) {
    case MR_YEAR_MONTH:
        return (mr_value){ .calendar.months = (int32_t)size };
    case MR_DAY_TIME:
        return (mr_value){ .calendar = { 0, (int32_t)(size / MR_US_PER_DAY), size % MR_US_PER_DAY } };
    default:
        return args[2];
    }
}

static bool multiply_step(const mr_value *step, size_t times, mr_value *out)
{
    out->null = false;
    return !__builtin_mul_overflow(step->calendar.months, times, &out->calendar.months) &&
           !__builtin_mul_overflow(step->calendar.days, times, &out->calendar.days) &&
           !__builtin_mul_overflow(step->calendar.us, times, &out->calendar.us);
}

/* Each element is the start plus a multiple of the step, so a short month does not pull the later ones back.
 * `data` adds a calendar interval to a timestamp. A date counts as its midnight. */
static bool of_times(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t unit_us = expr->type->element->kind == MR_DATE ? MR_US_PER_DAY : 1, start_us, stop_us;
    if (__builtin_mul_overflow(args[0].integer, unit_us, &start_us) ||
        __builtin_mul_overflow(args[1].integer, unit_us, &stop_us))
        return mr_eval_fail(eval, expr, "DATETIME_OVERFLOW", "the dates of this sequence are out of range");
    mr_value step = calendar_step(expr, args), operands[2] = { MR_INTEGER(start_us) }, time;
    mr_int128 step_days = (int64_t)step.calendar.months * DAYS_IN_SHORTEST_MONTH + step.calendar.days;
    mr_int128 rough_step_us = step_days * MR_US_PER_DAY + step.calendar.us;
    size_t rough_count = length_of((mr_int128)stop_us - start_us, rough_step_us);
    if (!rough_count || (unit_us > 1 && !step.calendar.months && !step.calendar.days))
        return wrong_way(expr, eval, args);
    if (!mr_eval_admit(eval, expr, 0, rough_count))
        return false;

    size_t count = 0, capacity = rough_step_us ? rough_count + 1 : 1; /* A day may be an hour short. */
    mr_value *items = mr_values_alloc(eval->arena, capacity);
    while (count < capacity && multiply_step(&step, count, &operands[1])) {
        if (!mr_eval_on(expr->data, eval, operands, &time))
            return false;
        if (rough_step_us > 0 ? time.integer > stop_us : time.integer < stop_us)
            break;
        items[count++] = MR_INTEGER(mr_floor_div(time.integer, unit_us));
    }
    return mr_give(out, MR_LIST(items, count));
}

static bool bind_sequence(mr_binder *binder, mr_expr *call)
{
    const mr_type *step = call->arg_count > 2 ? call->args[2]->type : NULL;
    bool by_interval = step && (mr_type_is_ansi_interval(step) || step->kind == MR_CALENDAR);
    const mr_type *element = mr_bind_unify(binder, call->args, call->arg_count - by_interval, call->where);
    if (!element ||
        !(mr_type_is_integer(element) ? !by_interval : mr_type_is_datetime(element) && (!step || by_interval)))
        return mr_bind_fail(binder, call->where, "DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES",
                            "\"sequence\" takes integers, or two dates or timestamps and an interval");
    call->type = mr_type_array(binder->arena, element);
    if (mr_type_is_integer(element))
        return true;
    const mr_type *time = element->kind == MR_DATE ? &mr_type_timestamp_ntz : element;
    call->call = of_times;
    call->data = MR_BIND(binder, "+", call->where, mr_bind_column(binder, 0, "start", time, call->where),
                         mr_bind_column(binder, 1, "steps", &mr_type_calendar, call->where));
    return call->data != NULL;
}

static const mr_function functions[] = {
    { .name = "sequence",
      .params = MR_PARAMS(MR_P_ANY, MR_P_ANY, MR_P_ANY),
      .optional = 1,
      .call = of_integers,
      .bind = bind_sequence,
      .usage = "sequence(start, stop[, step])",
      .summary = "Integers, dates or timestamps from start to stop, both included.",
      .example = { "sequence(0, 10, 4)", "[0, 4, 8]" } },
};

const mr_function_family mr_sequence_functions = { "Arrays, maps and structs", functions, MR_COUNT(functions) };
