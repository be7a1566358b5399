/* connectors/files/tables.c: the options of `json` and `csv` tables, and what planning needs to know of them. */
#include <iconv.h>
#include <strings.h>

#include "connectors/files/files.h"

static const mr_option_spec file_options[] = {
    { MR_OPTION_TEXT, "path" },
    { MR_OPTION_DURATION, "refreshInterval" },
    { MR_OPTION_TEXT, "pathGlobFilter" },
    { MR_OPTION_BOOLEAN, "recursiveFileLookup" },
    { MR_OPTION_TEXT, "encoding" },
    { MR_OPTION_BOOLEAN, "multiLine" },
    { MR_OPTION_CHOICE, "mode", "PERMISSIVE|DROPMALFORMED|FAILFAST" },
    { MR_OPTION_IGNORED, "maxFilesPerTrigger" },
    { MR_OPTION_IGNORED, "maxBytesPerTrigger" },
    { MR_OPTION_IGNORED, "inferSchema" },
    { 0 },
};

static const mr_option_spec json_options[] = {
    { MR_OPTION_INCLUDE, .included = file_options },
    { MR_OPTION_INCLUDE, .included = mr_json_format_options },
    { 0 },
};

static const mr_option_spec csv_options[] = {
    { MR_OPTION_INCLUDE, .included = file_options },
    { MR_OPTION_INCLUDE, .included = mr_csv_format_options },
    { MR_OPTION_BOOLEAN, "header" },
    { MR_OPTION_BOOLEAN, "enforceSchema" },
    { MR_OPTION_TEXT, "comment" },
    { 0 },
};

static mr_format_kind format_of(const mr_table *table)
{
    return strcmp(table->connector, "csv") == 0 ? MR_FORMAT_CSV : MR_FORMAT_JSON;
}

static bool refuse_option(const mr_table *table, const char *name, const char *complaint, mr_error *err)
{
    return mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, name), "option \"%s\" of table \"%s\" %s", name,
                        table->name, complaint);
}

static bool declare(mr_plan *plan, const mr_table *table, mr_error *err)
{
    const char *path = mr_option_text(table, "path", "");
    if (!*path) {
        refuse_option(table, "path", "is missing", err);
        return mr_error_hint(err, "Name a file, a directory or a pattern; or '-' for standard input or output.");
    }
    if (strstr(path, "://") && strncmp(path, "file://", strlen("file://")) != 0)
        return refuse_option(table, "path", "must be local: remote storage is not supported yet", err);
    if (mr_option_duration_us(table, "refreshInterval", 1) <= 0)
        return refuse_option(table, "refreshInterval", "must be longer than zero", err);
    iconv_t converter = iconv_open("UTF-8", mr_option_text(table, "encoding", "UTF-8"));
    if (converter == (iconv_t)-1)
        return refuse_option(table, "encoding", "names no known encoding", err);
    iconv_close(converter);
    return true;
}

static const mr_file_table *file_table(mr_plan *plan, const mr_codec *codec)
{
    const char *path = mr_option_text(codec->table, "path", "");
    mr_file_table *files = MR_ARENA_NEW(&plan->arena, mr_file_table);
    files->codec = codec;
    files->path = strncmp(path, "file://", strlen("file://")) == 0 ? path + strlen("file://") : path;
    files->standard = strcmp(path, "-") == 0;
    return files;
}

static bool check_sole_reader(const mr_plan *plan, const mr_input *input, mr_error *err)
{
    for (uint32_t i = 0; i < plan->input_count; i++)
        if (plan->inputs[i] != input && plan->inputs[i]->once)
            return mr_error_set(err, MR_FAULT_USAGE, input->table->where,
                                "cannot read standard input twice: table \"%s\" reads it already",
                                plan->inputs[i]->table->name);
    return true;
}

static bool plan_read(mr_plan *plan, mr_input *input, mr_error *err)
{
    const mr_codec *codec = mr_codec_for_reading(plan, input->table, format_of(input->table), err);
    if (!codec)
        return false;
    const mr_file_table *files = input->connector_data = file_table(plan, codec);
    input->schema = codec->schema;
    input->visible_count = codec->schema->field_count;
    input->streaming = input->stream_keyword;
    input->once = files->standard;
    input->refresh_us = input->streaming ? 0 : mr_option_duration_us(input->table, "refreshInterval", 0);
    if (input->once && input->refresh_us)
        return refuse_option(input->table, "refreshInterval", "cannot apply to standard input", err);
    return !input->once || check_sole_reader(plan, input, err);
}

static bool plan_write(mr_plan *plan, mr_output *output, mr_error *err)
{
    const mr_table *table = output->table;
    const char *encoding = mr_option_text(table, "encoding", "UTF-8");
    const mr_codec *codec = mr_codec_for_writing(plan, table, output->schema, format_of(table), true, err);
    if (!codec)
        return false;
    const mr_file_table *files = output->connector_data = file_table(plan, codec);
    output->static_only = !files->standard;
    if (strcasecmp(encoding, "UTF-8") != 0 && strcasecmp(encoding, "UTF8") != 0)
        return refuse_option(table, "encoding", "must be UTF-8 for writing", err);
    if (strpbrk(files->path, "*?") || mr_path_ends_with(files->path, ".gz"))
        return refuse_option(table, "path", "must name a plain file or a directory for writing", err);
    return true;
}

#define FILE_CONNECTOR(format)                                                                                         \
    {                                                                                                                  \
        .name = #format, .options = format##_options, .declare = declare, .read = plan_read, .write = plan_write,      \
        .open_source = mr_file_source_open, .open_sink = mr_file_sink_open, .default_mode = MR_MODE_APPEND             \
    }

const mr_connector mr_json_connector = FILE_CONNECTOR(json), mr_csv_connector = FILE_CONNECTOR(csv);
