/* Counts the records that a table reads and rejects, and measures how far out of order its times are. */
#include <stdlib.h>

#include "cli/describe/sample.h"

enum { TIME_COLUMNS_MAX = 16 };

#define MAX_FUTURE_US (300 * MR_US_PER_SECOND) /* A later time moves no watermark, by default. */

static void find_time_columns(mr_sample_stats *stats, const mr_field *fields, uint32_t count, mr_time_column parent)
{
    for (uint32_t i = 0; i < count && parent.depth < MR_COUNT(parent.path); i++) {
        const mr_type *type = fields[i].type;
        mr_time_column column = parent;
        column.path[column.depth++] = i;
        column.name = mr_arena_format(stats->arena, "%s%s%s", parent.name, parent.depth ? "." : "",
                                      mr_quoted_name(stats->arena, fields[i].name));
        if (type->kind == MR_TIMESTAMP && stats->time_column_count < TIME_COLUMNS_MAX)
            MR_ARENA_PUSH(stats->arena, stats->time_columns, stats->time_column_count, column);
        else if (type->kind == MR_STRUCT)
            find_time_columns(stats, type->fields, type->field_count, column);
    }
}

void mr_sample_stats_begin(mr_sample_stats *stats, const mr_input *input, mr_arena *arena)
{
    *stats = (mr_sample_stats){ arena };
    find_time_columns(stats, input->schema->fields, input->visible_count, (mr_time_column){ "" });
}

void mr_sample_stats_add(mr_sample_stats *stats, mr_read result, const mr_record *record, const mr_error *why)
{
    if (result == MR_READ_BAD && stats->rejected++ == 0)
        stats->first_rejection = *why;
    stats->accepted += result != MR_READ_BAD;
    int64_t latest_us = mr_wall_clock_us() + MAX_FUTURE_US;
    for (uint32_t i = 0; result == MR_READ_ROW && i < stats->time_column_count; i++) {
        mr_time_column *column = &stats->time_columns[i];
        const mr_value *value = &record->row[column->path[0]];
        for (uint32_t depth = 1; depth < column->depth && !value->null; depth++)
            value = &value->list.items[column->path[depth]];
        if (!value->null && value->integer <= latest_us)
            MR_ARENA_PUSH(
                stats->arena, column->times, column->count,
                (mr_sample_time){ record->sent_us, value->integer, (int32_t)record->partition, column->count });
    }
}

static int by_arrival(const void *a, const void *b)
{
    const mr_sample_time *first = a, *second = b;
    if (first->sent_us != second->sent_us)
        return MR_ORDER(first->sent_us, second->sent_us);
    return first->partition != second->partition ? MR_ORDER(first->partition, second->partition)
                                                 : MR_ORDER(first->number, second->number);
}

static int by_offset(const void *a, const void *b)
{
    const mr_sample_time *first = a, *second = b;
    return first->partition != second->partition ? MR_ORDER(first->partition, second->partition)
                                                 : MR_ORDER(first->number, second->number);
}

/* A record came after those before it in its partition, and after any with an earlier timestamp. */
static int64_t disorder_of(const mr_time_column *column)
{
    mr_sample_time *times = column->times;
    int64_t worst_us = 0, highest_us = MR_TIME_NONE, earlier_us = MR_TIME_NONE;
    qsort(times, column->count, sizeof *times, by_offset);
    for (uint32_t i = 0; i < column->count; i++) {
        bool follows = i && times[i].partition == times[i - 1].partition;
        highest_us = follows ? MR_MAX(highest_us, times[i].time_us) : times[i].time_us;
        worst_us = MR_MAX(worst_us, mr_add_saturating(highest_us, -times[i].time_us));
    }
    qsort(times, column->count, sizeof *times, by_arrival);
    highest_us = MR_TIME_NONE;
    for (uint32_t i = 0; i < column->count; i++) {
        if (i && times[i].sent_us != times[i - 1].sent_us)
            earlier_us = highest_us;
        highest_us = MR_MAX(highest_us, times[i].time_us);
        worst_us = MR_MAX(worst_us, mr_add_saturating(earlier_us, -times[i].time_us));
    }
    return worst_us;
}

/* An event time is in most rows, is nearly in order, and moves. */
const char *mr_sample_stats_event_time(const mr_sample_stats *stats, int64_t *disorder_us)
{
    const mr_time_column *best = NULL;
    int best_merit = 0;
    for (uint32_t i = 0; i < stats->time_column_count; i++) {
        const mr_time_column *column = &stats->time_columns[i];
        if (!column->count)
            continue;
        int64_t own_us = disorder_of(column);
        bool moves = column->times[0].time_us != column->times[column->count - 1].time_us;
        int merit = 2 * ((uint64_t)column->count * 10 >= stats->accepted * 9) + moves;
        if (!best || merit > best_merit || (merit == best_merit && own_us < *disorder_us)) {
            best = column;
            best_merit = merit;
            *disorder_us = own_us;
        }
    }
    return best ? best->name : NULL;
}
