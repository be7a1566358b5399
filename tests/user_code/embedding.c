/* embedding SQL: runs it with a linked-in sink, which stops the pipeline at its third row. */
#include <millrace.h>
#include <stdio.h>

static millrace_pipeline *pipeline;

static bool print_three(millrace_call *call, const millrace_value *row)
{
    if (row[0].integer < 3)
        printf("%d\n", (int)row[0].integer);
    if (row[0].integer == 2)
        millrace_stop(pipeline);
    return true;
}

int main(int argc, char **argv)
{
    const millrace_function sink = { MILLRACE_API_VERSION, .process = print_three };
    const millrace_options options = { MILLRACE_API_VERSION, .workers = 1,
                                       .variables = (const char *[]){ "RATE=100", NULL },
                                       .handlers = (millrace_handler[]){ { "print_three", &sink }, { 0 } } };
    pipeline = millrace_open(argv[1], &options);
    millrace_status status = millrace_run(pipeline);
    if (millrace_error(pipeline))
        puts(millrace_error(pipeline));
    millrace_close(pipeline);
    return (int)status;
}
