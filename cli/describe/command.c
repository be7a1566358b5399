/* `millrace describe`. All that it prints is SQL: the records and the advice are comments. */
#include <ctype.h>
#include <strings.h>

#include "base/log.h"
#include "base/path.h"
#include "cli/describe/sample.h"
#include "connectors/printable.h"
#include "expr/text/utf8.h"

#define KAFKA_SCHEME "kafka://"

/* "shop.public.orders" gives shop_public_orders, and "2024 sales.csv" gives t_2024_sales. */
static const char *table_name(mr_bytes source, mr_arena *arena)
{
    mr_buf name = { .arena = arena };
    for (size_t i = 0; i < source.size; i++) {
        unsigned char byte = source.data[i];
        mr_buf_text(&name, !name.size && isdigit(byte) ? "t_" : "");
        if (isalnum(byte))
            mr_buf_byte(&name, (char)byte);
        else if (name.size && name.data[name.size - 1] != '_')
            mr_buf_byte(&name, '_');
    }
    name.size -= name.size && name.data[name.size - 1] == '_';
    return name.size ? mr_buf_string(&name) : "records";
}

/* An error does not quote the address, which may hold a password. */
static bool take_topic(mr_ddl *table, const char *address, mr_error *err)
{
    const char *slash = strchr(address, '/');
    if (strpbrk(address, "@?")) {
        MR_CLI_REFUSE(err, "a topic's address takes no login or query");
        return mr_error_hint(err, "Pass each as an option, such as --option kafka.sasl.username=NAME.");
    }
    if (!slash || slash == address || !slash[1] || strchr(slash, ','))
        return MR_CLI_REFUSE(err, "give one topic as kafka://BROKERS/TOPIC, such as kafka://localhost:9092/payments");
    table->connector = "kafka";
    table->name = table_name(mr_bytes_of(slash), table->arena);
    mr_ddl_set(table, "kafka.bootstrap.servers", mr_arena_string(table->arena, (mr_bytes){ address, slash - address }));
    mr_ddl_set(table, "subscribe", slash + 1);
    return true;
}

static void take_path(mr_ddl *table, const char *path)
{
    const char *file = basename(mr_without_last_slashes(path, table->arena));
    table->name = table_name((mr_bytes){ file, strcspn(file, ".") }, table->arena);
    mr_ddl_set(table, "path", path);
}

/* For files, `format` names the connector. */
static bool take_options(mr_ddl *table, const mr_strings *options, bool is_topic, mr_error *err)
{
    for (uint32_t i = 0; i < options->count; i++) {
        const char *equals = strchr(options->items[i], '=');
        const char *name = mr_arena_string(table->arena, (mr_bytes){ options->items[i], equals - options->items[i] });
        if (mr_ddl_get(table, name))
            return MR_CLI_REFUSE(err, "option \"%s\" is given twice, or is part of the address", name);
        if (is_topic || strcasecmp(name, "format") != 0) {
            mr_ddl_set(table, name, equals + 1);
            continue;
        }
        if (!mr_bytes_among(mr_bytes_of(equals + 1), "json|csv|parquet|delta"))
            return MR_CLI_REFUSE(err, "the format of files is json, csv, parquet or delta");
        table->connector = mr_connector_find(equals + 1)->name;
    }
    return true;
}

/* A backslash at the end would carry the comment on to the next line. */
static void write_comment(mr_buf *out, const char *indent, const char *text)
{
    mr_buf_printf(out, "-- %s", indent);
    mr_append_printable(out, mr_bytes_of(text), "");
    mr_buf_text(out, out->data[out->size - 1] == '\\' ? " \n" : "\n");
}

/* A round delay that is longer than the disorder, since a row exactly at the watermark is late for some operators. */
static const char *delay_above(int64_t disorder_us, mr_arena *arena)
{
    static const struct {
        const char *name;
        int64_t seconds, below;
    } units[] = { { "SECOND", 1, 120 }, { "MINUTE", 60, 120 }, { "HOUR", 3600, 72 }, { "DAY", 86400, INT64_MAX } };
    size_t unit = 0;
    int64_t count;
    while ((count = disorder_us / MR_US_PER_SECOND / units[unit].seconds + 1) >= units[unit].below)
        unit++;
    return mr_arena_format(arena, "%" PRId64 " %s%s", count, units[unit].name, count == 1 ? "" : "S");
}

