/* connectors/files/tables.c: the options of `json`, `csv` and `text` tables, and what planning needs to know of them.
 */
#include <iconv.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connectors/files/files.h"

static const mr_option_spec file_options[] = {
    { MR_OPTION_TEXT, "path" },
    { MR_OPTION_TEXT, "partitionBy" },
    { MR_OPTION_DURATION, "refreshInterval", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_TEXT, "pathGlobFilter", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_BOOLEAN, "recursiveFileLookup", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_TEXT, "encoding" },
    { MR_OPTION_TEXT, "pathColumn", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_IGNORED, "maxFilesPerTrigger" },
    { MR_OPTION_IGNORED, "maxBytesPerTrigger" },
    { 0 },
};

static const mr_option_spec record_options[] = {
    { MR_OPTION_INCLUDE, .included = file_options },
    { MR_OPTION_BOOLEAN, "multiLine", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_CHOICE, "mode", "PERMISSIVE|DROPMALFORMED|FAILFAST", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_TEXT, "columnNameOfCorruptRecord", .needs = "mode=PERMISSIVE", .only = MR_FOR_READING,
      .is_harmless = true },
    { MR_OPTION_IGNORED, "inferSchema" },
    { 0 },
};

static const mr_option_spec json_options[] = {
    { MR_OPTION_INCLUDE, .included = record_options },
    { MR_OPTION_INCLUDE, .included = mr_json_format_options },
    { 0 },
};

static const mr_option_spec csv_options[] = {
    { MR_OPTION_INCLUDE, .included = record_options },
    { MR_OPTION_INCLUDE, .included = mr_csv_format_options },
    { MR_OPTION_BOOLEAN, "header" },
    { MR_OPTION_BOOLEAN, "enforceSchema", .only = MR_FOR_READING, .is_harmless = true },
    { MR_OPTION_TEXT, "comment" },
    { MR_OPTION_CHOICE, "dialect", "standard|spark" },
    { MR_OPTION_TEXT, "emptyValue" },
    { MR_OPTION_TEXT, "nanValue" },
    { MR_OPTION_TEXT, "positiveInf" },
    { MR_OPTION_TEXT, "negativeInf" },
    { MR_OPTION_BOOLEAN, "escapeQuotes", .only = MR_FOR_WRITING, .is_harmless = true },
    { 0 },
};

static mr_format_kind format_of(const mr_table *table)
{
    if (strcmp(table->connector, "text") == 0)
        return MR_FORMAT_TEXT;
    return strcmp(table->connector, "csv") == 0 ? MR_FORMAT_CSV : MR_FORMAT_JSON;
}

static bool declare(mr_plan *plan, mr_table *table, mr_error *err)
{
    const char *path = mr_option_text(table, "path", "");
    if (!*path) {
        mr_option_refuse(table, "path", "is missing", err);
        return mr_error_hint(err, "Name a file, a directory or a pattern; or '-' for standard input or output.");
    }
    if (mr_option_duration_us(table, "refreshInterval", 1) <= 0)
        return mr_option_refuse(table, "refreshInterval", "must be longer than zero", err);
    for (const char *const *name = (const char *const[]){ "pathGlobFilter", "recursiveFileLookup", NULL }; *name;
         name++)
        if (strcmp(path, "-") == 0 && mr_option_find(table, *name))
            return mr_option_refuse(table, *name, "needs a directory", err);
    iconv_t converter = iconv_open("UTF-8", mr_option_text(table, "encoding", "UTF-8"));
    if (converter == (iconv_t)-1)
        return mr_option_refuse(table, "encoding", "names no known encoding", err);
    iconv_close(converter);
    return true;
}

static mr_file_table *file_table(mr_plan *plan, const mr_table *table, const mr_type *schema, mr_error *err)
{
    const char *path = mr_option_text(table, "path", "");
    mr_file_table *files = MR_ARENA_NEW(&plan->arena, mr_file_table);
    files->path = path;
    files->standard = strcmp(path, "-") == 0;
    if (files->standard && mr_option_find(table, "partitionBy")) {
        mr_option_refuse(table, "partitionBy", "needs a directory", err);
        return NULL;
    }
    return !schema || mr_partitioning_plan(plan, table, schema, &files->partitioning, err) ? files : NULL;
}

