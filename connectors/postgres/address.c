#include "connectors/postgres/address.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

#include "base/text.h"
#include "expr/convert.h"

#define SCHEME "jdbc:postgresql:"
#define BLANKS " \t\r\n"
#define SSL_MODES "disable|allow|prefer|require|verify-ca|verify-full"

enum { TIMEOUT_S = 10, TIMEOUT_S_MAX = 3600, NAME_BYTES_MAX = 63 };

/* As with Spark, a property of the driver may be an option or a parameter of the URL. */
const mr_option_spec mr_pg_property_options[] = {
    { MR_OPTION_TEXT, "user" },
    { MR_OPTION_TEXT, "password" },
    { MR_OPTION_BOOLEAN, "ssl" },
    { MR_OPTION_CHOICE, "sslmode", SSL_MODES },
    { MR_OPTION_TEXT, "sslrootcert" },
    { MR_OPTION_TEXT, "sslcert" },
    { MR_OPTION_TEXT, "sslkey" },
    { MR_OPTION_TEXT, "sslpassword" },
    { MR_OPTION_CHOICE, "channelBinding", "disable|prefer|require" },
    { MR_OPTION_TEXT, "ApplicationName" },
    { MR_OPTION_TEXT, "currentSchema" },
    { MR_OPTION_TEXT, "options" },
    { MR_OPTION_INTEGER, "connectTimeout" },
    { MR_OPTION_CHOICE, "targetServerType", "any|primary|secondary|preferSecondary" },
    { MR_OPTION_IGNORED, "stringtype" },
    { MR_OPTION_IGNORED, "reWriteBatchedInserts" },
    { MR_OPTION_IGNORED, "prepareThreshold" },
    { MR_OPTION_IGNORED, "tcpKeepAlive" },
    { MR_OPTION_IGNORED, "defaultRowFetchSize" },
    { MR_OPTION_IGNORED, "loginTimeout" },
    { MR_OPTION_IGNORED, "socketTimeout" },
    { MR_OPTION_IGNORED, "loadBalanceHosts" },
    { MR_OPTION_IGNORED, "binaryTransfer" },
    { MR_OPTION_IGNORED, "assumeMinServerVersion" },
    { MR_OPTION_IGNORED, "preparedStatementCacheQueries" },
    { 0 },
};

static void add(mr_pg_address *address, const char *keyword, const char *value, mr_arena *arena)
{
    uint32_t count = address->count;
    MR_ARENA_PUSH(arena, address->keywords, count, keyword);
    MR_ARENA_PUSH(arena, address->values, address->count, value);
}

static const char *in_lower_case(const char *text, mr_arena *arena)
{
    return mr_lower_case(mr_arena_string(arena, mr_bytes_of(text)));
}

/* As Java's URLDecoder, where a plus is a space. */
static const char *unescape(char *text, mr_arena *arena)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    char *plain = curl_easy_unescape(NULL, text, 0, NULL);
    if (!plain)
        mr_out_of_memory();
    const char *kept = mr_arena_string(arena, mr_bytes_of(plain));
    curl_free(plain);
    return kept;
}

/* The properties are checked as options are. Those of the URL come first, so they win, as with the JDBC driver. */
static bool gather_properties(const mr_table *table, char *query, mr_arena *arena, mr_table *out, mr_error *err)
{
    mr_span where = mr_option_where(table, "url");
    *out = (mr_table){ .name = table->name, .connector = table->connector, .where = table->where };
    for (char *pair; (pair = strsep(&query, "&"));) {
        const char *name = strsep(&pair, "=");
        if (*name)
            MR_ARENA_PUSH(arena, out->options, out->option_count,
                          (mr_option){ name, pair ? unescape(pair, arena) : "true", where, where });
    }
    mr_plan scratch = { 0 };
    bool is_valid = mr_options_check(&scratch, out, mr_pg_property_options, err);
    mr_arena_free(&scratch.arena);
    for (uint32_t i = 0; i < table->option_count; i++)
        MR_ARENA_PUSH(arena, out->options, out->option_count, table->options[i]);
    return is_valid && mr_option_check_range(out, "connectTimeout", 0, TIMEOUT_S_MAX, err);
}

