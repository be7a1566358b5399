#include "cli/bench/result.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "expr/convert.h"
#include "expr/json/json.h"
#include "expr/json/scan.h"

enum { FILE_BYTES_MAX = 1 << 20, LABEL_BYTES = 16 };

const double mr_bench_percentiles[] = { 0,  25,   50,   60,   70,   80,    85,    90,    93,    95,    97,
                                        99, 99.3, 99.5, 99.7, 99.9, 99.93, 99.95, 99.97, 99.98, 99.99, 100 };

static const struct {
    const char *name;
    size_t offset;
} numbers[] = {
    { "rate", offsetof(mr_bench_result, rate) },
    { "sent", offsetof(mr_bench_result, sent) },
    { "sent_late", offsetof(mr_bench_result, sent_late) },
    { "received", offsetof(mr_bench_result, received) },
    { "missing", offsetof(mr_bench_result, missing) },
    { "duplicates", offsetof(mr_bench_result, duplicates) },
    { "broker_round_trip_ms", offsetof(mr_bench_result, round_trip_ms) },
};

bool mr_bench_kept_rate(const mr_bench_result *result)
{
    return result->sent_late <= result->sent / 100;
}

static const char *label_of(size_t index, char label[LABEL_BYTES])
{
    snprintf(label, LABEL_BYTES, "p%g", mr_bench_percentiles[index]);
    return index + 1 == MR_BENCH_PERCENTILES ? "max" : label;
}

static bool is_in_table(size_t index)
{
    double percent = mr_bench_percentiles[index];
    return percent == 50 || percent == 90 || percent == 99 || percent == 99.9 || percent >= 99.99;
}

void mr_bench_write_heading(mr_buf *out, int name_width)
{
    char label[LABEL_BYTES];
    mr_buf_printf(out, "%-*s %9s", name_width, "ms", "records/s");
    for (size_t i = 0; i < MR_BENCH_PERCENTILES; i++)
        if (is_in_table(i))
            mr_buf_printf(out, " %8s", label_of(i, label));
    mr_buf_printf(out, " %8s %9s %8s %10s\n", "broker", "received", "missing", "duplicates");
}

static void write_cell(mr_buf *out, double ms)
{
    if (isnan(ms))
        mr_buf_printf(out, " %8s", "-");
    else
        mr_buf_printf(out, " %8.*f", ms < 100 ? 2 : 0, ms);
}

void mr_bench_write_row(mr_buf *out, int name_width, const mr_bench_result *result)
{
    mr_buf_printf(out, "%-*s %9.0f", name_width, result->name, result->rate);
    for (size_t i = 0; i < MR_BENCH_PERCENTILES; i++)
        if (is_in_table(i))
            write_cell(out, result->latency_ms[i]);
    write_cell(out, result->round_trip_ms);
    mr_buf_printf(out, " %9.0f %8.0f %10.0f%s\n", result->received, result->missing, result->duplicates,
                  mr_bench_kept_rate(result) ? "" : "  the generator fell behind");
}

static void write_member(mr_buf *out, const char *before, const char *name, double number)
{
    mr_buf_printf(out, isnan(number) ? "%s\"%s\":null" : "%s\"%s\":%.12g", before, name, number);
}

void mr_bench_write_json(mr_buf *out, const mr_bench_result *result)
{
    char label[LABEL_BYTES];
    mr_buf_text(out, "{\"name\":");
    mr_json_write_string(out, mr_bytes_of(result->name));
    for (size_t i = 0; i < MR_COUNT(numbers); i++)
        write_member(out, ",", numbers[i].name, *(const double *)((const char *)result + numbers[i].offset));
    mr_buf_printf(out, ",\"kept_rate\":%s,\"latency_ms\":", mr_bench_kept_rate(result) ? "true" : "false");
    for (size_t i = 0; i < MR_BENCH_PERCENTILES; i++)
        write_member(out, i ? "," : "{", label_of(i, label), result->latency_ms[i]);
    mr_buf_text(out, "}}\n");
}

static bool read_member(const mr_json *object, const char *name, double *number, mr_error *err)
{
    const mr_json *member = mr_json_member(object, name);
    *number = member && member->kind == MR_JSON_NUMBER ? strtod(member->text.data, NULL) : NAN;
    return (member && (member->kind == MR_JSON_NULL || (*number >= 0 && *number < 1e15))) ||
           mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "it has no number \"%s\"", name);
}

static bool read_result(mr_bytes line, mr_arena *arena, mr_bench_result *result, mr_error *err)
{
    const mr_json *object = mr_json_parse(arena, line, err);
    if (!object)
        return false;
    const mr_json *name = mr_json_member(object, "name"), *latencies = mr_json_member(object, "latency_ms");
    if (!name || name->kind != MR_JSON_STRING || !latencies)
        return mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "it lacks \"name\" or \"latency_ms\"");
    result->name = name->text.data;
    char label[LABEL_BYTES];
    bool ok = true;
    for (size_t i = 0; ok && i < MR_COUNT(numbers); i++)
        ok = read_member(object, numbers[i].name, (double *)((char *)result + numbers[i].offset), err);
    for (size_t i = 0; ok && i < MR_BENCH_PERCENTILES; i++)
        ok = read_member(latencies, label_of(i, label), &result->latency_ms[i], err);
    return ok;
}

bool mr_bench_read_json(const char *path, mr_arena *arena, mr_bench_results *results, mr_error *err)
{
    mr_buf text = { .arena = arena };
    if (!mr_file_read(path, FILE_BYTES_MAX, &text, err))
        return false;
    char *rest = mr_arena_string(arena, mr_without_byte_order_mark(mr_buf_bytes(&text)));
    for (uint32_t number = 1; rest; number++) {
        mr_bytes line = mr_trim_blanks(mr_bytes_of(strsep(&rest, "\n")));
        mr_bench_result result;
        mr_error why;
        if (line.size == 0)
            continue;
        if (!read_result(line, arena, &result, &why)) {
            mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "cannot read line %" PRIu32 " of \"%s\": %s", number, path,
                         why.what);
            return mr_error_hint(err, "Give a file that `millrace bench --json` wrote.");
        }
        MR_ARENA_PUSH(arena, results->items, results->count, result);
    }
    return true;
}