/* The table as its files have it. */
static const mr_table *stored_table(mr_plan *plan, const mr_table *table, const mr_partitioning *partitioning)
{
    if (!partitioning->columns.count)
        return table;
    mr_table *stored = mr_arena_copy(&plan->arena, table, sizeof *table);
    bool *not_null = MR_ARENA_ARRAY(&plan->arena, bool, table->declared->field_count);
    stored->declared = partitioning->stored;
    stored->not_null = not_null;
    for (uint32_t i = 0; table->not_null && i < table->declared->field_count; i++)
        if (!mr_columns_hold(&partitioning->columns, i))
            *not_null++ = table->not_null[i];
    return stored;
}

/* The inode of the pipe that the table's path names, or 0. */
static ino_t pipe_of(const mr_file_table *files)
{
    struct stat status;
    bool exists = (files->standard ? fstat(STDIN_FILENO, &status) : stat(files->path, &status)) == 0;
    return exists && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

static bool check_sole_reader(const mr_plan *plan, const mr_input *input, mr_error *err)
{
    const mr_file_table *files = input->connector_data;
    for (uint32_t i = 0; i < plan->input_count; i++) {
        const mr_input *other = plan->inputs[i];
        if (other != input && other->once && pipe_of(other->connector_data) == pipe_of(files))
            return mr_error_set(err, MR_FAULT_USAGE, input->table->where,
                                "cannot read %s twice: table \"%s\" reads it already",
                                files->standard ? "standard input" : "a pipe", other->table->name);
    }
    return true;
}

void mr_option_note_unused(mr_plan *plan, const mr_table *table, const char *name, const char *how)
{
    if (mr_option_find(table, name))
        mr_plan_add_note(plan, mr_option_where(table, name),
                         "option \"%s\" has no effect where table \"%s\" is read %s", name, table->name, how);
}

static bool plan_read(mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_table *table = input->table;
    mr_file_table *files = file_table(plan, table, table->declared, err);
    if (!files || !(files->codec = mr_codec_for_reading(plan, stored_table(plan, table, &files->partitioning),
                                                        format_of(table), err)))
        return false;
    const mr_type *stored = files->codec->schema;
    if (format_of(table) == MR_FORMAT_TEXT && (stored->field_count != 1 || stored->fields[0].type->kind != MR_STRING))
        return mr_error_set(err, MR_FAULT_USAGE, table->where,
                            "table \"%s\" must have one STRING column, besides those of its directories", table->name);
    if (!mr_added_columns_plan(plan, input, files->codec, &files->added, err))
        return false;
    input->connector_data = files;
    input->once = files->standard || pipe_of(files);
    input->refresh_us = input->streaming ? 0 : mr_option_duration_us(input->table, "refreshInterval", 0);
    /* A refresh must still notice a bad record, since that is how a damaged copy shows. */
    input->drops_malformed = !input->refresh_us && strcasecmp(mr_option_text(table, "mode", ""), "DROPMALFORMED") == 0;
    if (input->streaming)
        mr_option_note_unused(plan, table, "refreshInterval", "as a stream");
    if (input->once && input->refresh_us)
        return mr_option_refuse(input->table, "refreshInterval", "cannot apply to standard input or a pipe", err);
    return !input->once || check_sole_reader(plan, input, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    const char *encoding = mr_option_text(table, "encoding", "UTF-8");
    mr_file_table *files = file_table(plan, table, output->schema, err);
    if (!files ||
        !(files->codec = mr_codec_for_writing(plan, table, files->partitioning.stored, format_of(table), true, err)))
        return false;
    output->connector_data = files;
    output->by_epoch = output->append_only = !files->standard;
    if (strcasecmp(encoding, "UTF-8") != 0 && strcasecmp(encoding, "UTF8") != 0)
        return mr_option_refuse(table, "encoding", "must be UTF-8 for writing", err);
    if (strpbrk(files->path, "*?") || mr_path_is_gzip(files->path))
        return mr_option_refuse(table, "path", "must name a plain file or a directory for writing", err);
    return true;
}

#define FILE_CONNECTOR(format)                                                                                         \
    {                                                                                                                  \
        .name = #format, .options = format##_options, .declare = declare, .read = plan_read, .write = plan_write,      \
        .open_source = mr_file_source_open, .open_sink = mr_file_sink_open, .default_mode = MR_MODE_APPEND             \
    }

const mr_connector mr_json_connector = FILE_CONNECTOR(json), mr_csv_connector = FILE_CONNECTOR(csv);

const mr_connector mr_text_connector = {
    .name = "text", .options = file_options, .declare = declare, .read = plan_read, .open_source = mr_file_source_open
};