static void add_properties(mr_pg_address *address, const mr_table *properties, mr_arena *arena)
{
    static const struct {
        const char *property, *keyword;
        bool is_choice;
    } names[] = { { "user", "user" },
                  { "password", "password" },
                  { "sslmode", "sslmode", true },
                  { "sslrootcert", "sslrootcert" },
                  { "sslcert", "sslcert" },
                  { "sslkey", "sslkey" },
                  { "sslpassword", "sslpassword" },
                  { "channelBinding", "channel_binding", true },
                  { "ApplicationName", "application_name" },
                  { "options", "options" } };
    if (mr_option_bool(properties, "ssl", false))
        add(address, "sslmode", "verify-full", arena);
    for (size_t i = 0; i < MR_COUNT(names); i++) {
        const char *value = mr_option_text(properties, names[i].property, NULL);
        if (value)
            add(address, names[i].keyword, names[i].is_choice ? in_lower_case(value, arena) : value, arena);
    }
    const char *server = in_lower_case(mr_option_text(properties, "targetServerType", "any"), arena);
    add(address, "target_session_attrs",
        strcmp(server, "secondary") == 0         ? "standby"
        : strcmp(server, "prefersecondary") == 0 ? "prefer-standby"
                                                 : server,
        arena);
    address->search_path = mr_option_text(properties, "currentSchema", NULL);
    address->timeout_s = mr_option_int(properties, "connectTimeout", 0);
    address->timeout_s = address->timeout_s ? address->timeout_s : TIMEOUT_S;
    add(address, "connect_timeout", mr_arena_format(arena, "%" PRId64, address->timeout_s), arena);
}

/* host, host:port or [address]:port, with commas between several. */
static bool add_hosts(mr_pg_address *address, char *list, mr_arena *arena)
{
    mr_buf hosts = { .arena = arena }, ports = { .arena = arena };
    for (char *host; (host = strsep(&list, ","));) {
        char *port = strrchr(host, ':'), *bracket = *host == '[' ? strchr(host, ']') : NULL;
        int64_t number = 5432;
        if (port && (!bracket || port > bracket)) {
            *port = '\0';
            if (!mr_parse_int(port + 1, &number) || number < 1 || number > UINT16_MAX)
                return false;
        }
        if (bracket)
            *bracket = '\0';
        mr_buf_printf(&hosts, "%s%s", hosts.size ? "," : "", bracket ? host + 1 : *host ? host : "localhost");
        mr_buf_printf(&ports, "%s%" PRId64, ports.size ? "," : "", number);
    }
    add(address, "host", mr_buf_string(&hosts), arena);
    add(address, "port", mr_buf_string(&ports), arena);
    return true;
}

static bool refuse_url(const mr_table *table, const char *url, mr_arena *arena, mr_error *err)
{
    const char *database = strncasecmp(url, "jdbc:", strlen("jdbc:")) == 0 ? url + strlen("jdbc:") : "";
    int length = (int)strspn(database, "abcdefghijklmnopqrstuvwxyz0123456789");
    bool is_other = length && database[length] == ':' && strncasecmp(url, SCHEME, strlen(SCHEME)) != 0;
    mr_option_refuse(table, "url",
                     is_other
                         ? mr_arena_format(arena, "is for %.*s, but only PostgreSQL is supported", length, database)
                         : "is no JDBC address of PostgreSQL, the only database that is supported",
                     err);
    return mr_error_hint(err,
                         "Write jdbc:postgresql://HOST:PORT/DATABASE, and give the options 'user' and 'password'.%s",
                         is_other ? " Another database can be written by a foreach sink." : "");
}

