#include "cli/bench/payload.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "expr/convert.h"
#include "expr/time/time.h"

enum { PAD_BYTES_MAX = 1 << 20, ID_DIGITS_MAX = 18 };

typedef enum { TEXT, ID, REMAINDER, QUOTIENT, RANDOM, PAD, NOW, NOW_MS } part_kind;

typedef struct {
    part_kind kind;
    mr_bytes text;
    int64_t number;
} part;

struct mr_payload {
    part *parts;
    uint32_t count;
};

static const struct {
    const char *name;
    int64_t number_max; /* 0 if no number follows the name. */
} placeholders[] = {
    [ID] = { "id" },
    [REMAINDER] = { "id%", INT64_MAX },
    [QUOTIENT] = { "id/", INT64_MAX },
    [RANDOM] = { "random:", INT64_MAX },
    [PAD] = { "pad:", PAD_BYTES_MAX },
    [NOW] = { "now" },
    [NOW_MS] = { "now_ms" },
};

static bool read_placeholder(const char *name, part *out)
{
    for (out->kind = ID; out->kind < MR_COUNT(placeholders); out->kind++) {
        size_t size = strlen(placeholders[out->kind].name);
        int64_t number_max = placeholders[out->kind].number_max;
        if (strncmp(name, placeholders[out->kind].name, size) == 0 &&
            (number_max ? mr_parse_int(name + size, &out->number) && out->number > 0 && out->number <= number_max
                        : !name[size]))
            return true;
    }
    return false;
}

const mr_payload *mr_payload_compile(mr_arena *arena, const char *flag, mr_bytes template, mr_error *err)
{
    mr_payload *payload = MR_ARENA_NEW(arena, mr_payload);
    const char *at = template.data, *end = at + template.size;
    for (const char *open; (open = memmem(at, (size_t)(end - at), "{{", 2));) {
        const char *close = memmem(open, (size_t)(end - open), "}}", 2);
        const char *name = mr_arena_string(arena, (mr_bytes){ open + 2, (size_t)((close ? close : end) - open - 2) });
        part placeholder = { 0 };
        if (!close || !read_placeholder(name, &placeholder)) {
            mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "%s has an unknown placeholder \"{{%.40s%s\"", flag, name,
                         close ? "}}" : "");
            mr_error_hint(err, "Use {{id}}, {{id%%N}}, {{id/N}}, {{random:N}}, {{now}}, {{now_ms}}, or {{pad:N}} for "
                               "up to a megabyte of letters.");
            return NULL;
        }
        MR_ARENA_PUSH(arena, payload->parts, payload->count, (part){ TEXT, { at, (size_t)(open - at) } });
        MR_ARENA_PUSH(arena, payload->parts, payload->count, placeholder);
        at = close + 2;
    }
    MR_ARENA_PUSH(arena, payload->parts, payload->count, (part){ TEXT, { at, (size_t)(end - at) } });
    return payload;
}

bool mr_payload_has_id(const mr_payload *payload)
{
    for (uint32_t i = 0; i < payload->count; i++)
        if (payload->parts[i].kind == ID)
            return true;
    return false;
}

/* The number is a hash of the id and the bound, so that a key and a payload can name the same card. */
static int64_t random_below(int64_t bound, int64_t id)
{
    uint64_t bits = ((uint64_t)id + ((uint64_t)bound << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return (int64_t)(((bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 1) % (uint64_t)bound);
}

static void write_part(const part *self, int64_t id, int64_t time_us, mr_buf *out)
{
    switch (self->kind) {
    case TEXT:
        mr_buf_append(out, self->text.data, self->text.size);
        break;
    case ID:
        mr_format_integer(out, id);
        break;
    case REMAINDER:
        mr_format_integer(out, id % self->number);
        break;
    case QUOTIENT:
        mr_format_integer(out, id / self->number);
        break;
    case RANDOM:
        mr_format_integer(out, random_below(self->number, id));
        break;
    case PAD:
        memset(mr_buf_reserve(out, (size_t)self->number), 'x', (size_t)self->number);
        out->size += (size_t)self->number;
        break;
    case NOW:
        mr_time_format_iso(out, &mr_type_timestamp, time_us, mr_zone_utc());
        break;
    case NOW_MS:
        mr_format_integer(out, time_us / MR_US_PER_MS);
        break;
    }
}

void mr_payload_write(const mr_payload *payload, int64_t id, int64_t time_us, mr_buf *out)
{
    out->size = 0;
    for (uint32_t i = 0; i < payload->count; i++)
        write_part(&payload->parts[i], id, time_us, out);
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

bool mr_payload_find_id(mr_bytes text, mr_bytes quoted_name, int64_t *id)
{
    if (!text.data)
        return false;
    const char *at = text.data, *end = at + text.size;
    do {
        if (!(at = memmem(at, (size_t)(end - at), quoted_name.data, quoted_name.size)))
            return false;
        at = skip_spaces(at + quoted_name.size, end);
    } while (at == end || *at != ':');
    at = skip_spaces(at + 1, end);
    at += at < end && *at == '"';
    const char *first = at;
    for (*id = 0; at < end && at - first < ID_DIGITS_MAX && isdigit((unsigned char)*at); at++)
        *id = *id * 10 + (*at - '0');
    return at > first;
}
