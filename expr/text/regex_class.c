/* expr/text/regex_class.c: the parts of a Java regular expression that match one character. */
#include <ctype.h>
#include <strings.h>

#include "base/encoding.h"
#include "expr/text/regex_syntax.h"

#define UNICODE_WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\x{200C}\\x{200D}"
#define UNICODE_GRAPH "\\p{L}\\p{M}\\p{N}\\p{P}\\p{S}\\p{Cf}\\p{Co}"

enum { SURROGATE_FIRST = 0xD800, LOW_SURROGATE_FIRST = 0xDC00, SURROGATE_LAST = 0xDFFF, CODE_POINT_MAX = 0x10FFFF };

typedef struct {
    const char *name;
    const char *members; /* As they stand between brackets. */
    const char *unicode_members;
} named_set;

static const named_set posix_sets[] = {
    { "Lower", "a-z", "\\p{Lowercase}" },
    { "Upper", "A-Z", "\\p{Uppercase}" },
    { "ASCII", "\\x00-\\x7F", "\\x00-\\x7F" },
    { "Alpha", "a-zA-Z", "\\p{Alphabetic}" },
    { "Digit", "\\d", "\\p{Nd}" },
    { "Alnum", "a-zA-Z0-9", "\\p{Alphabetic}\\p{Nd}" },
    { "Punct", "[:punct:]", "\\p{P}" },
    { "Graph", "!-~", UNICODE_GRAPH },
    { "Print", " -~", UNICODE_GRAPH "\\p{Zs}" },
    { "Blank", " \\t", "\\t\\p{Zs}" },
    { "Cntrl", "\\x00-\\x1F\\x7F", "\\p{Cc}" },
    { "XDigit", "0-9a-fA-F", "\\p{Nd}\\p{Hex_Digit}" },
    { "Space", "\\s", "\\p{White_Space}" },
    { 0 },
};

static const named_set java_sets[] = {
    { "javaLowerCase", "\\p{Lowercase}" },
    { "javaUpperCase", "\\p{Uppercase}" },
    { "javaTitleCase", "\\p{Lt}" },
    { "javaAlphabetic", "\\p{Alphabetic}" },
    { "javaIdeographic", "\\p{Ideographic}" },
    { "javaDigit", "\\p{Nd}" },
    { "javaLetter", "\\p{L}" },
    { "javaLetterOrDigit", "\\p{L}\\p{Nd}" },
    { "javaSpaceChar", "\\p{Z}" },
    { "javaISOControl", "\\p{Cc}" },
    { "javaDefined", "\\P{Cn}" },
    { "javaWhitespace",
      "\\t-\\r\\x1C- \\x{1680}\\x{2000}-\\x{2006}\\x{2008}-\\x{200A}\\x{2028}\\x{2029}\\x{205F}\\x{3000}" },
    { "LC", "\\p{L&}" },
    { "LD", "\\p{L}\\p{Nd}" },
    { "L1", "\\x00-\\xFF" },
    { "all", "\\s\\S" },
    { 0 },
};

/* After "Is". PCRE2 knows the scripts, and the other properties, by the same names. */
static const named_set properties[] = {
    { "Letter", "\\p{L}" },
    { "Titlecase", "\\p{Lt}" },
    { "Punctuation", "\\p{P}" },
    { "Control", "\\p{Cc}" },
    { "Assigned", "\\P{Cn}" },
    { "Word", UNICODE_WORD },
    { "Alphabetic", "\\p{Alphabetic}" },
    { "Ideographic", "\\p{Ideographic}" },
    { "Lowercase", "\\p{Lowercase}" },
    { "Uppercase", "\\p{Uppercase}" },
    { "WhiteSpace", "\\p{White_Space}" },
    { "HexDigit", "\\p{Nd}\\p{Hex_Digit}" },
    { "JoinControl", "\\p{Join_Control}" },
    { 0 },
};

