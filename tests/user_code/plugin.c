/* One handler of each kind, for the scripts beside this file. */
#include <millrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is(millrace_value text, const char *word)
{
    return text.bytes.size == strlen(word) && memcmp(text.bytes.data, word, text.bytes.size) == 0;
}

static bool reverse_text(millrace_call *call, const millrace_value *arguments, millrace_value *result)
{
    millrace_bytes text = arguments[0].bytes;
    if ((result->null = arguments[0].null))
        return true;
    if (is(arguments[0], "bad"))
        return millrace_fail(call, "it does not like %d letters", 3);
    char *reversed = millrace_alloc(call, text.size);
    for (size_t i = 0; i < text.size; i++)
        reversed[i] = text.data[text.size - 1 - i];
    result->bytes = (millrace_bytes){ reversed, text.size };
    return true;
}

const millrace_function backwards = { MILLRACE_API_VERSION, "text STRING", "STRING", .scalar = reverse_text };

static bool count_down(millrace_call *call, const millrace_value *arguments)
{
    for (int64_t n = arguments[0].integer; n > 0; n--)
        millrace_emit(call, &(millrace_value){ .integer = n });
    return true;
}

const millrace_function countdown = { MILLRACE_API_VERSION, .table = count_down };

/* These two give a double that no FLOAT can hold exactly. */
static bool emit_tenth(millrace_call *call, const millrace_value *arguments)
{
    millrace_emit(call, &(millrace_value){ .real = 0.1 });
    return true;
}

static bool list_tenth(millrace_call *call, const millrace_value *arguments, millrace_value *result)
{
    static const millrace_value tenth = { .real = 0.1 };
    result->list.items = &tenth;
    result->list.count = 1;
    return true;
}

const millrace_function tenths = { MILLRACE_API_VERSION, .scalar = list_tenth, .table = emit_tenth };

static bool one_factor(millrace_call *call, const millrace_value *arguments, void *summary)
{
    *(double *)summary = arguments[0].real;
    return true;
}

static void multiply(void *summary, const void *later)
{
    *(double *)summary *= *(const double *)later;
}

static bool give_product(millrace_call *call, const void *summary, millrace_value *result)
{
    result->real = *(const double *)summary;
    return true;
}

const millrace_function product = { MILLRACE_API_VERSION, .summary_size = sizeof(double), .summarize = one_factor,
                                    .merge = multiply, .result = give_product };

/* Keeps each word in a value that lasts 10 seconds, a list, and a map that lasts 20, and shows what they held before.
 */
static bool declare_variables(millrace_call *call)
{
    millrace_state **states = *millrace_data(call) = calloc(3, sizeof *states);
    states[0] = millrace_value_state(call, "last", 10000);
    states[1] = millrace_list_state(call, "all", 0);
    states[2] = millrace_map_state(call, "seen", 20000);
    return true;
}

static void free_variables(millrace_call *call)
{
    free(*millrace_data(call));
}

static millrace_value joined(millrace_call *call, const millrace_state *state)
{
    char *text = millrace_alloc(call, 256), *end = text;
    for (millrace_entry at = { 0 }; millrace_next(call, state, &at);)
        end += snprintf(end, 256 - (size_t)(end - text), "%.*s.", (int)at.value.size, at.value.data);
    return (millrace_value){ .bytes = { text, (size_t)(end - text) } };
}

static bool remember_word(millrace_call *call, const millrace_value *key, const millrace_value *const *rows,
                          size_t count)
{
    millrace_state **states = *millrace_data(call);
    millrace_value word = rows[0][0], last = { 0 };
    last.null = !millrace_value_get(call, states[0], &last.bytes);
    millrace_emit(call, (millrace_value[]){ last, joined(call, states[1]), joined(call, states[2]) });
    millrace_value_put(call, states[0], word.bytes);
    millrace_list_append(call, states[1], word.bytes);
    millrace_map_put(call, states[2], word.bytes, word.bytes);
    if (is(word, "clear") || is(word, "bad"))
        millrace_clear(call, states[1]);
    return !is(word, "bad");
}

const millrace_function remember = { MILLRACE_API_VERSION, "word STRING", .init = declare_variables,
                                     .close = free_variables, .handle_input_rows = remember_word };

static bool open_file(millrace_call *call)
{
    return (*millrace_data(call) = fopen("numbers.txt", "a")) || millrace_fail(call, "it cannot open its file");
}

static bool print_number(millrace_call *call, const millrace_value *row)
{
    return row[0].integer != 13 && fprintf(*millrace_data(call), "%lld\n", (long long)row[0].integer) > 0;
}

static bool flush_file(millrace_call *call)
{
    return fflush(*millrace_data(call)) == 0;
}

static void close_file(millrace_call *call)
{
    fclose(*millrace_data(call));
}

const millrace_function printer = { MILLRACE_API_VERSION,    "id BIGINT",         .init = open_file,
                                    .process = print_number, .flush = flush_file, .close = close_file };

/* Holds a run's numbers, and loses them if it cannot store them. */
static int64_t buffered[1000];
static size_t buffered_count;

static bool buffer_number(millrace_call *call, const millrace_value *row)
{
    buffered[buffered_count++] = row[0].integer;
    return true;
}

static bool store_buffer(millrace_call *call)
{
    size_t count = buffered_count;
    buffered_count = 0;
    if (access("down", F_OK) == 0)
        return millrace_fail(call, "the database is down");
    FILE *file = fopen("stored", "a");
    for (size_t i = 0; file && i < count; i++)
        fprintf(file, "%lld\n", (long long)buffered[i]);
    return file && fclose(file) == 0;
}

const millrace_function buffer = { MILLRACE_API_VERSION, "id BIGINT", .process = buffer_number, .flush = store_buffer };
