/* What people bring from Flink SQL and ksqlDB, and how millrace spells it. These tables are read only once a statement
 * has been refused, so they take no word away from users. */
#include "sql/parser/parser.h"

#define FLINK "Flink"
#define KSQLDB "ksqlDB"
#define WATERMARK_HINT "Give the watermark where the table is read: FROM t WATERMARK ts DELAY OF INTERVAL 10 SECONDS."
#define TUMBLE_HINT "Write GROUP BY window(ts, '1 minute'), and select window.start and window.end."
#define HOP_HINT                                                                                                       \
    "Write GROUP BY window(ts, '10 minutes', '1 minute'), with the size before the slide, and select window.start "    \
    "and window.end."
#define SESSION_HINT                                                                                                   \
    "Write GROUP BY key, session_window(ts, '5 minutes'), and select session_window.start and session_window.end."
#define CUMULATE_HINT "Write GROUP BY window(ts, '1 day') with 'outputMode' = 'update', which gives the total so far."
#define KAFKA_HINT "USING kafka OPTIONS ('kafka.bootstrap.servers' = '…', 'subscribe' = 'topic', 'format' = 'json')"
#define CLOCK_HINT "Write current_timestamp(), which is when the record arrived."
#define QUERIES_HINT "Leave it out. All INSERT statements of a file run together."

typedef struct {
    const char *tokens; /* With spaces between. Each is as mr_token_among takes it, or "_" for any. */
    const char *shown, *dialect, *hint;
    bool in_create; /* It counts only in a CREATE statement. */
} foreign_syntax;

static const foreign_syntax phrases[] = {
    { "TUMBLE ( TABLE", "TUMBLE", FLINK, TUMBLE_HINT },
    { "HOP ( TABLE", "HOP", FLINK, HOP_HINT },
    { "SESSION ( TABLE", "SESSION", FLINK, SESSION_HINT },
    { "CUMULATE ( TABLE", "CUMULATE", FLINK, CUMULATE_HINT },
    { "DATA => TABLE", "a window's table function", FLINK, TUMBLE_HINT },
    { "WATERMARK FOR", "WATERMARK FOR", FLINK, WATERMARK_HINT },
    { "WITH ( KAFKA_TOPIC|VALUE_FORMAT|KEY_FORMAT|FORMAT", "WITH (…)", KSQLDB, "Write " KAFKA_HINT ".", true },
    { "WITH ( _ =", "WITH ('connector' = …)", FLINK, "In place of WITH, write " KAFKA_HINT ".", true },
    { "AS PROCTIME (", "PROCTIME()", FLINK, "Leave the column out, and write current_timestamp() in the query.", true },
    { "METADATA FROM|VIRTUAL|,|)", "METADATA", FLINK,
      "Leave the column out, and read _metadata.timestamp, _metadata.offset and the like in the query.", true },
    { "TIMESTAMP|TIMESTAMP_LTZ ( _ )", "TIMESTAMP(3)", FLINK, "Write TIMESTAMP, which has microseconds." },
    { "ROW <", "ROW<…>", FLINK, "Write STRUCT<name: TYPE, …>.", true },
    { "BYTES ,|)", "BYTES", FLINK, "Write BINARY.", true },
    { "(|, _ AS", "a computed column", FLINK,
      "Compute it in a view. For an event time, write FROM t WATERMARK timestamp_millis(ms) AS ts DELAY OF ….", true },
    { "STATEMENT SET", "STATEMENT SET", FLINK, QUERIES_HINT },
    { "EXECUTE STATEMENT|INSERT", "EXECUTE", FLINK, QUERIES_HINT },
    { "CREATE STREAM", "CREATE STREAM", KSQLDB,
      "Write CREATE TABLE name (…) " KAFKA_HINT ". For CREATE STREAM … AS SELECT, write INSERT INTO a table, or "
      "CREATE VIEW." },
    { "CREATE TABLE _ AS", "CREATE TABLE … AS with no USING", KSQLDB,
      "Write CREATE VIEW, or name the sink: CREATE TABLE name USING kafka OPTIONS (…) AS SELECT …." },
    { "OR REPLACE STREAM", "CREATE STREAM", KSQLDB, "Write CREATE TABLE name (…) " KAFKA_HINT ".", true },
    { "CREATE SOURCE STREAM|TABLE", "CREATE SOURCE", KSQLDB, "Write CREATE TABLE name (…) " KAFKA_HINT "." },
    { "STRING|INT|INTEGER|BIGINT KEY", "KEY", KSQLDB, "Name the column in the table's options: 'key' = 'id'.", true },
    { "WINDOW TUMBLING (", "WINDOW TUMBLING", KSQLDB, TUMBLE_HINT },
    { "WINDOW HOPPING (", "WINDOW HOPPING", KSQLDB, HOP_HINT },
    { "WINDOW SESSION (", "WINDOW SESSION", KSQLDB, SESSION_HINT },
    { "EMIT CHANGES", "EMIT CHANGES", KSQLDB,
      "Leave EMIT CHANGES out. A query on a stream runs for ever, and 'outputMode' = 'update' on its sink gives each "
      "change." },
    { "EMIT FINAL", "EMIT FINAL", KSQLDB,
      "Set 'outputMode' = 'append' on the sink, and add WATERMARK ts DELAY OF INTERVAL 10 SECONDS after the stream." },
    { "WITHIN _ MILLISECONDS|SECOND|SECONDS|MINUTE|MINUTES|HOUR|HOURS|DAY|DAYS ON|GRACE", "JOIN … WITHIN", KSQLDB,
      "Bound the times in ON: b.ts BETWEEN a.ts - INTERVAL 1 HOUR AND a.ts + INTERVAL 1 HOUR." },
};