static const named_set blocks[] = {
    { "BasicLatin", "\\x00-\\x7F" },
    { "Latin1Supplement", "\\x80-\\xFF" },
    { "LatinExtendedA", "\\x{100}-\\x{17F}" },
    { "LatinExtendedB", "\\x{180}-\\x{24F}" },
    { "CombiningDiacriticalMarks", "\\x{300}-\\x{36F}" },
    { "Greek", "\\x{370}-\\x{3FF}" },
    { "Cyrillic", "\\x{400}-\\x{4FF}" },
    { "Hebrew", "\\x{590}-\\x{5FF}" },
    { "Arabic", "\\x{600}-\\x{6FF}" },
    { "Devanagari", "\\x{900}-\\x{97F}" },
    { "Thai", "\\x{E00}-\\x{E7F}" },
    { "GeneralPunctuation", "\\x{2000}-\\x{206F}" },
    { "CurrencySymbols", "\\x{20A0}-\\x{20CF}" },
    { "Hiragana", "\\x{3040}-\\x{309F}" },
    { "Katakana", "\\x{30A0}-\\x{30FF}" },
    { "CJKUnifiedIdeographs", "\\x{4E00}-\\x{9FFF}" },
    { "HangulSyllables", "\\x{AC00}-\\x{D7AF}" },
    { "Emoticons", "\\x{1F600}-\\x{1F64F}" },
    { 0 },
};

/* A union: of what one pair of PCRE2's brackets can hold, and of other items, each with a bar in front. */
typedef struct {
    mr_buf members, others;
} char_set;

static char_set empty_set(const mr_regex_reader *r)
{
    return (char_set){ { .arena = r->arena }, { .arena = r->arena } };
}

static void put_set(const mr_regex_reader *r, mr_buf *out, char_set *set, bool negated)
{
    const char *members = mr_buf_string(&set->members), *others = mr_buf_string(&set->others);
    const char *open = r->flags.any_case && r->flags.unicode_case ? "(?i:" : "";
    if (!*members && !*others)
        mr_buf_text(out, negated ? "[\\s\\S]" : "[^\\s\\S]");
    else if (!*others)
        mr_buf_printf(out, "%s[%s%s]%s", open, negated ? "^" : "", members, *open ? ")" : "");
    else
        mr_buf_printf(out, "%s%s[%s]%s%s)%s", negated ? "(?:(?!" : "(?>", open, *members ? members : "^\\s\\S",
                      *open ? ")" : "", others, negated ? "[\\s\\S])" : "");
}

static void add_span(char_set *set, int32_t first, int32_t last)
{
    if (first <= last)
        mr_buf_printf(&set->members, first < last ? "\\x{%X}-\\x{%X}" : "\\x{%X}", first, last);
}

static void add_range(const mr_regex_reader *r, char_set *set, int32_t first, int32_t last)
{
    add_span(set, first, MR_MIN(last, SURROGATE_FIRST - 1));
    add_span(set, MR_MAX(first, SURROGATE_LAST + 1), last);
    if (r->flags.any_case) {
        add_span(set, MR_MAX(first, 'a') - 32, MR_MIN(last, 'z') - 32);
        add_span(set, MR_MAX(first, 'A') + 32, MR_MIN(last, 'Z') + 32);
    }
}

static void add_members(char_set *set, const char *members, bool negated)
{
    mr_buf_printf(negated ? &set->others : &set->members, negated ? "|[^%s]" : "%s", members);
}

static const named_set *find_set(const named_set *sets, const char *name, int (*compare)(const char *, const char *))
{
    while (sets->name && compare(sets->name, name) != 0)
        sets++;
    return sets->name ? sets : NULL;
}

/* Spaces, hyphens and underscores do not count in the names of Unicode's blocks and properties. */
static int compare_loosely(const char *known, const char *name)
{
    for (; *name; name++)
        if (!strchr(" -_", *name) && tolower((unsigned char)*name) != tolower((unsigned char)*known++))
            return 1;
    return *known;
}

static const char *find_category(const mr_regex_reader *r, const char *name)
{
    const named_set *set = find_set(posix_sets, name, strcmp);
    if (set)
        return r->flags.unicode_classes ? set->unicode_members : set->members;
    if ((set = find_set(java_sets, name, strcmp)))
        return set->members;
    bool is_category = *name && strchr("LMNPSZC", *name) && (!name[1] || (islower((unsigned char)name[1]) && !name[2]));
    return is_category ? mr_arena_format(r->arena, "\\p{%s}", name) : NULL;
}

static const char *after_prefix(const char *name, const char *short_prefix, const char *long_prefix)
{
    if (strncasecmp(name, short_prefix, strlen(short_prefix)) == 0)
        return name + strlen(short_prefix);
    return strncasecmp(name, long_prefix, strlen(long_prefix)) == 0 ? name + strlen(long_prefix) : NULL;
}

