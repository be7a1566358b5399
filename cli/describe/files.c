/* Describes a file, a directory or a pattern. Its records are read with a stand-in table that takes them as text. */
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "cli/describe/csv.h"
#include "cli/describe/infer.h"
#include "cli/describe/sample.h"
#include "connectors/files/files.h"
#include "expr/convert.h"
#include "expr/text/utf8.h"

enum { DIRECTORY_DEPTH_MAX = 16 };

typedef struct {
    mr_describe_result *found;
    const mr_input *input;
    mr_lines lines;
    mr_ddl partitions; /* It has a column for each directory that is named column=value. */
    bool shows_rows;
} file_sample;

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* The first file that a table would read, or the path itself. */
static const char *first_file(file_sample *self, const char *path)
{
    mr_arena *arena = self->partitions.arena;
    for (int depth = 0; depth < DIRECTORY_DEPTH_MAX && (is_directory(path) || (!depth && strpbrk(path, "*?[")));
         depth++) {
        const char *found = NULL, *pattern = is_directory(path) ? mr_arena_format(arena, "%s/[!_]*", path) : path;
        glob_t names = { 0 };
        for (size_t i = 0, count = glob(pattern, 0, NULL, &names) ? 0 : names.gl_pathc; !found && i < count; i++)
            if (!is_directory(names.gl_pathv[i]) || strchr(basename(names.gl_pathv[i]), '='))
                found = mr_arena_string(arena, mr_bytes_of(names.gl_pathv[i]));
        globfree(&names);
        if (!found)
            break;
        const char *name = basename(path = found);
        const char *column = mr_arena_string(arena, (mr_bytes){ name, strcspn(name, "=") });
        if (is_directory(path) && mr_can_be_column_name(mr_bytes_of(column)))
            mr_ddl_add_column(&self->partitions, column, &mr_type_string);
    }
    return path;
}

static bool is_parquet(const char *path)
{
    char start[4] = "";
    FILE *file = fopen(path, "rb");
    bool has_magic =
        file && fread(start, 1, sizeof start, file) == sizeof start && !memcmp(start, "PAR1", sizeof start);
    if (file)
        fclose(file);
    return has_magic || mr_path_ends_with(path, ".parquet");
}

static void add_partition_columns(const file_sample *self, mr_ddl *table)
{
    mr_buf names = { .arena = table->arena };
    for (uint32_t i = 0; i < self->partitions.column_count; i++) {
        mr_ddl_add_column(table, self->partitions.columns[i].name, &mr_type_string);
        mr_buf_printf(&names, "%s%s", i ? "," : "", self->partitions.columns[i].name);
    }
    if (names.size)
        mr_ddl_set(table, "partitionBy", mr_buf_string(&names));
}

static size_t keep_line(void *context, mr_read result, const mr_record *record, const mr_error *why)
{
    file_sample *self = context;
    mr_arena *arena = self->partitions.arena;
    MR_ARENA_PUSH(arena, self->lines.items, self->lines.count,
                  (mr_bytes){ mr_arena_string(arena, record->raw), record->raw.size });
    return record->raw.size;
}

static bool read_lines(file_sample *self, const char *connector, mr_error *err)
{
    mr_ddl stand_in = mr_ddl_copy(&self->found->table);
    stand_in.connector = connector;
    for (uint32_t i = 0; i < stand_in.option_count; i++)
        if (mr_bytes_among(mr_bytes_of(stand_in.options[i].name), "header"))
            stand_in.options[i].value = "false";
    if (strcmp(connector, "csv") == 0)
        mr_ddl_set(&stand_in, "header", "false");
    mr_ddl_add_column(&stand_in, "_text", &mr_type_string);
    add_partition_columns(self, &stand_in);
    const mr_input *input = mr_ddl_compile(&stand_in, err);
    const mr_codec *codec = input ? ((const mr_file_table *)input->connector_data)->codec : NULL;
    if (codec && codec->json.missing)
        codec->json.missing->only_misspelt = true;
    self->lines = (mr_lines){ 0 };
    return input && mr_sample_read(input, keep_line, self, &self->found->is_whole, err);
}

static bool infer_json(file_sample *self, bool is_certain)
{
    mr_ddl *table = &self->found->table;
    mr_json_list objects = { 0 };
    uint32_t parsed = 0;
    for (uint32_t i = 0; i < self->lines.count; i++)
        parsed += mr_json_list_add_record(&objects, self->lines.items[i], table->arena);
    if (!is_certain && parsed * 2 < self->lines.count)
        return false;
    table->connector = "json";
    const mr_json *schema = mr_json_list_unwrap(&objects);
    mr_infer_columns(&(mr_column_inference){ table, schema }, objects);
    return true;
}

