#include "expr/text/casing.h"

#include <utf8proc.h>

#include "expr/text/utf8.h"

enum {
    DOTTED_CAPITAL_I = 0x130,
    DOT_ABOVE = 0x307,
    SUBSCRIPT_IOTA = 0x345,
    CAPITAL_IOTA = 0x399,
    CAPITAL_SIGMA = 0x3A3,
    FINAL_SIGMA = 0x3C2,
};

static bool is_cased(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_ignored_by_case(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK || c == '\'' || c == '.' || c == ':' ||
           c == 0xB7 || c == 0x2018 || c == 0x2019;
}

/* Whether the nearest character that counts, going from `at` in steps of `direction`, is a cased letter. */
static bool cased_beside(const int32_t *text, size_t count, size_t at, int direction)
{
    do
        at += direction;
    while (at < count && is_ignored_by_case(text[at]));
    return at < count && is_cased(text[at]);
}

static void put_lower(mr_buf *out, const int32_t *text, size_t count, size_t at)
{
    int32_t c = text[at];
    bool ends_word = c == CAPITAL_SIGMA && cased_beside(text, count, at, -1) && !cased_beside(text, count, at, 1);
    mr_utf8_append(out, ends_word ? FINAL_SIGMA : utf8proc_tolower(c));
    if (c == DOTTED_CAPITAL_I)
        mr_utf8_append(out, DOT_ABOVE);
}

/* utf8proc has no table of the capitals that take several characters. They are the capitals of the case folding. */
static void put_capital(mr_buf *out, int32_t c, bool title)
{
    int32_t parts[4];
    int boundary = 0;
    ptrdiff_t count = utf8proc_decompose_char(c, parts, MR_COUNT(parts), UTF8PROC_CASEFOLD, &boundary);
    bool has_iota = count > 1 && utf8proc_toupper(parts[count - 1]) == CAPITAL_IOTA;
    if (count < 2 || utf8proc_category(c) == UTF8PROC_CATEGORY_LU ||
        (title && has_iota && is_cased(c) && utf8proc_category(utf8proc_totitle(c)) == UTF8PROC_CATEGORY_LT)) {
        mr_utf8_append(out, title ? utf8proc_totitle(c) : utf8proc_toupper(c));
        return;
    }
    bool raise = true;
    for (ptrdiff_t i = 0; i < count; i++) {
        mr_utf8_append(out, raise                        ? utf8proc_toupper(parts[i])
                            : has_iota && i == count - 1 ? SUBSCRIPT_IOTA
                                                         : parts[i]);
        raise &= !title || !is_cased(parts[i]);
    }
}

static mr_bytes change_ascii(mr_arena *arena, mr_bytes text, mr_casing casing)
{
    char *changed = mr_arena_alloc(arena, text.size);
    for (size_t i = 0; i < text.size; i++) {
        bool raise = casing == MR_CASE_UPPER || (casing == MR_CASE_TITLE && (i == 0 || text.data[i - 1] == ' '));
        changed[i] = (char)(text.data[i] ^ ((unsigned char)(text.data[i] - (raise ? 'a' : 'A')) < 26 ? 32 : 0));
    }
    return (mr_bytes){ changed, text.size };
}

mr_bytes mr_change_case(mr_arena *arena, mr_bytes text, mr_casing casing)
{
    if (mr_utf8_is_ascii(text))
        return change_ascii(arena, text, casing);
    size_t count;
    const int32_t *characters = mr_utf8_decode_all(arena, text, &count);
    mr_buf changed = { .arena = arena };
    mr_buf_reserve(&changed, text.size);
    for (size_t i = 0; i < count; i++) {
        if (casing == MR_CASE_UPPER || (casing == MR_CASE_TITLE && (i == 0 || characters[i - 1] == ' ')))
            put_capital(&changed, characters[i], casing == MR_CASE_TITLE);
        else
            put_lower(&changed, characters, count, i);
    }
    return mr_buf_bytes(&changed);
}
