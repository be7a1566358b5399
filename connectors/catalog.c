/* connectors/catalog.c: the list of connectors, and what the SQL front end asks of any of them. */
#include <strings.h>

#include "base/text.h"
#include "connectors/options.h"
#include "connectors/upserts.h"

/* A new connector is an mr_connector named mr_NAME_connector, and a line here. */
#define CONNECTORS(X)                                                                                                  \
    X(kafka)                                                                                                           \
    X(json)                                                                                                            \
    X(csv)                                                                                                             \
    X(text)                                                                                                            \
    X(console)                                                                                                         \
    X(rate)                                                                                                            \
    X(socket)                                                                                                          \
    X(batches)                                                                                                         \
    X(memory)                                                                                                          \
    X(noop)                                                                                                            \
    X(kinesis)                                                                                                         \
    X(http)                                                                                                            \
    X(jdbc)                                                                                                            \
    X(parquet)                                                                                                         \
    X(delta)

#define DECLARATION(name) extern const mr_connector mr_##name##_connector;
#define ADDRESS(name) &mr_##name##_connector,
CONNECTORS(DECLARATION)

/* The first NULL ends the list. mr_connector_add may fill the one before the last. */
static const mr_connector *connectors[] = { CONNECTORS(ADDRESS) NULL, NULL };

static const char *const not_supported[] = {
    "avro",
    "orc",
    "xml",
    "iceberg",
};

static const char *const mode_names[] = {
    [MR_MODE_UPDATE] = "update",
    [MR_MODE_APPEND] = "append",
    [MR_MODE_COMPLETE] = "complete",
    [MR_MODE_UPSERT] = "upsert",
};

void mr_connector_add(const mr_connector *connector)
{
    size_t count = 0;
    while (connectors[count])
        count++;
    MR_ASSERT(count + 1 < MR_COUNT(connectors));
    connectors[count] = connector;
}

const mr_connector *mr_connector_find(const char *name)
{
    for (size_t i = 0; connectors[i]; i++)
        if (strcasecmp(connectors[i]->name, name) == 0)
            return connectors[i];
    return NULL;
}

static bool refuse_connector(mr_plan *plan, const mr_table *table, mr_error *err)
{
    mr_nearest nearest = { .wanted = table->connector };
    mr_buf names = { .arena = &plan->arena };
    bool known = false;
    for (size_t i = 0; connectors[i]; i++) {
        mr_nearest_offer(&nearest, connectors[i]->name);
        mr_buf_printf(&names, "%s%s", i ? ", " : "", connectors[i]->name);
    }
    for (size_t i = 0; i < MR_COUNT(not_supported); i++)
        known |= strcasecmp(not_supported[i], table->connector) == 0;
    mr_error_raise(err, MR_FAULT_USAGE, table->connector_at, known ? NULL : "DATA_SOURCE_NOT_FOUND",
                   known ? "connector \"%s\" is not supported yet" : "there is no connector \"%s\"", table->connector);
    if (!known && nearest.best)
        return mr_error_suggest(err, nearest.best);
    return mr_error_hint(err, "The connectors are %s.", mr_buf_string(&names));
}

static const mr_option_spec *options_of(mr_plan *plan, const mr_connector *connector)
{
    const mr_option_spec specs[] = {
        { MR_OPTION_INCLUDE, .included = connector->options },
        { MR_OPTION_CHOICE, "outputMode", "update|append|complete|upsert", .only = MR_FOR_WRITING,
          .is_harmless = true },
        { MR_OPTION_TEXT, "versionColumn", .only = MR_FOR_READING, .is_harmless = true },
        { MR_OPTION_IGNORED, "trigger" },
        { MR_OPTION_IGNORED, "queryName" },
        { MR_OPTION_TEXT, "checkpointLocation" },
        { 0 },
    };
    return mr_arena_copy(&plan->arena, specs, sizeof specs);
}

static bool declare_table(mr_plan *plan, mr_table *table, mr_error *err)
{
    const mr_connector *connector = mr_connector_find(table->connector);
    if (!connector)
        return refuse_connector(plan, table, err);
    if (!mr_options_check(plan, table, options_of(plan, connector), err))
        return false;
    if (mr_option_find(table, "checkpointLocation"))
        mr_plan_add_note(plan, mr_option_where(table, "checkpointLocation"),
                         "option \"checkpointLocation\" is ignored: pass --checkpoint DIR, for the whole pipeline");
    return !connector->declare || connector->declare(plan, table, err);
}

static bool refuse_use(const mr_table *table, const char *use, const char *role, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_USAGE, table->connector_at,
                        "cannot %s table \"%s\": connector \"%s\" is only a %s", use, table->name, table->connector,
                        role);
}

static bool read_table(mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_connector *connector = mr_connector_find(input->table->connector);
    if (!connector->open_source)
        return refuse_use(input->table, "read", "sink", err);
    input->schema = input->table->declared;
    input->streaming = input->stream_keyword || input->is_changing;
    if (connector->read && !connector->read(plan, input, err))
        return false;
    if (!input->schema)
        return mr_table_refuse_no_columns(input->table, err);
    if (!input->visible_count)
        input->visible_count = input->schema->field_count;
    return true;
}

static bool write_table(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_connector *connector = mr_connector_find(output->table->connector);
    if (!connector->open_sink)
        return refuse_use(output->table, "write to", "source", err);
    const char *mode = mr_option_text(output->table, "outputMode", NULL);
    output->mode = connector->default_mode;
    output->mode_given = mode != NULL;
    for (size_t i = 0; mode && i < MR_COUNT(mode_names); i++)
        if (strcasecmp(mode, mode_names[i]) == 0)
            output->mode = (mr_output_mode)i;
    if (output->mode == MR_MODE_UPSERT && !connector->takes_upserts) {
        mr_option_refuse(output->table, "outputMode",
                         mr_arena_format(&plan->arena, "cannot be 'upsert': connector \"%s\" cannot take a row back",
                                         connector->name),
                         err);
        return mr_error_hint(err, "Write the changes as rows, with FROM changes(TABLE(v) PARTITION BY key).");
    }
    if (output->mode == MR_MODE_UPSERT && !mr_upsert_plan_key(plan, output, err))
        return false;
    return !connector->write || connector->write(plan, output, err);
}

static mr_option_use use_of(const mr_plan *plan, const mr_table *table)
{
    mr_option_use use = 0;
    for (uint32_t i = 0; i < plan->input_count; i++)
        use |= plan->inputs[i]->table == table ? MR_FOR_READING : 0;
    for (uint32_t i = 0; i < plan->query_count; i++)
        use |= plan->queries[i]->root->sink->table == table ? MR_FOR_WRITING : 0;
    return use;
}

static bool review_tables(mr_plan *plan, mr_error *err)
{
    for (uint32_t i = 0; i < plan->table_count; i++) {
        const mr_table *table = plan->tables[i];
        const mr_connector *connector = table->connector ? mr_connector_find(table->connector) : NULL;
        mr_option_use use = use_of(plan, table);
        if (connector && (use == MR_FOR_READING || use == MR_FOR_WRITING) &&
            !mr_options_check_use(plan, table, options_of(plan, connector), use, err))
            return false;
    }
    return true;
}

const mr_catalog mr_connector_catalog = {
    .declare = declare_table, .read = read_table, .write = write_table, .review = review_tables
};