/* Where a quoted field ends depends on the separator, so the lines are read again once that is known. */
static bool infer_csv(file_sample *self, mr_error *err)
{
    mr_ddl *table = &self->found->table;
    uint32_t alike;
    table->connector = "csv";
    if (!read_lines(self, "csv", err))
        return false;
    const char *separator = mr_csv_find_separator(table, self->lines, &alike);
    if (separator && *separator != ',' && !mr_ddl_get(table, "delimiter")) {
        mr_ddl_set(table, "sep", separator);
        if (!read_lines(self, "csv", err))
            return false;
    }
    for (uint32_t i = 0; i < self->lines.count; i++) {
        if (mr_utf8_is_valid(self->lines.items[i]))
            continue;
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "\"%s\" is not text in UTF-8", mr_ddl_get(table, "path"));
        return mr_error_hint(err, "Name its encoding, as in --option encoding=windows-1252.");
    }
    return mr_csv_infer_columns(table, self->lines, true, err);
}

static bool starts_as_json(mr_lines lines)
{
    mr_bytes text = lines.count ? mr_trim_blanks(lines.items[0]) : MR_BYTES("");
    return text.size && (*text.data == '{' || *text.data == '[');
}

static bool infer_text(file_sample *self, const char *file, mr_error *err)
{
    mr_ddl *table = &self->found->table;
    bool is_csv = table->connector ? strcmp(table->connector, "csv") == 0
                                   : strcasestr(basename(file), ".csv") || strcasestr(basename(file), ".tsv") ||
                                         mr_ddl_get(table, "sep") || mr_ddl_get(table, "header");
    if (!is_csv && !read_lines(self, "json", err))
        return false;
    if ((is_csv || !infer_json(self, table->connector || starts_as_json(self->lines))) && !infer_csv(self, err))
        return false;
    for (uint32_t i = 0; i < self->lines.count; i++)
        mr_show_record(self->found, (mr_bytes){ 0 }, self->lines.items[i]);
    if (!table->column_count) {
        mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "\"%s\" holds no record with a field",
                     mr_ddl_get(table, "path"));
        return !self->lines.count
                   ? false
                   : mr_error_cause(err, "Its text is not well-formed %s objects or rows.", table->connector);
    }
    add_partition_columns(self, table);
    return true;
}

static bool take_stored_columns(file_sample *self, mr_error *err)
{
    const mr_input *input = mr_ddl_compile(&self->found->table, err);
    if (input)
        mr_ddl_add_columns(&self->found->table, input->schema, input->visible_count);
    self->shows_rows = true;
    return input;
}

static size_t check_against_sample(void *context, mr_read result, const mr_record *record, const mr_error *why)
{
    file_sample *self = context;
    mr_sample_stats_add(&self->found->stats, result, record, why);
    if (self->shows_rows && result == MR_READ_ROW)
        mr_show_row(self->found, self->input, record->row);
    return record->raw.size;
}

bool mr_describe_files(mr_describe_result *found, mr_error *err)
{
    mr_ddl *table = &found->table;
    file_sample self = { found, .partitions.arena = table->arena };
    const char *given = mr_ddl_get(table, "path");
    const char *path = mr_local_or_bucket_path(given, "the path", MR_NO_SPAN, err);
    if (!path)
        return false;
    const char *file = first_file(&self, path);
    struct stat status;
    if (strcmp(path, "-") == 0 || (stat(file, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))) {
        MR_CLI_REFUSE(err, "cannot describe a pipe, which can be read only once");
        return mr_error_hint(err, "Save some of it to a file first.");
    }
    if (!table->connector && is_directory(mr_arena_format(table->arena, "%s/_delta_log", path)))
        table->connector = "delta";
    else if (!table->connector && is_parquet(file))
        table->connector = "parquet";
    bool has_schema = table->connector && mr_bytes_among(mr_bytes_of(table->connector), "parquet|delta");
    if (!(has_schema ? take_stored_columns(&self, err) : infer_text(&self, file, err)) ||
        !(self.input = mr_ddl_compile(table, err)))
        return false;
    mr_sample_stats_begin(&found->stats, self.input, table->arena);
    return mr_sample_read(self.input, check_against_sample, &self, &found->is_whole, err);
}