static const foreign_syntax functions[] = {
    { "TUMBLE|TUMBLE_START|TUMBLE_END", .dialect = FLINK, TUMBLE_HINT },
    { "HOP|HOP_START|HOP_END", .dialect = FLINK, HOP_HINT },
    { "SESSION|SESSION_START|SESSION_END", .dialect = FLINK, SESSION_HINT },
    { "CUMULATE", .dialect = FLINK, CUMULATE_HINT },
    { "TUMBLE_ROWTIME|HOP_ROWTIME|SESSION_ROWTIME", .dialect = FLINK, "Write window_time(window)." },
    { "PROCTIME|MATCH_PROCTIME|CURRENT_ROW_TIMESTAMP", .dialect = FLINK, CLOCK_HINT },
    { "TABLE", .dialect = FLINK, "Call a table function without TABLE(…) around it. " TUMBLE_HINT },
    { "UNNEST", .dialect = FLINK, "Write LATERAL VIEW explode(items) AS item." },
    { "JSON_VALUE|JSON_QUERY", .dialect = FLINK, "Write get_json_object(text, '$.path')." },
    { "EXTRACTJSONFIELD", .dialect = KSQLDB, "Write get_json_object(text, '$.path')." },
    { "LATEST_BY_OFFSET", .dialect = KSQLDB, "Write last(x)." },
    { "EARLIEST_BY_OFFSET", .dialect = KSQLDB, "Write first(x)." },
    { "COUNT_DISTINCT", .dialect = KSQLDB, "Write count(DISTINCT x) or approx_count_distinct(x)." },
};

uint32_t mr_parser_phrase_length(const mr_parser *parser, uint32_t at, const char *phrase)
{
    for (uint32_t length = 0; at + length < parser->tokens.count; phrase++) {
        char choices[96] = "";
        size_t size = strcspn(phrase, " ");
        memcpy(choices, phrase, MR_MIN(size, sizeof choices - 1));
        if (!mr_token_among(&parser->tokens.items[at + length++], choices) && *choices != '_')
            return 0;
        if (!*(phrase += size))
            return length;
    }
    return 0;
}

