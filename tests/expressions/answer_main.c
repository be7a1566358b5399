/* answer [--legacy]: reads an expression from each line, and prints [its answer folded, its answer at run time]. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/expressions/answer.h"

int main(int argc, char **argv)
{
    bool legacy = argc > 1 && strcmp(argv[1], "--legacy") == 0;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        mr_arena arena = { 0 };
        mr_buf out = { .arena = &arena };
        for (int at_run_time = 0; at_run_time < 2; at_run_time++) {
            answer given = answer_expression(&arena, line, (answer_options){ at_run_time, legacy });
            mr_buf_text(&out, at_run_time ? ", " : "[");
            answer_write_json(&out, &given);
        }
        printf("%s]\n", mr_buf_string(&out));
        fflush(stdout);
        mr_arena_free(&arena);
    }
    free(line);
    return 0;
}
