#include "expr/text/utf8.h"

#include <strings.h>
#include <utf8proc.h>

size_t mr_bytes_find(mr_bytes text, size_t from, mr_bytes needle)
{
    if (from > text.size || needle.size > text.size - from)
        return SIZE_MAX;
    if (!needle.size)
        return from;
    const char *found = memmem(text.data + from, text.size - from, needle.data, needle.size);
    return found ? (size_t)(found - text.data) : SIZE_MAX;
}

bool mr_bytes_among(mr_bytes text, const char *words)
{
    for (size_t size; (size = strcspn(words, "|")); words += size + (words[size] == '|'))
        if (size == text.size && strncasecmp(words, text.data, size) == 0)
            return true;
    return false;
}

/* How many ASCII bytes start at `at`, up to `most`. */
static inline size_t ascii_run(mr_bytes text, size_t at, size_t most)
{
    size_t end = at + MR_MIN(most, text.size - at), next = at;
    for (uint64_t word; end - next >= sizeof word; next += sizeof word) {
        memcpy(&word, text.data + next, sizeof word);
        if (word & UINT64_C(0x8080808080808080))
            break;
    }
    while (next < end && !(text.data[next] & 0x80))
        next++;
    return next - at;
}

bool mr_utf8_is_ascii(mr_bytes text)
{
    return ascii_run(text, 0, SIZE_MAX) == text.size;
}

bool mr_utf8_is_valid(mr_bytes text)
{
    for (size_t at = 0; (at += ascii_run(text, at, SIZE_MAX)) < text.size;)
        if (mr_utf8_decode(text, &at) == MR_MALFORMED)
            return false;
    return true;
}

size_t mr_utf8_count(mr_bytes text)
{
    size_t count = ascii_run(text, 0, SIZE_MAX);
    for (size_t at = count; at < text.size; at += mr_utf8_step(text, at))
        count++;
    return count;
}

size_t mr_utf8_skip(mr_bytes text, size_t at, size_t count)
{
    if (count >= text.size - at)
        return text.size;
    size_t run = ascii_run(text, at, count);
    for (at += run, count -= run; count && at < text.size; count--)
        at += mr_utf8_step(text, at);
    return at;
}

mr_bytes mr_substring(mr_bytes text, bool in_bytes, int64_t position, int64_t count)
{
    int64_t start = position - (position > 0);
    if (position < 0)
        start += (int64_t)(in_bytes ? text.size : mr_utf8_count(text));
    size_t skipped = MR_MAX(start, 0), kept = MR_MAX(start + count - (int64_t)skipped, 0);
    if (in_bytes)
        return mr_bytes_slice(text, skipped, MR_MIN(skipped + kept, text.size));
    size_t from = mr_utf8_skip(text, 0, skipped);
    return mr_bytes_slice(text, from, mr_utf8_skip(text, from, kept));
}

int32_t mr_utf8_decode(mr_bytes text, size_t *at)
{
    unsigned char lead = text.data[(*at)++];
    if (lead < 0x80)
        return lead;
    if (lead < 0xC2 || lead > 0xF4)
        return MR_MALFORMED;
    int more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    int32_t code_point = lead & (0x3F >> more);
    /* The second byte's range shuts out overlong forms and what lies past U+10FFFF. */
    unsigned char least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80, most = lead == 0xF4 ? 0x8F : 0xBF;
    for (; more; more--, least = 0x80, most = 0xBF) {
        unsigned char next = *at < text.size ? text.data[*at] : 0;
        if (next < least || next > most)
            return MR_MALFORMED;
        code_point = code_point << 6 | (next & 0x3F);
        ++*at;
    }
    return utf8proc_codepoint_valid(code_point) ? code_point : MR_MALFORMED;
}

int32_t *mr_utf8_decode_all(mr_arena *arena, mr_bytes text, size_t *count)
{
    int32_t *code_points = mr_arena_alloc(arena, text.size * sizeof *code_points);
    *count = 0;
    for (size_t at = 0; at < text.size;) {
        int32_t code_point = mr_utf8_decode(text, &at);
        code_points[(*count)++] = code_point == MR_MALFORMED ? MR_REPLACEMENT_CHARACTER : code_point;
    }
    return code_points;
}

void mr_utf8_append(mr_buf *out, int32_t code_point)
{
    utf8proc_uint8_t *room = (utf8proc_uint8_t *)mr_buf_reserve(out, 4);
    out->size += utf8proc_encode_char(code_point == MR_MALFORMED ? MR_REPLACEMENT_CHARACTER : code_point, room);
}

mr_bytes mr_utf8_repair(mr_arena *arena, mr_bytes text)
{
    if (MR_LIKELY(mr_utf8_is_valid(text)))
        return text;
    mr_buf repaired = { .arena = arena };
    for (size_t at = 0; at < text.size;)
        mr_utf8_append(&repaired, mr_utf8_decode(text, &at));
    return mr_buf_bytes(&repaired);
}
