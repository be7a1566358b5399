#include "udf/native.h"

#include <dlfcn.h>

#include "expr/aggregates/accumulator.h"
#include "udf/processor.h"
#include "udf/routine.h"

enum { SUMMARY_BYTES_MAX = 1 << 20 };

static const millrace_function *code_of(const millrace_call *call)
{
    return call->routine->code;
}

static millrace_call begin(const mr_expr *expr, mr_eval *eval)
{
    static _Thread_local void *no_data;
    return (millrace_call){ expr->function->data, eval->arena, eval->error, .data = &no_data };
}

static bool give(millrace_call *call, bool returned, mr_value *result)
{
    if (call->routine->gives->kind == MR_FLOAT)
        result->real = (float)result->real;
    if (!mr_call_succeeded(call, returned) || !mr_call_check_value(call, call->routine->gives, result))
        return false;
    if (MR_UNLIKELY(call->has_unrounded_float))
        *result = mr_call_copy_value(call, call->routine->gives, result);
    return true;
}

static bool call_scalar(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    millrace_call call = begin(expr, eval);
    *out = (mr_value){ 0 };
    return give(&call, code_of(&call)->scalar(&call, mr_as_api_values(args), (millrace_value *)out), out);
}

static bool call_table(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    millrace_call call = begin(expr, eval);
    bool succeeded = mr_call_succeeded(&call, code_of(&call)->table(&call, mr_as_api_values(args)));
    *out = MR_LIST(call.emitted, call.emitted_count);
    return succeeded;
}

/* An aligned copy that may be changed. A checkpoint may hold a summary from code that has changed its size since. */
static void *copy_summary(const millrace_call *call, const mr_value *slot)
{
    size_t size = code_of(call)->summary_size;
    void *copy = mr_arena_zalloc(call->arena, size);
    mr_copy(copy, slot->bytes.data, MR_MIN(slot->bytes.size, size));
    return copy;
}

static bool lift_summary(const mr_summary *summary, const mr_value *args, int64_t arrival)
{
    millrace_call call = begin(summary->call, summary->eval);
    void *fresh = copy_summary(&call, &(mr_value){ 0 });
    *summary->slots = MR_TEXT((mr_bytes){ fresh, code_of(&call)->summary_size });
    return mr_call_succeeded(&call, code_of(&call)->summarize(&call, mr_as_api_values(args), fresh));
}

static void merge_summaries(const mr_summary *summary, const mr_value *later)
{
    millrace_call call = begin(summary->call, summary->eval);
    void *merged = copy_summary(&call, summary->slots);
    code_of(&call)->merge(merged, copy_summary(&call, later));
    *summary->slots = MR_TEXT((mr_bytes){ merged, code_of(&call)->summary_size });
}

static bool summary_result(const mr_summary *summary, mr_value *out)
{
    millrace_call call = begin(summary->call, summary->eval);
    *out = (mr_value){ 0 };
    return give(&call, code_of(&call)->result(&call, copy_summary(&call, summary->slots), (millrace_value *)out), out);
}

static bool bind_aggregate(mr_binder *binder, mr_expr *call)
{
    mr_accumulator *accumulator = MR_ACCUMULATOR(binder, call, &mr_type_binary);
    accumulator->arity = call->arg_count;
    accumulator->overflows = true;
    accumulator->lift = lift_summary;
    accumulator->merge = merge_summaries;
    accumulator->result = summary_result;
    return true;
}

static bool start_processor(millrace_call *call)
{
    return !code_of(call)->init || mr_call_succeeded(call, code_of(call)->init(call));
}

static bool call_processor(millrace_call *call, const mr_event *event)
{
    const millrace_function *code = code_of(call);
    const millrace_value *key = mr_as_api_values(event->key), *const *rows = (const millrace_value *const *)event->rows;
    if (event->kind == MR_EVENT_ROWS)
        return mr_call_succeeded(call, code->handle_input_rows(call, key, rows, event->row_count));
    if (event->kind == MR_EVENT_TIMER)
        return !code->handle_expired_timer ||
               mr_call_succeeded(call, code->handle_expired_timer(call, key, call->firing_ms));
    return mr_call_succeeded(call, code->handle_initial_state ? code->handle_initial_state(call, key, rows[0])
                                                              : millrace_fail(call, "it has no handle_initial_state"));
}

static void close_processor(millrace_call *call)
{
    if (code_of(call)->close)
        code_of(call)->close(call);
}

