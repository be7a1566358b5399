/* Evaluates the input as a scalar expression: folded and at run time, and in either mode by the parity of its size. */
#include "tests/expressions/answer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mr_arena arena = { 0 };
    const char *sql = mr_arena_string(&arena, (mr_bytes){ (const char *)data, size });
    /* Substitution could read the environment or a file. */
    for (int at_run_time = 0; at_run_time < 2 && !strstr(sql, "${"); at_run_time++)
        answer_expression(&arena, sql, (answer_options){ at_run_time, size % 2 });
    mr_arena_free(&arena);
    return 0;
}
