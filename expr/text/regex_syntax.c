#include "expr/text/regex_syntax.h"

#include <ctype.h>

#include "expr/text/utf8.h"

#define OTHER_LINE_ENDS "\\x{85}\\x{2028}\\x{2029}"
#define LINE_END "(?:(?<!\\r)\\n|[\\r" OTHER_LINE_ENDS "])"
#define WORD "[\\p{L}\\p{Nd}\\p{Mn}_]" /* For \b, Java 17 takes the letters of every script. */
#define INSIDE_OR_OUTSIDE_WORD "(?<=" WORD ")(?=" WORD ")|(?<!" WORD ")(?!" WORD ")"

enum { UNBOUNDED = 1 << 20, LOOKBEHIND_LENGTHS_MAX = 32, SOURCE_SIZE_MAX = 1 << 20 };

/* How many characters a piece can match. */
typedef struct {
    int64_t least, most;
} width;

typedef struct {
    mr_regex_reader reader;
    mr_regex_translation *result;
    mr_buf fixed_text;
    size_t item_count, literal_count;
    int highest_reference, lookbehind_count;
    mr_buf subroutines;
} translator;

int mr_regex_find_name(const mr_regex_translation *translation, mr_bytes name)
{
    for (int i = 0; i < translation->group_count; i++)
        if (translation->group_names[i] && mr_bytes_equal(mr_bytes_of(translation->group_names[i]), name))
            return i + 1;
    return -1;
}

static bool is_digit(int32_t c)
{
    return c >= '0' && c <= '9';
}

static const char *read_name(mr_regex_reader *r)
{
    mr_buf name = { .arena = r->arena };
    for (int32_t c; (c = mr_regex_peek(r)) > 0 && c < 128 && (name.size ? isalnum(c) : isalpha(c)); r->at++)
        mr_buf_byte(&name, (char)c);
    if (!name.size || !mr_regex_accept(r, '>'))
        mr_regex_refuse(r, "A group's name must be a letter, then letters and digits, between < and >");
    return mr_buf_string(&name);
}

static width put_reference(translator *t, mr_buf *out, int32_t letter)
{
    mr_regex_reader *r = &t->reader;
    int group = letter - '0';
    if (letter == 'k')
        group = mr_regex_accept(r, '<') ? mr_regex_find_name(t->result, mr_bytes_of(read_name(r))) : -1;
    else
        while (is_digit(mr_regex_peek(r)) && group * 10 + mr_regex_peek(r) - '0' <= t->result->group_count)
            group = group * 10 + mr_regex_take(r) - '0';
    if (group < 0)
        mr_regex_refuse(r, "\\k names no earlier group");
    t->highest_reference = MR_MAX(t->highest_reference, group);
    mr_buf_printf(out, "(?%s:\\g{%d})", r->flags.any_case ? "i" : "", group);
    return (width){ 0, UNBOUNDED };
}

static const char *end_anchor(const mr_regex_flags *flags, bool multiline)
{
    if (flags->unix_lines)
        return multiline ? "(?=\\n|\\z)" : "(?=\\n?\\z)";
    return multiline ? "(?=" LINE_END "|\\z)" : "(?=\\z|\\r\\n\\z|" LINE_END "\\z)";
}

static const char *start_anchor(const mr_regex_flags *flags)
{
    if (!flags->multiline)
        return "\\A";
    return flags->unix_lines ? "(?!\\z|(?<=[^\\n]))" : "(?!\\z|(?<=[^\\n\\r" OTHER_LINE_ENDS "])|(?<=\\r)\\n)";
}

static width put_anchor(mr_buf *out, const char *anchor)
{
    mr_buf_printf(out, "(?:%s)", anchor);
    return (width){ 0, 0 };
}

static void note_literal(translator *t, int32_t c)
{
    if (c >= 0 && !t->reader.flags.any_case) {
        mr_utf8_append(&t->fixed_text, c);
        t->literal_count++;
    }
}

