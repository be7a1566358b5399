/* expr/time/pattern.c: compiles a datetime pattern, taking and refusing what Spark does. */
#include "expr/time/pattern.h"

#include <ctype.h>

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum { DIGITS_MAX = 18 };

static const struct {
    char letter;
    const char *const *short_names, *const *full_names;
} named_fields[] = {
    { 'M', NAMES("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
      NAMES("January", "February", "March", "April", "May", "June", "July", "August", "September", "October",
            "November", "December") },
    { 'E', NAMES("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
      NAMES("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday") },
    { 'Q', NAMES("Q1", "Q2", "Q3", "Q4"), NAMES("1st quarter", "2nd quarter", "3rd quarter", "4th quarter") },
    { 'G', NAMES("BC", "AD"), NAMES("Before Christ", "Anno Domini") },
    { 'a', NAMES("AM", "PM"), NULL },
};

const mr_zone_name mr_zone_names[] = {
    { "UTC", "Coordinated Universal Time", "UTC", 0 },
    { "GMT", "Greenwich Mean Time", "GMT", 0 },
    { "BST", "British Summer Time", "Europe/London", 60 },
    { "WET", "Western European Standard Time", "Europe/Lisbon", 0 },
    { "WEST", "Western European Summer Time", "Europe/Lisbon", 60 },
    { "CET", "Central European Standard Time", "Europe/Paris", 60 },
    { "CEST", "Central European Summer Time", "Europe/Paris", 120 },
    { "EET", "Eastern European Standard Time", "Europe/Bucharest", 120 },
    { "EEST", "Eastern European Summer Time", "Europe/Bucharest", 180 },
    { "MSK", "Moscow Standard Time", "Europe/Moscow", 180 },
    { "SAST", "South Africa Standard Time", "Africa/Johannesburg", 120 },
    { "IST", "India Standard Time", "Asia/Kolkata", 330 },
    { "HKT", "Hong Kong Standard Time", "Asia/Hong_Kong", 480 },
    { "SGT", "Singapore Standard Time", "Asia/Singapore", 480 },
    { "JST", "Japan Standard Time", "Asia/Tokyo", 540 },
    { "KST", "Korean Standard Time", "Asia/Seoul", 540 },
    { "AEST", "Australian Eastern Standard Time", "Australia/Sydney", 600 },
    { "AEDT", "Australian Eastern Daylight Time", "Australia/Sydney", 660 },
    { "NZST", "New Zealand Standard Time", "Pacific/Auckland", 720 },
    { "NZDT", "New Zealand Daylight Time", "Pacific/Auckland", 780 },
    { "BRT", "Brasilia Standard Time", "America/Sao_Paulo", -180 },
    { "EST", "Eastern Standard Time", "America/New_York", -300 },
    { "EDT", "Eastern Daylight Time", "America/New_York", -240 },
    { "CST", "Central Standard Time", "America/Chicago", -360 },
    { "CDT", "Central Daylight Time", "America/Chicago", -300 },
    { "CST", "China Standard Time", "Asia/Shanghai", 480 },
    { "MST", "Mountain Standard Time", "America/Denver", -420 },
    { "MDT", "Mountain Daylight Time", "America/Denver", -360 },
    { "PST", "Pacific Standard Time", "America/Los_Angeles", -480 },
    { "PDT", "Pacific Daylight Time", "America/Los_Angeles", -420 },
    { "AKST", "Alaska Standard Time", "America/Anchorage", -540 },
    { "AKDT", "Alaska Daylight Time", "America/Anchorage", -480 },
    { "HST", "Hawaii-Aleutian Standard Time", "Pacific/Honolulu", -600 },
    { 0 },
};

typedef struct {
    mr_arena *arena;
    mr_time_pattern *pattern;
    bool for_parsing;
    bool has_era;
    bool valid_in_spark_2; /* Decides the class of an error. */
    const char *problem;   /* The first problem, as a sentence. */
    const char *code;      /* Of the first problem that has a class of its own. */
    size_t open[MR_PATTERN_DEPTH_MAX], depth;
} compiler;

static void add_step(compiler *c, mr_pattern_step step)
{
    MR_ARENA_PUSH(c->arena, c->pattern->steps, c->pattern->count, step);
}

static void note_problem(compiler *c, const char *problem)
{
    c->problem = c->problem ? c->problem : problem;
}

static size_t longest_run(char letter)
{
    static const char *const by_length[] = { "aF", "dhHkKmsV", "D", "GMLEQqzO", "XxZ", "y", "", "", "S" };
    for (size_t i = 0; i < MR_COUNT(by_length); i++)
        if (strchr(by_length[i], letter))
            return i + 1;
    return 0;
}

static mr_pattern_step step_of_letter(char letter, uint8_t count)
{
    mr_pattern_step step = { .kind = MR_STEP_NUMBER, .letter = letter, .count = count };
    for (size_t i = 0; i < MR_COUNT(named_fields); i++) {
        if (named_fields[i].letter == letter && (count > 2 || !strchr("MQ", letter))) {
            step.kind = MR_STEP_NAME;
            step.names = count == 4 ? named_fields[i].full_names : named_fields[i].short_names;
            return step;
        }
    }
    if (letter == 'O' || (letter == 'Z' && count == 4)) {
        step.kind = MR_STEP_GMT_OFFSET;
    } else if (strchr("XxZ", letter)) {
        step.kind = MR_STEP_OFFSET;
        step.zero_is_z = letter == 'X' || (letter == 'Z' && count == 5);
        step.count = letter == 'Z' && count < 4 ? 2 : count;
    } else if (strchr("SVz", letter)) {
        step.kind = letter == 'S' ? MR_STEP_FRACTION : letter == 'V' ? MR_STEP_ZONE_ID : MR_STEP_ZONE_NAME;
    } else {
        step.digits_max = count == 1 ? DIGITS_MAX : letter == 'D' ? 3 : count == 2 ? 2 : DIGITS_MAX;
    }
    return step;
}

static const char *class_of_refusal(const compiler *c, char letter, size_t count)
{
    if (strchr("YWwuec", letter))
        return "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_WEEK_BASED_PATTERN";
    if (strchr("ABnNp", letter) || (c->for_parsing && strchr("EFqQ", letter)))
        return "INVALID_DATETIME_PATTERN.ILLEGAL_CHARACTER";
    return count > longest_run(letter) && strchr("GMLEQqy", letter) ? "INVALID_DATETIME_PATTERN.LENGTH" : NULL;
}

static void add_letters(compiler *c, char letter, size_t count)
{
    c->valid_in_spark_2 &= strchr("GyMdkHmsSEDFwWahKzZYuXL", letter) && (letter != 'X' || count < 4);
    c->has_era |= letter == 'G';
    c->code = c->code ? c->code : class_of_refusal(c, letter, count);
    if (strchr("YWwuec", letter))
        note_problem(c, "Letters that count in weeks are not supported. For the calendar year, write yyyy.");
    else if (!longest_run(letter))
        note_problem(
            c, mr_arena_format(c->arena, "\"%c\" is not a pattern letter. Put fixed text in single quotes.", letter));
    else if (c->for_parsing && strchr("EFqQ", letter))
        note_problem(c, mr_arena_format(c->arena, "\"%c\" can be used for formatting, but not for parsing.", letter));
    else if (count > longest_run(letter) || (letter == 'V' && count != 2) || (letter == 'O' && count % 3 != 1))
        note_problem(c, mr_arena_format(c->arena, "A run of %zu \"%c\" has no meaning.", count, letter));
    else
        add_step(c, step_of_letter(letter == 'L' ? 'M' : letter == 'q' ? 'Q' : letter, (uint8_t)count));
}

/* Returns where the quoted text that starts at `at` ends. Two quotes in a row, inside it or alone, mean one. */
static size_t add_quoted(compiler *c, mr_bytes text, size_t at)
{
    mr_buf fixed = { .arena = c->arena };
    for (at++; at < text.size; at++) {
        if (text.data[at] == '\'' && (++at == text.size || text.data[at] != '\'')) {
            add_step(c, (mr_pattern_step){ .text = fixed.size ? mr_buf_bytes(&fixed) : MR_BYTES("'") });
            return at;
        }
        mr_buf_byte(&fixed, text.data[at]);
    }
    c->valid_in_spark_2 = false;
    note_problem(c, "A single quote is not closed.");
    return text.size;
}

static void close_section(compiler *c)
{
    c->pattern->steps[c->open[--c->depth]].close = (uint16_t)c->pattern->count;
    add_step(c, (mr_pattern_step){ .kind = MR_STEP_CLOSE });
}

static void add_symbol(compiler *c, const char *symbol)
{
    if (*symbol == '[' && c->depth < MR_PATTERN_DEPTH_MAX) {
        c->open[c->depth++] = c->pattern->count;
        add_step(c, (mr_pattern_step){ .kind = MR_STEP_OPEN });
    } else if (*symbol == ']' && c->depth) {
        close_section(c);
    } else if (*symbol == '[' || *symbol == ']') {
        note_problem(c, "Its square brackets do not pair up, or are nested too deep.");
    } else if (*symbol && strchr("{}#", *symbol)) {
        note_problem(c, "The characters {, } and # must be in single quotes.");
    } else {
        add_step(c, (mr_pattern_step){ .text = { mr_arena_copy(c->arena, symbol, 1), 1 } });
    }
}

/* In yyyyMMdd, the year must leave four digits for what follows it. */
static void settle_numbers(const compiler *c)
{
    mr_pattern_step *first = NULL;
    for (size_t i = 0; i < c->pattern->count; i++) {
        mr_pattern_step *step = &c->pattern->steps[i];
        if (step->letter == 'y' && !c->has_era)
            step->letter = 'u';
        bool fixed = step->kind == MR_STEP_NUMBER ? step->count == step->digits_max
                                                  : step->kind == MR_STEP_FRACTION && step->count == 1;
        if (fixed && first)
            first->reserved += step->count;
        else
            first = step->kind == MR_STEP_NUMBER && !fixed ? step : NULL;
    }
}

const mr_time_pattern *mr_time_pattern_compile(mr_arena *arena, mr_bytes text, bool for_parsing, mr_error *err)
{
    if (text.size > MR_PATTERN_SIZE_MAX) {
        mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_DATETIME_PATTERN.LENGTH",
                       "a datetime pattern cannot be longer than %d bytes", MR_PATTERN_SIZE_MAX);
        return NULL;
    }
    compiler c = { arena, MR_ARENA_NEW(arena, mr_time_pattern), for_parsing, .valid_in_spark_2 = true };
    for (size_t at = 0, end; at < text.size; at = end) {
        end = at + 1;
        if (isalpha((unsigned char)text.data[at])) {
            while (end < text.size && text.data[end] == text.data[at])
                end++;
            add_letters(&c, text.data[at], end - at);
        } else if (text.data[at] == '\'') {
            end = add_quoted(&c, text, at);
        } else {
            add_symbol(&c, &text.data[at]);
        }
    }
    if (c.problem) {
        mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN,
                       c.valid_in_spark_2 ? "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION"
                       : c.code           ? c.code
                                          : "INVALID_DATETIME_PATTERN.WITH_SUGGESTION",
                       "cannot use \"%.*s\" as a datetime pattern", (int)MR_MIN(text.size, 100), text.data);
        mr_error_cause(err, "%s", c.problem);
        return NULL;
    }
    while (c.depth)
        close_section(&c);
    settle_numbers(&c);
    return c.pattern;
}

bool mr_time_refuse_legacy(mr_span where, mr_error *err)
{
    mr_error_raise(err, MR_FAULT_USAGE, where, "UNSUPPORTED_FEATURE",
                   "datetime patterns are not supported under spark.sql.legacy.timeParserPolicy = LEGACY");
    return mr_error_hint(err, "Remove that setting, and put what may be missing from the text in brackets, as in "
                              "'yyyy-MM-dd HH:mm:ss[.SSS]'.");
}