static const char *find_property(const mr_regex_reader *r, const char *name)
{
    const named_set *set;
    const char *rest = strncmp(name, "In", 2) == 0 ? name + 2 : after_prefix(name, "blk=", "block=");
    if (rest)
        return (set = find_set(blocks, rest, compare_loosely)) ? set->members : NULL;
    if ((rest = after_prefix(name, "sc=", "script=")))
        return mr_arena_format(r->arena, "\\p{sc:%s}", rest);
    if ((rest = after_prefix(name, "gc=", "general_category=")) || strncmp(name, "Is", 2) != 0)
        return find_category(r, rest ? rest : name);
    if ((set = find_set(properties, name + 2, compare_loosely)))
        return set->members;
    if ((set = find_set(posix_sets, name + 2, strcasecmp)))
        return set->unicode_members;
    return (rest = find_category(r, name + 2)) ? rest : mr_arena_format(r->arena, "\\p{sc:%s}", name + 2);
}

/* Without regard to case, a class of letters of one case takes them all. */
static const char *widen_case(const char *members)
{
    static const char *const one_case[] = { "\\p{Lu}", "\\p{Ll}", "\\p{Lt}", "\\p{Lowercase}", "\\p{Uppercase}" };
    for (size_t i = 0; i < MR_COUNT(one_case); i++)
        if (strcmp(members, one_case[i]) == 0)
            return "\\p{L&}";
    return strcasecmp(members, "a-z") == 0 ? "a-zA-Z" : members;
}

static void add_property(mr_regex_reader *r, char_set *set, bool negated)
{
    mr_buf name = { .arena = r->arena };
    bool braced = mr_regex_accept(r, '{'), plain = true;
    do {
        int32_t c = mr_regex_take(r);
        plain = c > 0 && c < 128 && (isalnum(c) || strchr(" -_=", c));
        mr_buf_byte(&name, (char)c);
    } while (plain && braced && !mr_regex_accept(r, '}'));
    const char *members = plain ? find_property(r, mr_buf_string(&name)) : NULL;
    if (members)
        add_members(set, r->flags.any_case ? widen_case(members) : members, negated);
    else
        mr_regex_refuse(r, "\\p names no property that millrace knows");
}

static int32_t read_digits(mr_regex_reader *r, int base, int least, int most, int32_t value_max)
{
    int32_t value = 0;
    int count = 0;
    for (int digit; count < most && (digit = mr_hex_value(mr_regex_peek(r))) >= 0 && digit < base &&
                    value * base + digit <= value_max;
         count++, r->at++)
        value = value * base + digit;
    if (count < least)
        mr_regex_refuse(r, "An escape lacks digits");
    return value;
}

static int32_t read_utf16_escape(mr_regex_reader *r)
{
    int32_t unit = read_digits(r, 16, 4, 4, CODE_POINT_MAX);
    size_t after = r->at;
    if (unit >= SURROGATE_FIRST && unit < LOW_SURROGATE_FIRST && mr_regex_accept(r, '\\') && mr_regex_accept(r, 'u')) {
        int32_t low = read_digits(r, 16, 4, 4, CODE_POINT_MAX);
        if (low >= LOW_SURROGATE_FIRST && low <= SURROGATE_LAST)
            return 0x10000 + ((unit - SURROGATE_FIRST) << 10) + low - LOW_SURROGATE_FIRST;
    }
    r->at = after;
    return unit;
}

static int32_t read_character_escape(mr_regex_reader *r, int32_t letter)
{
    static const char controls[128] = { ['t'] = '\t', ['n'] = '\n', ['r'] = '\r', ['f'] = '\f', ['a'] = 7, ['e'] = 27 };
    if (letter == '0')
        return read_digits(r, 8, 1, 3, 0377);
    if (letter == 'u')
        return read_utf16_escape(r);
    if (letter == 'x') {
        if (!mr_regex_accept(r, '{'))
            return read_digits(r, 16, 2, 2, CODE_POINT_MAX);
        int32_t c = read_digits(r, 16, 1, INT32_MAX, CODE_POINT_MAX);
        if (!mr_regex_accept(r, '}'))
            mr_regex_refuse(r, "\\x{ is not closed, or names no character");
        return c;
    }
    if (letter == 'c' && mr_regex_peek(r) != MR_REGEX_END)
        return (mr_regex_take(r) & ~MR_REGEX_QUOTED) ^ 64;
    if (letter >= 128 || (letter >= 0 && !isalnum(letter)))
        return letter & ~MR_REGEX_QUOTED;
    if (letter < 0 || !controls[letter])
        mr_regex_refuse(r, "A backslash starts no escape that millrace knows");
    return letter < 0 ? 0 : controls[letter];
}