static width put_escape(translator *t, mr_buf *out)
{
    static const char *const anchors[128] = {
        ['A'] = "\\A",
        ['z'] = "\\z",
        ['G'] = "\\G",
        ['b'] = "(?!" INSIDE_OR_OUTSIDE_WORD ")",
        ['B'] = "(?=" INSIDE_OR_OUTSIDE_WORD ")",
    };
    int32_t letter = mr_regex_take_raw(&t->reader);
    if (letter == 'Z' || (letter > 0 && letter < 128 && anchors[letter]))
        return put_anchor(out, letter == 'Z' ? end_anchor(&t->reader.flags, false) : anchors[letter]);
    if (letter == 'k' || (is_digit(letter) && letter != '0'))
        return put_reference(t, out, letter);
    if (letter == 'R' || letter == 'X') {
        mr_buf_text(out, letter == 'R' ? "(?:\\r\\n|\\v)" : "\\X");
        return (width){ 1, letter == 'R' ? 2 : UNBOUNDED };
    }
    note_literal(t, mr_regex_put_escape(&t->reader, out, letter));
    return (width){ 1, 1 };
}

static void read_flags(mr_regex_reader *r)
{
    mr_regex_flags *f = &r->flags;
    bool canonical; /* Java takes (?c), and here it changes nothing. */
    bool *const by_letter[128] = {
        ['i'] = &f->any_case, ['u'] = &f->unicode_case, ['U'] = &f->unicode_classes, ['m'] = &f->multiline,
        ['s'] = &f->dot_all,  ['d'] = &f->unix_lines,   ['x'] = &f->comments,        ['c'] = &canonical,
    };
    for (bool on = true;; r->at++) {
        int32_t c = mr_regex_peek(r);
        if (c == '-' && on)
            on = false;
        else if (c > 0 && c < 128 && by_letter[c])
            *by_letter[c] = on;
        else
            return;
        if (c == 'U')
            f->unicode_case = on;
    }
}

static width put_alternatives(translator *t, mr_buf *out);

/* PCRE2 looks behind only by a fixed length. For any other, one callout marks where the lookbehind must end. Then the
 * body is matched forwards from each place where it could start, and a second callout checks that it ends at the mark.
 * A few places are listed. Many are reached by a subroutine that steps back and calls itself, which loses captures. */
static void put_lookbehind(translator *t, mr_buf *out, char sign)
{
    mr_regex_reader *r = &t->reader;
    int groups_before = t->result->group_count;
    mr_buf source = { .arena = r->arena };
    width w = put_alternatives(t, &source);
    const char *body = mr_buf_string(&source);
    if (w.least == w.most) {
        mr_buf_printf(out, "(?<%c%s", sign, body);
        return;
    }
    int slot = t->lookbehind_count++;
    t->result->has_callouts = true;
    bool listed = w.most - w.least < LOOKBEHIND_LENGTHS_MAX;
    if (slot >= MR_REGEX_LOOKBEHINDS_MAX || (!listed && t->result->group_count > groups_before)) {
        mr_regex_refuse(r, "Too many lookbehinds vary in length, or one that varies widely holds a capturing group");
        return;
    }
    body = mr_arena_format(r->arena, "(?:%s)(?C%d)", body, MR_CALLOUT_CHECK + slot);
    mr_buf_printf(out, "(?%c(?C%d)(?|", sign, MR_CALLOUT_MARK + slot);
    if (listed) {
        for (int64_t length = w.least; length <= w.most && out->size <= SOURCE_SIZE_MAX; length++)
            mr_buf_printf(out, "%s(?<=(?=%s)[\\s\\S]{%" PRId64 "})", length > w.least ? "|" : "", body, length);
    } else {
        mr_buf_printf(out, "(?&back%d)", slot);
        mr_buf_printf(&t->subroutines, "(?<back%d>(?=%s)|(?<=(?=(?&back%d))[\\s\\S]))", slot, body, slot);
    }
    mr_buf_byte(out, ')');
}

