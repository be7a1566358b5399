/* expr/registry.c: every family of functions, the lookup by name, and the reference page. */
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "expr/function.h"
#include "expr/spark_names.h"

/* In the order of the reference page. Each stands for a `const mr_function_family mr_<name>_functions`. */
/* clang-format off */
#define FAMILIES(X) \
    X(arithmetic) \
    X(comparison) \
    X(logic) \
    X(bit) \
    X(conditional) \
    X(type) \
    X(sign) \
    X(rounding) \
    X(math) \
    X(string_search) \
    X(string_build) \
    X(string_pick) \
    X(format_string) \
    X(format_number) \
    X(number_text) \
    X(string_code) \
    X(like) \
    X(regexp) \
    X(hash) \
    X(crypto) \
    X(encoding) \
    X(url) \
    X(date_text) \
    X(date_part) \
    X(date_math) \
    X(date_make) \
    X(epoch) \
    X(time_of_day) \
    X(access) \
    X(array) \
    X(sequence) \
    X(array_search) \
    X(array_sort) \
    X(map) \
    X(struct_field) \
    X(lambda) \
    X(json) \
    X(variant) \
    X(csv) \
    X(schema_of) \
    X(xml) \
    X(xpath) \
    X(binary) \
    X(random) \
    X(generator) \
    X(total) \
    X(choice) \
    X(statistic) \
    X(collector) \
    X(percentile) \
    X(ordered) \
    X(sketch) \
    X(window) \
    X(hll) \
    /* The end of the list. */
/* clang-format on */

#define DECLARE(name) extern const mr_function_family mr_##name##_functions;
#define ADDRESS(name) &mr_##name##_functions,
FAMILIES(DECLARE)
const mr_function_family *const mr_function_families[] = { FAMILIES(ADDRESS) NULL };

typedef struct {
    const char *name;
    const mr_function *function;
} entry;

enum { NAMES_MAX = 1024 };
static entry entries[NAMES_MAX]; /* Every name and alias, sorted. */
static size_t entry_count;
static pthread_once_t entries_once = PTHREAD_ONCE_INIT;

static int compare_entries(const void *a, const void *b)
{
    return strcasecmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static void add_entry(const char *name, const mr_function *function)
{
    MR_ASSERT(entry_count < NAMES_MAX);
    entries[entry_count++] = (entry){ name, function };
}

static void build_entries(void)
{
    for (const mr_function_family *const *family = mr_function_families; *family; family++)
        for (size_t i = 0; i < (*family)->count; i++) {
            const mr_function *function = &(*family)->functions[i];
            add_entry(function->name, function);
            for (const char *const *alias = function->aliases; alias && *alias; alias++)
                add_entry(*alias, function);
        }
    qsort(entries, entry_count, sizeof *entries, compare_entries);
}

const mr_function *mr_function_find(const char *name)
{
    pthread_once(&entries_once, build_entries);
    const entry *found = bsearch(&(entry){ .name = name }, entries, entry_count, sizeof *entries, compare_entries);
    return found ? found->function : NULL;
}

bool mr_function_unknown(const char *name, mr_span where, mr_error *err)
{
    if (mr_spark_has_function(name)) {
        mr_error_raise(err, MR_FAULT_USAGE, where, "UNSUPPORTED_FEATURE",
                       "\"%s\" is a Spark function that millrace does not support", name);
        return mr_error_hint(err, "\"millrace functions\" lists those that it does.");
    }
    pthread_once(&entries_once, build_entries);
    mr_nearest nearest = { .wanted = name };
    for (size_t i = 0; i < entry_count; i++)
        if (!(entries[i].function->flags & MR_FN_SYNTAX))
            mr_nearest_offer(&nearest, entries[i].name);
    mr_error_raise(err, MR_FAULT_USAGE, where, "UNRESOLVED_ROUTINE", "there is no function \"%s\"", name);
    return nearest.best && mr_error_hint(err, "Did you mean \"%s\"?", nearest.best);
}

/* A bar would end a table's cell, even between backticks. */
static void write_cell_text(mr_buf *out, const char *quote, const char *text)
{
    mr_buf_text(out, quote);
    for (; *text; text++) {
        if (*text == '|')
            mr_buf_byte(out, '\\');
        mr_buf_byte(out, *text == '\n' ? ' ' : *text);
    }
    mr_buf_text(out, quote);
}

static void write_row(mr_buf *out, const mr_function *function)
{
    mr_buf_text(out, "| ");
    write_cell_text(out, "`", function->usage);
    mr_buf_text(out, " | ");
    write_cell_text(out, "", function->summary);
    for (const char *const *alias = function->aliases; alias && *alias; alias++) {
        mr_buf_text(out, alias == function->aliases ? " Also " : ", ");
        write_cell_text(out, "`", *alias);
    }
    mr_buf_text(out, function->aliases ? ". | " : " | ");
    if (function->example.sql)
        write_cell_text(out, "`", function->example.sql);
    if (function->example.sql && function->example.gives) {
        mr_buf_text(out, " gives ");
        write_cell_text(out, "`", function->example.gives);
    }
    mr_buf_text(out, " |\n");
}

void mr_function_reference(mr_buf *out)
{
    mr_buf_text(out, "# Functions and operators\n\n"
                     "This page is the output of `millrace functions`. Types, errors and limits are in\n"
                     "[expressions.md](expressions.md). An argument in square brackets may be left out.\n");
    const char *title = "";
    for (const mr_function_family *const *family = mr_function_families; *family; family++) {
        if (strcmp(title, (*family)->title) != 0)
            mr_buf_printf(out, "\n## %s\n\n| Usage | Meaning | Example |\n|---|---|---|\n", (*family)->title);
        title = (*family)->title;
        for (size_t i = 0; i < (*family)->count; i++)
            if ((*family)->functions[i].usage)
                write_row(out, &(*family)->functions[i]);
    }
}
