#include "udf/routine.h"

#include <unistd.h>

#include "expr/bind.h"
#include "sql/parser/ast.h"

const char *mr_routine_find_file(mr_plan *plan, const char *path)
{
    const char *beside = mr_arena_format(&plan->arena, "%s/%s", plan->directory, path);
    return *path != '/' && access(beside, F_OK) == 0 ? beside : path;
}

const mr_type *mr_routine_parse_type(mr_plan *plan, const mr_routine *routine, mr_bytes text, mr_error *err)
{
    mr_binder binder = { &plan->arena, err, routine->declared.session };
    return mr_sql_parse_type(&binder, text, routine->handler_at);
}