static width put_capture(translator *t, mr_buf *out, const char *name)
{
    mr_regex_translation *result = t->result;
    if (name && mr_regex_find_name(result, mr_bytes_of(name)) > 0)
        mr_regex_refuse(&t->reader, "Two groups have the same name");
    if (result->group_count == MR_REGEX_GROUPS_MAX)
        mr_regex_refuse(&t->reader, "There are too many capturing groups");
    MR_ARENA_PUSH(t->reader.arena, result->group_names, result->group_count, name);
    mr_buf_byte(out, '(');
    return put_alternatives(t, out);
}

/* After "(?". Leaves the last parenthesis to the caller. */
static width put_special_group(translator *t, mr_buf *out)
{
    mr_regex_reader *r = &t->reader;
    bool behind = mr_regex_accept(r, '<');
    int32_t kind = mr_regex_peek(r);
    if (behind && kind != '=' && kind != '!')
        return put_capture(t, out, read_name(r));
    if (kind != '=' && kind != '!' && kind != '>') {
        read_flags(r);
        if ((kind = mr_regex_peek(r)) != ':')
            mr_regex_refuse(r, "\"(?\" starts no group or flag that Java knows");
    }
    mr_regex_take(r);
    if (behind) {
        put_lookbehind(t, out, (char)kind);
        return (width){ 0, 0 };
    }
    mr_buf_printf(out, "(?%c", kind);
    width w = put_alternatives(t, out);
    return kind == '=' || kind == '!' ? (width){ 0, 0 } : w;
}

static width put_group(translator *t, mr_buf *out)
{
    mr_regex_reader *r = &t->reader;
    mr_regex_flags outer = r->flags;
    if (++r->depth > MR_REGEX_DEPTH_MAX)
        mr_regex_refuse(r, "Groups are nested too deep");
    width w = mr_regex_accept(r, '?') ? put_special_group(t, out) : put_capture(t, out, NULL);
    if (!mr_regex_accept(r, ')'))
        mr_regex_refuse(r, "A group is not closed");
    mr_buf_byte(out, ')');
    r->depth--;
    r->flags = outer;
    return w;
}

/* As (?i), which holds to the end of the group around it. */
static bool accept_flags(mr_regex_reader *r)
{
    mr_regex_reader before = *r;
    if (mr_regex_accept(r, '(') && mr_regex_accept(r, '?')) {
        read_flags(r);
        if (mr_regex_accept(r, ')'))
            return true;
    }
    *r = before;
    return false;
}

static width put_item(translator *t, mr_buf *out)
{
    mr_regex_reader *r = &t->reader;
    t->item_count++;
    if (mr_regex_peek(r) == '{') /* Java lets a count follow nothing. */
        return put_anchor(out, "");
    int32_t c = mr_regex_take(r);
    switch (c) {
    case '(':
        return put_group(t, out);
    case '\\':
        return put_escape(t, out);
    case '^':
        return put_anchor(out, start_anchor(&r->flags));
    case '$':
        return put_anchor(out, end_anchor(&r->flags, r->flags.multiline));
    case '[':
        mr_regex_put_class(r, out);
        break;
    case '.':
        mr_buf_text(out, r->flags.dot_all ? "(?s:.)" : r->flags.unix_lines ? "[^\\n]" : "[^\\n\\r" OTHER_LINE_ENDS "]");
        break;
    case '*':
    case '+':
    case '?':
        mr_regex_refuse(r, "There is nothing to repeat");
        break;
    default:
        mr_regex_put_literal(r, out, c & ~MR_REGEX_QUOTED);
        note_literal(t, c & ~MR_REGEX_QUOTED);
    }
    return (width){ 1, 1 };
}

static int64_t read_count(mr_regex_reader *r, int64_t if_absent)
{
    int64_t count = is_digit(mr_regex_peek(r)) ? 0 : if_absent;
    for (; is_digit(mr_regex_peek(r)); r->at++)
        count = MR_MIN(count * 10 + r->text[r->at] - '0', UNBOUNDED - 1);
    return count;
}