bool mr_pg_address_of(const mr_table *table, mr_arena *arena, mr_pg_address *out, mr_error *err)
{
    /* With these, a server that vanishes without a word is noticed within a minute. */
    static const char *const defaults[][2] = { { "fallback_application_name", "millrace" },
                                               { "client_encoding", "UTF8" },
                                               { "keepalives_idle", "15" },
                                               { "keepalives_interval", "5" },
                                               { "keepalives_count", "4" },
                                               { "tcp_user_timeout", "60000" } };
    const char *url = mr_option_text(table, "url", "");
    *out = (mr_pg_address){ 0 };
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0)
        return refuse_url(table, url, arena, err);
    for (size_t i = 0; i < MR_COUNT(defaults); i++)
        add(out, defaults[i][0], defaults[i][1], arena);
    char *query = mr_arena_string(arena, mr_bytes_of(url + strlen(SCHEME))), *database = strsep(&query, "?");
    char *hosts = (char[]){ "" };
    if (strncmp(database, "//", 2) == 0) {
        database += 2;
        hosts = strsep(&database, "/");
    }
    mr_table properties;
    if (strchr(hosts, '@') || !add_hosts(out, hosts, arena))
        return refuse_url(table, url, arena, err);
    if (!gather_properties(table, query, arena, &properties, err))
        return false;
    if (database)
        add(out, "dbname", unescape(database, arena), arena);
    add_properties(out, &properties, arena);
    return true;
}

const char *mr_pg_quote(const char *identifier, mr_arena *arena)
{
    mr_buf quoted = { .arena = arena };
    mr_buf_byte(&quoted, '"');
    for (const char *at = identifier; *at; at++)
        mr_buf_append(&quoted, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    mr_buf_byte(&quoted, '"');
    return mr_buf_string(&quoted);
}

/* Takes one part of a name, and leaves `rest` at the dot after it or at the end. Blanks around it do not count. */
static const char *take_part(const char **rest, mr_arena *arena)
{
    mr_buf part = { .arena = arena };
    *rest += strspn(*rest, BLANKS);
    char quote = **rest;
    for (const char *at = *rest + 1; (quote == '"' || quote == '`') && *at; at++) {
        const char *next = at + 1 + (*at == quote ? strspn(at + 1, BLANKS) : 0);
        if (*at == quote && (!*next || *next == '.')) {
            *rest = next;
            return mr_buf_string(&part);
        }
        mr_buf_byte(&part, *at);
        at += *at == quote && at[1] == quote;
    }
    mr_bytes written = { *rest, strcspn(*rest, ".") };
    const char *plain = mr_arena_string(arena, mr_trim_blanks(written));
    bool is_word = true;
    for (const char *at = plain; *at; at++)
        is_word &= isalnum((unsigned char)*at) || *at == '_' || *at == '$' || *at & 0x80;
    *rest += written.size;
    return is_word ? in_lower_case(plain, arena) : plain;
}

mr_pg_name mr_pg_name_of(const char *dbtable, mr_arena *arena)
{
    mr_pg_name name = { "" };
    for (const char *rest = dbtable;; rest++) {
        name.whole = mr_arena_format(arena, "%s%s", name.schema, mr_pg_quote(take_part(&rest, arena), arena));
        if (!*rest)
            return name;
        name.schema = mr_arena_format(arena, "%s.", name.whole);
    }
}

int mr_pg_find_column(const mr_table *table, const char *const *names, int count, const char *name, mr_error *err)
{
    /* PostgreSQL cuts a long name off, at the end of a character. */
    size_t size = MR_MIN(strlen(name), NAME_BYTES_MAX);
    while (size && (name[size] & 0xC0) == 0x80)
        size--;
    mr_nearest nearest = { .wanted = name };
    int found = -1, other = -1;
    for (int i = 0; i < count; i++) {
        mr_nearest_offer(&nearest, names[i]);
        if (strlen(names[i]) != size || strncasecmp(names[i], name, size) != 0)
            continue;
        if (strncmp(names[i], name, size) == 0)
            return i;
        other = found;
        found = i;
    }
    if (found >= 0 && other < 0)
        return found;
    mr_error_set(err, MR_FAULT_USAGE, mr_option_where(table, "dbtable"),
                 "table \"%s\" does not fit its columns in PostgreSQL", table->name);
    if (found >= 0) {
        mr_error_cause(err, "Column \"%s\" could be \"%s\" or \"%s\".", name, names[other], names[found]);
        mr_error_hint(err, "Write the name in the letter case of the one that you mean.");
    } else {
        mr_error_cause(err, "It has no column \"%s\".", name);
        if (nearest.best)
            mr_error_hint(err, "Did you mean \"%s\"?", nearest.best);
        else
            mr_error_hint(err, "Add the column there, or leave it out here.");
    }
    return -1;
}
