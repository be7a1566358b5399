#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { QUOTED_CHARACTERS_MAX = 160, SECRET_BYTES_MIN = 4, QUOTED_SECRET_BYTES_MAX = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    mr_arena arena;
    const char *name;
    char *text; /* The SQL text, with stars over the hidden spans. */
    size_t size;
} source;
static struct {
    mr_arena arena;
    mr_bytes *items;
    size_t count;
} secrets;
static bool keeps_secrets;

static void (*redirected)(const mr_log_entry *entry);

const char *const mr_log_level_names[] = { "note", "warning", "error" };

static bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

void mr_log_set_source(const char *name, mr_bytes text)
{
    pthread_mutex_lock(&lock);
    mr_arena_free(&source.arena);
    memset(&source, 0, sizeof source);
    if (!keeps_secrets) {
        mr_arena_free(&secrets.arena);
        memset(&secrets, 0, sizeof secrets);
    }
    if (name) {
        source.name = mr_arena_string(&source.arena, mr_bytes_of(name));
        source.text = mr_arena_string(&source.arena, text);
        source.size = text.size;
    }
    pthread_mutex_unlock(&lock);
}

void mr_log_hide_span(mr_span span)
{
    pthread_mutex_lock(&lock);
    /* Line ends and continuation bytes stay, so that lines and columns count as before. */
    for (size_t i = span.start; i < MR_MIN(span.end, source.size); i++)
        if (source.text[i] != '\n')
            source.text[i] = starts_character(source.text[i]) ? '*' : '\x80';
    pthread_mutex_unlock(&lock);
}

static void add_secret(mr_bytes secret)
{
    for (size_t i = 0; keeps_secrets && i < secrets.count; i++)
        if (mr_bytes_equal(secrets.items[i], secret))
            return;
    secret.data = mr_arena_string(&secrets.arena, secret);
    MR_ARENA_PUSH(&secrets.arena, secrets.items, secrets.count, secret);
}

/* An error quotes a string with escapes, and a binary value in hexadecimal. */
void mr_log_hide_text(mr_bytes secret)
{
    if (secret.size < SECRET_BYTES_MIN)
        return; /* Too short to hide: starring every "a" would show that the secret is "a". */
    mr_buf escaped = { 0 }, digits = { 0 };
    for (size_t i = 0; i < MR_MIN(secret.size, QUOTED_SECRET_BYTES_MAX); i++) {
        unsigned char byte = (unsigned char)secret.data[i];
        mr_buf_printf(&escaped, byte < ' ' ? "\\u%04X" : byte == '\'' || byte == '\\' ? "\\%c" : "%c", byte);
        mr_buf_printf(&digits, "%02X", byte);
    }
    pthread_mutex_lock(&lock);
    add_secret(secret);
    add_secret(mr_buf_bytes(&digits));
    if (escaped.size > digits.size / 2)
        add_secret(mr_buf_bytes(&escaped));
    pthread_mutex_unlock(&lock);
    mr_buf_free(&escaped);
    mr_buf_free(&digits);
}

void mr_log_keep_secrets(void)
{
    pthread_mutex_lock(&lock);
    keeps_secrets = true;
    pthread_mutex_unlock(&lock);
}

/* A long value is quoted in part, with "..." after it. */
static size_t secret_at(const char *text)
{
    size_t longest = 0;
    for (const mr_bytes *secret = secrets.items; secret != secrets.items + secrets.count; secret++) {
        size_t same = 0;
        while (text[same] && text[same] == secret->data[same])
            same++;
        if (same >= SECRET_BYTES_MIN && (!secret->data[same] || strncmp(text + same, "...", strlen("...")) == 0))
            longest = MR_MAX(longest, same);
    }
    return longest;
}

void mr_log_append_masked(mr_buf *out, const char *text)
{
    pthread_mutex_lock(&lock);
    for (size_t hidden; *text; text += MR_MAX(hidden, 1)) {
        hidden = secret_at(text);
        mr_buf_append(out, hidden ? "****" : text, hidden ? strlen("****") : 1);
    }
    pthread_mutex_unlock(&lock);
}

/* Messages quote users' text, which must neither forge a line nor drive the terminal. */
static void append_safely(mr_buf *out, const char *text)
{
    while (*text) {
        size_t hidden = secret_at(text);
        if (hidden)
            mr_buf_text(out, "****");
        else if (*text == '\n')
            mr_buf_text(out, "\\n");
        else if ((unsigned char)*text < ' ' || *text == 0x7F)
            mr_buf_printf(out, "\\x%02x", *text);
        else
            mr_buf_byte(out, *text);
        text += MR_MAX(hidden, 1);
    }
}

static size_t count_characters(const char *from, const char *to)
{
    size_t count = 0;
    for (; from < to; from++)
        count += starts_character(*from);
    return count;
}

static const char *skip_characters(const char *from, const char *end, size_t count)
{
    for (; from < end; from++)
        if (starts_character(*from) && count-- == 0)
            break;
    return from;
}