static width put_quantifier(translator *t, mr_buf *out, width item)
{
    mr_regex_reader *r = &t->reader;
    int32_t c = mr_regex_peek(r);
    if (c != '?' && c != '*' && c != '+' && c != '{')
        return item;
    r->at++;
    t->item_count++;
    width times = { c == '+', c == '?' ? 1 : UNBOUNDED };
    if (c == '{') {
        times.least = read_count(r, -1);
        times.most = mr_regex_accept(r, ',') ? read_count(r, UNBOUNDED) : times.least;
        if (times.least < 0 || times.most < times.least || !mr_regex_accept(r, '}'))
            mr_regex_refuse(r, "A count must be written {n}, {n,} or {n,m}, with n no more than m");
    }
    mr_buf_printf(out, times.most == UNBOUNDED ? "{%" PRId64 ",}" : "{%" PRId64 ",%" PRId64 "}", times.least,
                  times.most);
    if (mr_regex_peek(r) == '?' || mr_regex_peek(r) == '+')
        mr_buf_byte(out, (char)mr_regex_take(r));
    return (width){ item.least * times.least, item.most * times.most };
}

static width put_sequence(translator *t, mr_buf *out)
{
    mr_regex_reader *r = &t->reader;
    width sum = { 0, 0 };
    for (int32_t c; (c = mr_regex_peek(r)) != MR_REGEX_END && c != '|' && c != ')';) {
        if (accept_flags(r))
            continue;
        width w = put_quantifier(t, out, put_item(t, out));
        sum = (width){ MR_MIN(sum.least + w.least, UNBOUNDED - 1), MR_MIN(sum.most + w.most, UNBOUNDED) };
        if (out->size > SOURCE_SIZE_MAX)
            mr_regex_refuse(r, "It is too large");
    }
    return sum;
}

static width put_alternatives(translator *t, mr_buf *out)
{
    width all = put_sequence(t, out);
    while (mr_regex_accept(&t->reader, '|')) {
        t->item_count++;
        mr_buf_byte(out, '|');
        width w = put_sequence(t, out);
        all = (width){ MR_MIN(all.least, w.least), MR_MAX(all.most, w.most) };
    }
    return all;
}

/* Drops each \Q and \E, and marks what stood between them. Returns the new count. */
static size_t mark_quoted(int32_t *text, size_t count)
{
    size_t kept = 0;
    bool quoted = false;
    for (size_t i = 0; i < count; i++) {
        bool escapes = text[i] == '\\' && i + 1 < count;
        if (escapes && text[i + 1] == (quoted ? 'E' : 'Q')) {
            quoted = !quoted;
            i++;
            continue;
        }
        if (escapes && !quoted)
            text[kept++] = text[i++];
        text[kept++] = text[i] | (quoted ? MR_REGEX_QUOTED : 0);
    }
    return kept;
}

const char *mr_regex_translate(mr_arena *arena, mr_bytes pattern, mr_regex_translation *out)
{
    if (pattern.size > MR_REGEX_SIZE_MAX)
        return mr_arena_format(arena, "It is longer than %d bytes.", MR_REGEX_SIZE_MAX);
    size_t count;
    int32_t *text = mr_utf8_decode_all(arena, pattern, &count);
    translator t = { .reader = { arena, text, mark_quoted(text, count) },
                     .result = out,
                     .fixed_text.arena = arena,
                     .subroutines.arena = arena };
    mr_buf source = { .arena = arena };
    put_alternatives(&t, &source);
    if (mr_regex_accept(&t.reader, ')'))
        mr_regex_refuse(&t.reader, "A parenthesis closes no group");
    /* Java lets a reference name a group that does not exist, and it never matches. */
    if (t.subroutines.size || t.highest_reference > out->group_count) {
        mr_buf_text(&source, "(?(DEFINE)");
        for (int group = out->group_count; group < t.highest_reference; group++)
            mr_buf_text(&source, "()");
        mr_buf_printf(&source, "%s)", mr_buf_string(&t.subroutines));
    }
    out->source = mr_buf_string(&source);
    if (t.literal_count == t.item_count)
        out->fixed_text = mr_buf_bytes(&t.fixed_text);
    return t.reader.problem;
}
