#include "udf/catalog.h"

#include <pthread.h>
#include <strings.h>

#include "connectors/options.h"
#include "udf/foreach.h"
#include "udf/hosted/host.h"
#include "udf/hosted/operators.h"
#include "udf/native.h"
#include "udf/routine.h"

static const mr_option_spec no_options[] = { { 0 } };

static const mr_option_spec scalar_options[] = {
    { MR_OPTION_CHOICE, "batch", "pandas|arrow" },
    { MR_OPTION_INTEGER, "maxRecordsPerBatch", .needs = "batch" },
    { 0 },
};

static const mr_option_spec processor_options[] = {
    { MR_OPTION_CHOICE, "timeMode", "none|processingTime|eventTime" },
    { MR_OPTION_TEXT, "eventTimeColumn" },
    { 0 },
};

static bool read_options(mr_plan *plan, mr_routine *routine, mr_error *err)
{
    const mr_table *declared = &routine->declared;
    bool batches = routine->kind == MR_ROUTINE_SCALAR && routine->language == MR_LANGUAGE_PYTHON;
    const mr_option_spec *specs = batches ? scalar_options : no_options;
    if (!mr_options_check(plan, declared, routine->kind == MR_ROUTINE_PROCESSOR ? processor_options : specs, err))
        return false;
    if (!mr_option_check_range(declared, "maxRecordsPerBatch", 1, INT32_MAX, err))
        return false;
    const char *mode = mr_option_text(declared, "timeMode", "processingTime");
    routine->timers = strcasecmp(mode, "none") == 0        ? MR_TIMERS_NONE
                      : strcasecmp(mode, "eventTime") == 0 ? MR_TIMERS_EVENT
                                                           : MR_TIMERS_CLOCK;
    routine->event_time_column = mr_option_find(declared, "eventTimeColumn");
    return true;
}

/* Spark's CREATE FUNCTION … USING JAR declares no types. The Java process reads them from the class, and answers
 * (arguments, result). */
static bool load_java(mr_plan *plan, mr_routine *routine, mr_error *err)
{
    if (routine->kind != MR_ROUTINE_SCALAR)
        return mr_error_set(err, MR_FAULT_USAGE, routine->handler_at, "a function in Java can only be a scalar one");
    routine->source = mr_routine_find_file(plan, routine->source);
    mr_marshal_reader description;
    if (routine->takes)
        return true;
    if (!mr_site_probe(plan, routine, &plan->arena, &description, err))
        return false;
    mr_marshal_take_tuple(&description);
    return (routine->takes = mr_routine_parse_type(plan, routine, mr_marshal_take_bytes(&description), err)) &&
           (routine->gives = mr_routine_parse_type(plan, routine, mr_marshal_take_bytes(&description), err));
}

static bool load(const mr_catalog *catalog, mr_plan *plan, mr_routine *routine, mr_error *err)
{
    routine->directory = plan->directory;
    MR_ARENA_PUSH(&plan->arena, plan->routines, plan->routine_count, routine);
    if (routine->kind != MR_ROUTINE_SINK && !read_options(plan, routine, err))
        return false;
    const mr_type *types[] = { routine->takes, routine->gives };
    for (size_t i = 0; i < MR_COUNT(types); i++)
        if (types[i] && !mr_routine_check_type(routine, types[i], routine->declared.where, err))
            return false;
    if (routine->language == MR_LANGUAGE_C)
        return mr_native_load(plan, routine, catalog->linked_code, err);
    routine->op_class = routine->kind == MR_ROUTINE_PROCESSOR ? &mr_hosted_processor_class : &mr_hosted_function_class;
    return routine->language == MR_LANGUAGE_PYTHON || load_java(plan, routine, err);
}

static bool load_sink(const mr_catalog *catalog, mr_plan *plan, mr_output *output, mr_error *err)
{
    if (mr_connector_find(output->table->connector) != &mr_foreach_connector)
        return true;
    mr_routine *routine = mr_foreach_routine(plan, output, err);
    output->connector_data = routine;
    return routine && load(catalog, plan, routine, err);
}

static void add_foreach_connector(void)
{
    mr_connector_add(&mr_foreach_connector);
}

mr_catalog mr_udf_catalog(const millrace_handler *linked)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_foreach_connector);
    mr_catalog catalog = mr_connector_catalog;
    catalog.load = load;
    catalog.load_sink = load_sink;
    catalog.linked_code = linked;
    return catalog;
}

bool mr_udf_verify(mr_plan *plan, mr_error *err)
{
    mr_marshal_reader description;
    for (uint32_t i = 0; i < plan->routine_count; i++)
        if (plan->routines[i]->language != MR_LANGUAGE_C &&
            !mr_site_probe(plan, plan->routines[i], &plan->arena, &description, err))
            return false;
    return true;
}
