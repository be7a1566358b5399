/* `millrace test`: finds the scripts, runs each, and counts. */
#include <fts.h>

#include "cli/test/session.h"

#define SCRIPT_SUFFIX ".test.jsonl"
#define SQL_SUFFIX ".sql"

typedef struct {
    mr_arena arena;
    const char **stems; /* Paths without their suffix. */
    uint32_t count;
} script_list;

static bool add_if_ends_with(script_list *list, const char *path, const char *suffix)
{
    size_t length = strlen(path), suffix_length = strlen(suffix);
    if (length <= suffix_length || strcmp(path + length - suffix_length, suffix) != 0)
        return false;
    MR_ARENA_PUSH(&list->arena, list->stems, list->count,
                  mr_arena_string(&list->arena, (mr_bytes){ path, length - suffix_length }));
    return true;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool find_scripts(script_list *list, const char *path, mr_error *err)
{
    uint32_t before = list->count;
    FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    bool found = walk || mr_error_system(err, "could not read \"%s\"", path);
    for (FTSENT *entry; found && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
            mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "could not read \"%s\"", entry->fts_path);
            found = mr_error_cause_errno(err, entry->fts_errno);
        } else if (entry->fts_info == FTS_F && !add_if_ends_with(list, entry->fts_path, SCRIPT_SUFFIX) &&
                   entry->fts_level == 0) {
            add_if_ends_with(list, entry->fts_path, SQL_SUFFIX);
        }
    }
    if (walk)
        fts_close(walk);
    if (!found || list->count > before)
        return found;
    mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "found no test script in \"%s\"", path);
    return mr_error_hint(err, "A script is NAME" SCRIPT_SUFFIX ", beside NAME" SQL_SUFFIX ".");
}

static bool run_script(const char *stem, const mr_arguments *arguments)
{
    mr_script script = { 0 };
    script.path = mr_arena_format(&script.arena, "%s" SCRIPT_SUFFIX, stem);
    const char *sql_path = mr_arena_format(&script.arena, "%s" SQL_SUFFIX, stem);
    mr_buf report = { 0 }, line = { .arena = &script.arena };
    mr_error err;
    bool passed = mr_script_read(&script, &err);
    if (passed)
        passed = mr_script_run(&script, sql_path, arguments, &report);
    else
        mr_script_report_error(&script, &err, &report);
    mr_buf_printf(&line, "%s %s\n%s", passed ? "ok  " : "FAIL", sql_path, mr_buf_string(&report));
    passed &= mr_cli_print(mr_buf_bytes(&line));
    mr_buf_free(&report);
    mr_arena_free(&script.arena);
    return passed;
}

int mr_command_test(const mr_arguments *arguments)
{
    script_list list = { 0 };
    mr_error err;
    bool found =
        arguments->paths.count > 0 || MR_SCRIPT_ERROR(&err, "give the scripts to run: files, or directories to search");
    for (uint32_t i = 0; found && i < arguments->paths.count; i++)
        found = find_scripts(&list, arguments->paths.items[i], &err);
    int status;
    if (found) {
        uint32_t passed = 0;
        for (uint32_t i = 0; i < list.count; i++)
            passed += run_script(list.stems[i], arguments);
        const char *summary = mr_arena_format(&list.arena, "%u passed, %u failed\n", passed, list.count - passed);
        status = mr_cli_print(mr_bytes_of(summary)) && passed == list.count ? MR_EXIT_DONE : MR_EXIT_FAILED;
    } else {
        status = mr_cli_fail(&err);
    }
    mr_arena_free(&list.arena);
    return status;
}