static void write_watermark(mr_buf *out, const mr_describe_result *found)
{
    const mr_ddl *table = &found->table;
    bool is_topic = strcmp(table->connector, "kafka") == 0;
    int64_t disorder_us = 0;
    const char *column = table->primary_key.count ? NULL : mr_sample_stats_event_time(&found->stats, &disorder_us);
    if (column && disorder_us)
        mr_buf_printf(out, "\n-- Rows came up to %.15g s out of order by %s. This keeps them all:\n",
                      (double)disorder_us / 1e6, column);
    else if (column)
        mr_buf_printf(out, "\n-- The rows came in order of %s.\n", column);
    else if (is_topic && !table->primary_key.count)
        mr_buf_text(out, "\n-- No column holds a time, so the event time can be the record's own:\n");
    else
        return;
    column = column ? column : "_metadata.timestamp";
    mr_buf_printf(out, "--   SELECT * FROM %s%s WATERMARK %s%s DELAY OF INTERVAL %s\n", is_topic ? "" : "STREAM ",
                  mr_quoted_name(table->arena, table->name), column,
                  strchr(column, '.') && !mr_ddl_column(table, "event_time") ? " AS event_time"
                  : strchr(column, '.')                                      ? " AS _event_time"
                                                                             : "",
                  delay_above(disorder_us, table->arena));
}

/* The statement comes last, so that a query can follow on its line. */
static void write_description(mr_buf *out, const mr_describe_result *found)
{
    const mr_sample_stats *stats = &found->stats;
    mr_strings variables = { 0 };
    mr_buf statement = { .arena = out->arena };
    mr_ddl_write(&found->table, &statement, &variables);
    for (uint32_t i = 0; i < found->shown.count; i++) {
        mr_buf_text(out, i ? "" : "-- Some records:\n");
        write_comment(out, "  ", found->shown.items[i]);
    }
    write_watermark(out, found);
    mr_buf_printf(out, "%s-- This table reads %" PRIu64 " of the %" PRIu64 " records that %s.\n", out->size ? "\n" : "",
                  stats->accepted, stats->accepted + stats->rejected, found->is_whole ? "there are" : "were sampled");
    for (uint32_t i = 0; i < found->table.remarks.count; i++)
        write_comment(out, "", found->table.remarks.items[i]);
    for (uint32_t i = 0; i < variables.count; i++)
        mr_buf_printf(out, "-- Set %.*s in the environment, or with --var.\n", (int)strcspn(variables.items[i], "="),
                      variables.items[i]);
    mr_buf_append(out, statement.data, statement.size);
}

static void warn_of_rejections(const mr_sample_stats *stats)
{
    mr_error warning;
    mr_error_set(&warning, MR_FAULT_RECORD, MR_NO_SPAN, "the table rejects %" PRIu64 " of the sampled records",
                 stats->rejected);
    mr_error_cause(&warning, "In the first, %s", stats->first_rejection.what);
    mr_error_hint(&warning, "%s", stats->first_rejection.hint);
    mr_log_error(MR_LOG_WARNING, &warning);
}

static bool describe(mr_describe_result *found, const mr_arguments *arguments, mr_error *err)
{
    if (arguments->paths.count != 1)
        return MR_CLI_REFUSE(err, "give one topic, as kafka://BROKERS/TOPIC, or one path");
    const char *source = arguments->paths.items[0];
    bool is_topic = strncasecmp(source, KAFKA_SCHEME, strlen(KAFKA_SCHEME)) == 0;
    if (!is_topic)
        take_path(&found->table, source);
    return (!is_topic || take_topic(&found->table, source + strlen(KAFKA_SCHEME), err)) &&
           take_options(&found->table, &arguments->options, is_topic, err) &&
           (is_topic ? mr_describe_topic : mr_describe_files)(found, err);
}

int mr_command_describe(const mr_arguments *arguments)
{
    mr_arena arena = { 0 };
    mr_describe_result found = { .table.arena = &arena };
    mr_buf text = { .arena = &arena };
    mr_error err;
    bool ok = describe(&found, arguments, &err);
    if (ok)
        write_description(&text, &found);
    ok = ok && mr_cli_write(mr_buf_bytes(&text), &err);
    if (ok && found.stats.rejected)
        warn_of_rejections(&found.stats);
    err.where = MR_NO_SPAN;
    int status = ok ? MR_EXIT_DONE : mr_cli_fail(&err);
    mr_arena_free(&arena);
    return status;
}