/* Pasted text often has several. `shown` is the one that the error is about. */
static void add_other_hints(const mr_parser *parser, uint32_t from, bool in_create, const foreign_syntax *shown)
{
    mr_buf hint = { .arena = parser->scratch };
    mr_buf_text(&hint, shown->hint);
    for (const mr_token *token = &parser->tokens.items[from]; token->kind != MR_TOKEN_END && !mr_token_is(token, ";");
         token++, from++) {
        for (const foreign_syntax *other = phrases; token->kind == MR_TOKEN_WORD && other < phrases + MR_COUNT(phrases);
             other++) {
            if ((other->in_create && !in_create) || !mr_parser_phrase_length(parser, from, other->tokens))
                continue;
            const char *so_far = mr_buf_string(&hint);
            bool is_said =
                strstr(so_far, other->hint) || (strstr(so_far, KAFKA_HINT) && strstr(other->hint, KAFKA_HINT));
            if (!is_said && hint.size + strlen(other->hint) + 1 < sizeof parser->err->hint)
                mr_buf_printf(&hint, " %s", other->hint);
            break;
        }
    }
    mr_error_hint(parser->err, "%s", mr_buf_string(&hint));
}

void mr_parser_explain_dialect(const mr_parser *parser, uint32_t statement)
{
    enum { PHRASE_TOKENS_MAX = 4 };
    mr_error *err = parser->err;
    const mr_token *tokens = parser->tokens.items;
    if (!err->code || (strcmp(err->code, "PARSE_SYNTAX_ERROR") != 0 && strcmp(err->code, "UNSUPPORTED_DATATYPE") != 0))
        return;
    uint32_t failed = statement;
    while (failed + 1 < parser->tokens.count && tokens[failed].where.start < err->where.start)
        failed++;
    bool in_create = mr_token_is(&tokens[statement], "CREATE");
    uint32_t earliest = failed - MR_MIN(failed - statement, PHRASE_TOKENS_MAX);
    for (const foreign_syntax *found = phrases; found < phrases + MR_COUNT(phrases); found++) {
        for (uint32_t at = earliest; at <= failed + (failed == statement) && (in_create || !found->in_create); at++) {
            uint32_t length = mr_parser_phrase_length(parser, at, found->tokens);
            if (!length || failed > at + length)
                continue;
            mr_error_raise(err, MR_FAULT_USAGE, (mr_span){ tokens[at].where.start, tokens[at + length - 1].where.end },
                           "UNSUPPORTED_FEATURE", "%s is %s's syntax, and millrace has Spark's", found->shown,
                           found->dialect);
            add_other_hints(parser, at + length, in_create, found);
            return;
        }
    }
}

const char *mr_foreign_column_hint(const char *name)
{
    const mr_token token = { .kind = MR_TOKEN_WORD, .text = mr_bytes_of(name) };
    if (mr_token_among(&token, "WINDOW_START|WINDOW_END|WINDOWSTART|WINDOWEND"))
        return TUMBLE_HINT;
    if (mr_token_among(&token, "ROWTIME|ROWOFFSET|ROWPARTITION"))
        return "Read _metadata.timestamp, _metadata.offset or _metadata.partition of a Kafka table.";
    return NULL;
}

bool mr_explain_foreign_function(const char *name, mr_span where, mr_error *err)
{
    const mr_token token = { .kind = MR_TOKEN_WORD, .text = mr_bytes_of(name) };
    for (const foreign_syntax *found = functions; found < functions + MR_COUNT(functions); found++) {
        if (!mr_token_among(&token, found->tokens))
            continue;
        mr_error_raise(err, MR_FAULT_USAGE, where, "UNSUPPORTED_FEATURE",
                       "\"%s\" is %s's function, and millrace has Spark's", name, found->dialect);
        mr_error_hint(err, "%s", found->hint);
        return true;
    }
    return false;
}
