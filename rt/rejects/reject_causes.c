#include "rt/rejects/reject_causes.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

typedef struct {
    mr_reject_cause shown;
    mr_buf position, file;
} entry;

struct mr_reject_causes {
    pthread_mutex_t lock;
    mr_arena arena;
    mr_buf scratch;
    entry entries[MR_REJECT_CAUSES_MAX];
    uint32_t count;
};

mr_reject_causes *mr_reject_causes_create(void)
{
    mr_reject_causes *causes = MR_NEW(mr_reject_causes);
    pthread_mutex_init(&causes->lock, NULL);
    return causes;
}

void mr_reject_causes_destroy(mr_reject_causes *causes)
{
    for (uint32_t i = 0; i < causes->count; i++) {
        mr_buf_free(&causes->entries[i].position);
        mr_buf_free(&causes->entries[i].file);
    }
    mr_buf_free(&causes->scratch);
    mr_arena_free(&causes->arena);
    pthread_mutex_destroy(&causes->lock);
    free(causes);
}

static bool follows(const char *text, const char *at, const char *words)
{
    size_t size = strlen(words);
    return (size_t)(at - text) >= size && memcmp(at - size, words, size) == 0;
}

static bool opens_name(const char *text, const char *at)
{
    static const char *const before[] = { "field ", "fields ",   "column ", "table ",
                                          "query ", "function ", "\", ",    "\" or " };
    for (size_t i = 0; *at == '"' && i < MR_COUNT(before); i++)
        if (follows(text, at, before[i]))
            return true;
    return false;
}

void mr_append_without_values(mr_buf *out, const char *message, bool hides_numbers)
{
    for (const char *at = message; *at;) {
        const char *close = opens_name(message, at) ? strchr(at + 1, '"') : NULL;
        size_t size = close ? (size_t)(close + 1 - at) : 1;
        bool starts_word = at == message || at[-1] == ' ' || at[-1] == '-';
        if (!close && (strchr(":\"{[<", *at) || (*at == '\'' && starts_word)))
            break;
        if (hides_numbers && strncmp(at, " at byte ", strlen(" at byte ")) == 0)
            break;
        if (hides_numbers && starts_word && isdigit((unsigned char)*at) && !follows(message, at, "status ") &&
            !follows(message, at, "UTF-")) {
            mr_buf_byte(out, 'N');
            size = strspn(at, "0123456789.");
        } else {
            mr_buf_append(out, at, size);
        }
        at += size;
    }
    while (out->size && out->data[out->size - 1] == ' ')
        out->size--;
}

static entry *entry_for(mr_reject_causes *causes, const char *source, const char *cause)
{
    for (entry *each = causes->entries; each < causes->entries + causes->count; each++)
        if (strcmp(each->shown.cause, cause) == 0 && strcmp(each->shown.source, source) == 0)
            return each;
    if (causes->count < MR_REJECT_CAUSES_MAX) {
        bool is_last = causes->count == MR_REJECT_CAUSES_MAX - 1;
        causes->entries[causes->count++].shown =
            is_last ? (mr_reject_cause){ "", "other causes" }
                    : (mr_reject_cause){ mr_arena_string(&causes->arena, mr_bytes_of(source)),
                                         mr_arena_string(&causes->arena, mr_bytes_of(cause)) };
    }
    return &causes->entries[causes->count - 1];
}

static const char *replace_text(mr_buf *buffer, const char *text)
{
    buffer->size = 0;
    mr_buf_text(buffer, text ? text : "");
    return mr_buf_string(buffer);
}

void mr_reject_causes_add(mr_reject_causes *causes, const mr_rejection *rejection, const char *file)
{
    pthread_mutex_lock(&causes->lock);
    causes->scratch.size = 0;
    mr_append_without_values(&causes->scratch, rejection->why->code ? rejection->why->code : rejection->why->what,
                             true);
    entry *found = entry_for(causes, rejection->source, mr_buf_string(&causes->scratch));
    found->shown.position = replace_text(&found->position, rejection->position);
    found->shown.file = replace_text(&found->file, file);
    found->shown.read_by_query = rejection->read_by_query;
    found->shown.count++;
    found->shown.last_ns = mr_monotonic_ns();
    pthread_mutex_unlock(&causes->lock);
}

static const char *masked(mr_arena *arena, const char *text)
{
    mr_buf copy = { .arena = arena };
    mr_log_append_masked(&copy, text);
    return mr_buf_string(&copy);
}

mr_reject_cause *mr_reject_causes_list(mr_reject_causes *causes, mr_arena *arena, uint32_t *count)
{
    pthread_mutex_lock(&causes->lock);
    *count = causes->count;
    mr_reject_cause *list = MR_ARENA_ARRAY(arena, mr_reject_cause, *count);
    for (uint32_t i = 0; i < *count; i++) {
        const mr_reject_cause *own = &causes->entries[i].shown;
        list[i] = *own;
        list[i].source = masked(arena, own->source);
        list[i].cause = masked(arena, own->cause);
        list[i].position = masked(arena, own->position);
        list[i].file = masked(arena, own->file);
    }
    pthread_mutex_unlock(&causes->lock);
    return list;
}