typedef struct {
    const char *line_start, *line_end, *start, *end;
    size_t line, column;
} place;

static place locate(mr_span span)
{
    place at = { .line = 1, .line_start = source.text, .start = source.text + MR_MIN(span.start, source.size) };
    for (const char *byte = source.text; byte < at.start; byte++)
        if (*byte == '\n') {
            at.line++;
            at.line_start = byte + 1;
        }
    at.line_end = at.start + strcspn(at.start, "\r\n");
    at.end = MR_MIN(source.text + span.end, at.line_end);
    at.column = count_characters(at.line_start, at.start) + 1;
    return at;
}

/* A very long line is cut to the part around the caret. */
static void quote_line(mr_buf *out, const place *at)
{
    size_t skipped = at->column > QUOTED_CHARACTERS_MAX - 20 ? at->column - QUOTED_CHARACTERS_MAX / 2 : 0;
    const char *from = skip_characters(at->line_start, at->line_end, skipped);
    const char *to = skip_characters(from, at->line_end, QUOTED_CHARACTERS_MAX);
    const char *cut = skipped ? "..." : "";
    mr_buf_printf(out, "  %zu | %s", at->line, cut);
    for (const char *byte = from; byte < to; byte++) {
        bool inside_star = *byte == '\x80' && out->data[out->size - 1] == '*';
        if (!inside_star)
            mr_buf_byte(out, (unsigned char)*byte < ' ' ? ' ' : *byte);
    }
    int digits = snprintf(NULL, 0, "%zu", at->line);
    int indent = (int)(strlen(cut) + count_characters(from, at->start));
    mr_buf_printf(out, "%s\n  %*s | %*s^", to < at->line_end ? "..." : "", digits, "", indent, "");
    for (size_t i = count_characters(at->start, MR_MIN(at->end, to)); i > 1; i--)
        mr_buf_byte(out, '^');
    mr_buf_byte(out, '\n');
}

static const char *safe_copy(mr_arena *arena, const char *text)
{
    mr_buf copy = { .arena = arena };
    append_safely(&copy, text);
    return mr_buf_string(&copy);
}

/* `what` stands in for the error's own, since it may be longer. */
static mr_log_entry describe(mr_arena *arena, mr_log_level level, const char *what, const mr_error *err)
{
    pthread_mutex_lock(&lock);
    mr_log_entry entry = { level,
                           err->fault,
                           .where = "",
                           safe_copy(arena, what),
                           err->code ? err->code : "",
                           safe_copy(arena, err->cause),
                           safe_copy(arena, err->hint),
                           safe_copy(arena, err->name),
                           safe_copy(arena, err->suggestion) };
    mr_buf text = { .arena = arena };
    bool located = source.name && err->where.end > 0;
    place at = located ? locate(err->where) : (place){ 0 };
    if (located) {
        entry.where = mr_arena_format(arena, "%s:%zu:%zu", safe_copy(arena, source.name), at.line, at.column);
        mr_buf_printf(&text, "%s: ", entry.where);
    }
    mr_buf_printf(&text, err->code ? "%s: %s [%s]\n" : "%s: %s\n", mr_log_level_names[level], entry.what, entry.code);
    if (located)
        quote_line(&text, &at);
    pthread_mutex_unlock(&lock);
    if (*entry.cause)
        mr_buf_printf(&text, "  cause: %s\n", entry.cause);
    if (*entry.hint)
        mr_buf_printf(&text, "  hint: %s\n", entry.hint);
    entry.text = mr_buf_string(&text);
    return entry;
}

void mr_log_format_error(mr_buf *out, mr_log_level level, const mr_error *err)
{
    mr_arena arena = { 0 };
    mr_buf_text(out, describe(&arena, level, err->what, err).text);
    mr_arena_free(&arena);
}

void mr_log_redirect(void (*take)(const mr_log_entry *entry))
{
    redirected = take;
}

static void write_out(mr_log_level level, mr_warning_kind kind, const char *what, const mr_error *err,
                      const char *recovered)
{
    mr_arena arena = { 0 };
    mr_log_entry entry = describe(&arena, level, what, err);
    entry.kind = kind;
    if (recovered)
        entry.recovered = describe(&arena, level, recovered, err).what;
    if (redirected)
        redirected(&entry);
    else
        fputs(entry.text, stderr);
    mr_arena_free(&arena);
}

void mr_log_error(mr_log_level level, const mr_error *err)
{
    write_out(level, MR_WARNING_EVENT, err->what, err, NULL);
}

void mr_log_warning(mr_warning_kind kind, const mr_error *warning)
{
    write_out(MR_LOG_WARNING, kind, warning->what, warning, NULL);
}

void mr_log(mr_log_level level, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    write_out(level, MR_WARNING_EVENT, text, &(mr_error){ 0 }, NULL);
}

void mr_log_recovery(const char *service, const char *subject)
{
    char text[1024];
    snprintf(text, sizeof text, "%s answers again for %s", service, subject);
    write_out(MR_LOG_NOTE, MR_WARNING_EVENT, text, &(mr_error){ 0 }, subject);
}