static mr_op *create_processor(const mr_node *node, const mr_op_env *env)
{
    static const mr_processor_language language = { start_processor, call_processor, close_processor };
    return mr_processor_create(node, &language, ((const millrace_function *)node->process.routine->code)->asynchronous);
}

static bool refuse(const mr_routine *routine, mr_error *err, const char *cause)
{
    mr_error_set(err, MR_FAULT_USAGE, routine->handler_at, "cannot use handler \"%s\" for \"%s\"", routine->handler,
                 routine->declared.name);
    return mr_error_cause(err, "%s", cause);
}

/* A library stays loaded, since threads that it started may outlive the plan. */
static const millrace_function *find(mr_plan *plan, const mr_routine *routine, const millrace_handler *linked,
                                     mr_error *err)
{
    for (; linked && linked->name; linked++)
        if (strcmp(linked->name, routine->handler) == 0)
            return linked->function;
    const char *colon = strrchr(routine->handler, ':');
    if (!colon) {
        refuse(routine, err, "No function of that name is linked in.");
        mr_error_hint(err, "Write HANDLER 'library.so:symbol'.");
        return NULL;
    }
    const char *path = mr_arena_string(&plan->arena, (mr_bytes){ routine->handler, colon - routine->handler });
    void *library = dlopen(mr_routine_find_file(plan, path), RTLD_NOW);
    const millrace_function *found = library ? dlsym(library, colon + 1) : NULL;
    if (!found)
        refuse(routine, err, mr_arena_format(&plan->arena, "%s.", dlerror()));
    return found;
}

static bool check_stated(mr_plan *plan, const mr_routine *routine, const char *verb, const char *text,
                         const mr_type *declared, mr_error *err)
{
    const mr_type *stated = text ? mr_routine_parse_type(plan, routine, mr_bytes_of(text), err) : declared;
    return stated && (mr_type_same_shape(stated, declared) ||
                      refuse(routine, err,
                             mr_arena_format(&plan->arena, "It %s %s, but the SQL says %s.", verb,
                                             mr_type_sql(&plan->arena, stated), mr_type_sql(&plan->arena, declared))));
}

static bool check_kind(mr_routine *routine, const millrace_function *code, mr_error *err)
{
    static const char *const lacks[] = {
        [MR_ROUTINE_SCALAR] = "It has no `scalar`, and not all of an aggregate's callbacks and `summary_size`.",
        [MR_ROUTINE_TABLE] = "It has no `table`.",
        [MR_ROUTINE_PROCESSOR] = "It has no `handle_input_rows`.",
        [MR_ROUTINE_SINK] = "It has no `process`.",
    };
    if (code->version < 1 || code->version > MILLRACE_API_VERSION)
        return refuse(routine, err, "It is not a millrace_function whose `version` this millrace knows.");
    if (routine->kind == MR_ROUTINE_SCALAR && code->summarize && code->merge && code->result && code->summary_size &&
        code->summary_size <= SUMMARY_BYTES_MAX)
        routine->kind = MR_ROUTINE_AGGREGATE;
    const bool has[] = { [MR_ROUTINE_SCALAR] = code->scalar,
                         [MR_ROUTINE_AGGREGATE] = true,
                         [MR_ROUTINE_TABLE] = code->table,
                         [MR_ROUTINE_PROCESSOR] = code->handle_input_rows,
                         [MR_ROUTINE_SINK] = code->process };
    return has[routine->kind] || refuse(routine, err, lacks[routine->kind]);
}

bool mr_native_load(mr_plan *plan, mr_routine *routine, const millrace_handler *linked, mr_error *err)
{
    static const mr_op_class processor = MR_PROCESSOR_CLASS(create_processor);
    const millrace_function *code = routine->code = find(plan, routine, linked, err);
    if (!code || !check_kind(routine, code, err))
        return false;
    if (routine->gives && !check_stated(plan, routine, "gives", code->gives, routine->gives, err))
        return false;
    if (routine->kind == MR_ROUTINE_PROCESSOR) {
        routine->op_class = &processor;
        routine->takes = code->takes ? mr_routine_parse_type(plan, routine, mr_bytes_of(code->takes), err) : NULL;
        return !code->takes || (routine->takes && (routine->takes->kind == MR_STRUCT ||
                                                   refuse(routine, err, "Its `takes` is not a list of columns.")));
    }
    if (routine->kind == MR_ROUTINE_AGGREGATE)
        routine->function.bind = bind_aggregate;
    else
        routine->function.call = routine->kind == MR_ROUTINE_TABLE ? call_table : call_scalar;
    return check_stated(plan, routine, "takes", code->takes, routine->takes, err);
}