/* Returns the code point that the escape names, or else adds its class to the set and returns -1. */
static int32_t read_escape(mr_regex_reader *r, char_set *set, int32_t letter)
{
    int lower = letter > 0 && letter < 128 ? tolower(letter) : '?';
    if (lower == 'p')
        add_property(r, set, letter == 'P');
    else if (r->flags.unicode_classes && strchr("dsw", lower))
        add_members(set, lower == 'd' ? "\\p{Nd}" : lower == 's' ? "\\p{White_Space}" : UNICODE_WORD, letter != lower);
    else if (strchr("dswhv", lower))
        mr_buf_printf(&set->members, "\\%c", letter);
    else
        return read_character_escape(r, letter);
    return -1;
}

static int32_t read_member(mr_regex_reader *r, char_set *set)
{
    int32_t c = mr_regex_take(r);
    if (c == MR_REGEX_END)
        mr_regex_refuse(r, "A character class is not closed");
    return c == '\\' ? read_escape(r, set, mr_regex_take_raw(r)) : c == MR_REGEX_END ? -1 : c & ~MR_REGEX_QUOTED;
}

static int32_t after_next(mr_regex_reader *r)
{
    return r->at + 1 < r->size ? r->text[r->at + 1] : MR_REGEX_END;
}

static void read_range(mr_regex_reader *r, char_set *set)
{
    int32_t first = read_member(r, set), last = first;
    if (first < 0)
        return;
    if (mr_regex_peek(r) == '-' && after_next(r) != ']' && after_next(r) != '[') {
        r->at++;
        last = read_member(r, set);
    }
    if (last < first)
        mr_regex_refuse(r, "A range of characters runs backwards, or ends in a class");
    else
        add_range(r, set, first, last);
}

void mr_regex_put_class(mr_regex_reader *r, mr_buf *out)
{
    if (++r->depth > MR_REGEX_DEPTH_MAX)
        mr_regex_refuse(r, "Classes and groups are nested too deep");
    bool negated = mr_regex_accept(r, '^'), filled = false;
    mr_buf conditions = { .arena = r->arena }; /* A lookahead for each operand of && but the last. */
    char_set set = empty_set(r);
    for (size_t start = r->at; !r->problem && (r->at == start || !mr_regex_accept(r, ']'));) {
        if (mr_regex_peek(r) == '&' && after_next(r) == '&') {
            r->at += 2;
            if (filled && mr_regex_peek(r) != ']') {
                mr_buf_text(&conditions, "(?=");
                put_set(r, &conditions, &set, false);
                mr_buf_byte(&conditions, ')');
                set = empty_set(r);
            }
            filled = false;
            continue;
        }
        filled = true;
        if (mr_regex_accept(r, '[')) {
            mr_buf_byte(&set.others, '|');
            mr_regex_put_class(r, &set.others);
        } else {
            read_range(r, &set);
        }
    }
    r->depth--;
    if (!conditions.size) {
        put_set(r, out, &set, negated);
        return;
    }
    put_set(r, &conditions, &set, false);
    mr_buf_printf(out, negated ? "(?:(?!%s)[\\s\\S])" : "(?:%s)", mr_buf_string(&conditions));
}

void mr_regex_put_literal(mr_regex_reader *r, mr_buf *out, int32_t c)
{
    if (!r->flags.any_case && (c < SURROGATE_FIRST || c > SURROGATE_LAST)) {
        mr_buf_printf(out, "\\x{%X}", c);
        return;
    }
    char_set set = empty_set(r);
    add_range(r, &set, c, c);
    put_set(r, out, &set, false);
}

int32_t mr_regex_put_escape(mr_regex_reader *r, mr_buf *out, int32_t letter)
{
    char_set set = empty_set(r);
    int32_t c = read_escape(r, &set, letter);
    if (c >= 0)
        mr_regex_put_literal(r, out, c);
    else
        put_set(r, out, &set, false);
    return c;
}
