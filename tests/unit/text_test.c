/* Strings, patterns and times: what Spark's recorded answers cannot show. */
#include <stdlib.h>

#include "expr/text/utf8.h"
#include "expr/time/calendar.h"
#include "tests/expressions/answer.h"
#include "tests/unit/unit.h"

START_TEST(calendar_agrees_with_libc)
{
    for (int64_t days = -1000000; days<3000000; days += days> - 30000 && days < 50000 ? 1 : 97) {
        struct tm expected;
        gmtime_r(&(time_t){ days * MR_SECONDS_PER_DAY }, &expected);
        mr_date date = mr_date_of_days(days);
        if (date.year != expected.tm_year + 1900 || date.month != expected.tm_mon + 1 || date.day != expected.tm_mday ||
            !mr_date_is_valid(date) || mr_date_to_days(date) != days || mr_day_of_year(days) != expected.tm_yday + 1 ||
            mr_weekday(days + 1) != expected.tm_wday)
            ck_abort_msg("day %" PRId64 " is wrong", days);
    }
}
END_TEST

START_TEST(timestamps_survive_text)
{
    const mr_zone *zone = mr_zone_find(MR_BYTES("-09:30"));
    unsigned short seed[3] = { 1, 2, 3 };
    for (int i = 0; i < 2000; i++) {
        int64_t bits = (int64_t)((uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed));
        mr_value time = MR_INTEGER(i == 0 ? INT64_MIN : i == 1 ? INT64_MAX : bits >> i % 40), back;
        mr_buf text = { 0 };
        mr_time_format(&text, &mr_type_timestamp, &time, zone);
        ck_assert(mr_time_parse(mr_buf_bytes(&text), &mr_type_timestamp, zone, &back));
        ck_assert_int_eq(back.integer, time.integer);
        mr_buf_free(&text);
    }
}
END_TEST

static const char *const not_zones[] = {
    "Europe",   "Europe/",   "Europe//Paris", "Europe/../Europe/Paris", "/UTC", "posix/Europe/Paris",
    "zone.tab", "localtime",
};

START_TEST(only_zones_are_found)
{
    ck_assert_ptr_null(mr_zone_find(mr_bytes_of(not_zones[_i])));
}
END_TEST

START_TEST(a_zone_is_kept_once)
{
    ck_assert_ptr_eq(mr_zone_find(MR_BYTES("+1")), mr_zone_find(MR_BYTES("+01:00:00")));
    ck_assert_ptr_eq(mr_zone_find(MR_BYTES("JST")), mr_zone_find(MR_BYTES("Asia/Tokyo")));
}
END_TEST

#define TOO_MUCH "EXCEED_LIMIT_LENGTH"
#define BAD_REGEX "INVALID_PARAMETER_VALUE.PATTERN"

static const struct {
    const char *sql, *gives; /* A value, or the class of an error. */
} cases[] = {
    { "repeat('ab', 2000000000)", TOO_MUCH },
    { "lpad('a', 2147483647, 'é')", TOO_MUCH },
    { "replace(repeat('a', 100000), 'a', repeat('b', 100000))", TOO_MUCH },
    { "concat_ws(repeat('a', 100000), array_repeat('', 100000))", TOO_MUCH },
    { "regexp_replace(repeat('a', 100000), '.+', repeat('$0', 100000))", TOO_MUCH },
    { "split(repeat(',', 2000000), ',')", TOO_MUCH },
    { "format_string('%999999999d', 1)", TOO_MUCH },
    { "format_number(1.5, 2000000000)", TOO_MUCH },
    { "levenshtein(repeat('a', 100000), repeat('b', 100000))", TOO_MUCH },
    { "levenshtein(repeat('a', 100000), repeat('a', 99999) || 'b', 5)", "1" },
    { "repeat('a', 1000000) LIKE '%' || repeat('_a', 50000) || 'b%'", TOO_MUCH },
    { "repeat('a', 100000) LIKE repeat('%a', 1000) || '%b%'", "false" },
    /* Exponential from one place, and then quadratic over many. */
    { "repeat('a', 60) || '!' RLIKE '^(a+)+$'", TOO_MUCH },
    { "repeat('ab', 1000000) RLIKE '(?:a|b)(?=[ab]*c)'", TOO_MUCH },
    { "repeat('ab', 10000) RLIKE '^(a|b)*$'", "true" },
    { "'a' RLIKE repeat('(', 5000) || repeat(')', 5000)", BAD_REGEX },
    { "'a' RLIKE repeat('[', 5000) || 'a' || repeat(']', 5000)", BAD_REGEX },
    { "'a' RLIKE repeat('(?<=a{0,30}', 15) || repeat(')', 15)", BAD_REGEX },
    { "'a' RLIKE repeat('a', 40000)", BAD_REGEX },
    { "date_format(DATE'2024-01-01', repeat('[', 5000))", "INVALID_DATETIME_PATTERN.LENGTH" },
    /* More patterns than a thread keeps. */
    { "forall(sequence(1, 300), i -> concat('x', i % 150) RLIKE concat('^x', i % 150, '$'))", "true" },
    /* From RFC 4231 and RFC 2202. */
    { "left(hex(hmac(unhex(repeat('0b', 20)), 'Hi There')), 16)", "B0344C61D8DB3853" },
    { "left(hex(hmac('Jefe', 'what do ya want for nothing?', 'SHA-512')), 16)", "164B7A7BFCF819E2" },
    { "hex(hmac('Jefe', 'what do ya want for nothing?', 'md5'))", "750C783E6AB0B503EAA86E310A5DB738" },
    { "hmac('key', 'text', 'SHA-3')", "INVALID_PARAMETER_VALUE" },
    { "aes_encrypt('a', repeat('k', 16)) = aes_encrypt('a', repeat('k', 16))", "false" },
    /* Where millrace means to differ from Spark. */
    { "format_string('%s %.2f', DATE'2024-01-01', 1.005)", "2024-01-01 1.01" },
    { "regexp_replace('😀', '', '-')", "-😀-" },
    { "parse_url('/?axb=1&a.b=2', 'QUERY', 'a.b')", "2" },
    { "DATE'5881580-07-11' + 1", "DATETIME_OVERFLOW" },
};

START_TEST(limits_and_additions)
{
    mr_arena arena = { 0 };
    answer given = answer_expression(&arena, cases[_i].sql, (answer_options){ 0 });
    const char *text = given.error ? given.error : given.text.null ? "NULL" : mr_arena_string(&arena, given.text.bytes);
    ck_assert_msg(strcmp(text, cases[_i].gives) == 0, "%s gives %s", cases[_i].sql, text);
    mr_arena_free(&arena);
}
END_TEST

static bool is_about_text(const mr_function_family *family)
{
    return mr_bytes_among(mr_bytes_of(family->title),
                          "Strings|Patterns|Hashes and ciphers|Encodings and URLs|Dates and times");
}

/* Pieces of every small language here, and of broken UTF-8. */
static mr_bytes random_text(mr_arena *arena, unsigned short *seed)
{
    static const char *const pieces[] = {
        "\xFF", "\xC3", "\xE2\x82", "\xF0\x9F", "\x80", "\xED\xA0\x80",
        "é",    "😀",    "Σ",        "a",        "0",    "2024",
        "-",    " ",    "%",        "_",        "\\",   "[",
        "]",    "(",    ")",        "(?<=",     "*",    "{",
        "$",    ":",    "/",        ".",        ",",    "#",
        "'",    "yyyy", "X",        "z",        "s",    "d",
        "E",    "=",
    };
    mr_buf text = { .arena = arena };
    for (long count = nrand48(seed) % 7; count; count--)
        mr_buf_text(&text, pieces[nrand48(seed) % MR_COUNT(pieces)]);
    /* A block of just this size, so that a sanitizer sees any read past its end. */
    return (mr_bytes){ text.size ? mr_arena_copy(arena, text.data, text.size) : NULL, text.size };
}

static const mr_type *type_for(mr_param param)
{
    static const mr_type *const types[MR_P_LAMBDA + 1] = {
        [MR_P_INT] = &mr_type_int,   [MR_P_BIGINT] = &mr_type_bigint,       [MR_P_BOOLEAN] = &mr_type_boolean,
        [MR_P_DATE] = &mr_type_date, [MR_P_TIMESTAMP] = &mr_type_timestamp, [MR_P_ANY_TIMESTAMP] = &mr_type_timestamp,
    };
    return types[param] ? types[param] : &mr_type_string;
}

static mr_value random_value(mr_arena *arena, const mr_type *type, unsigned short *seed)
{
    static const int64_t numbers[] = { 0, 1, -1, 2, 3, -3, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN };
    bool wide = type->kind == MR_BIGINT || type->kind == MR_TIMESTAMP;
    return type->kind == MR_STRING ? MR_TEXT(random_text(arena, seed))
                                   : MR_INTEGER(numbers[nrand48(seed) % (MR_COUNT(numbers) - (wide ? 0 : 2))]);
}

static void try_on_random_rows(const mr_expr *call, mr_expr **columns, uint32_t count)
{
    unsigned short seed[3] = { 4, 5, 6 };
    mr_arena arena = { 0 };
    mr_error err;
    mr_eval eval = { .arena = &arena, .error = &err };
    for (int round = 0; round < 1000; round++) {
        mr_value *row = mr_values_alloc(&arena, count), result;
        for (uint32_t i = 0; i < count; i++)
            row[i] = random_value(&arena, columns[i]->type, seed);
        mr_eval_begin(&eval, row);
        if (!mr_expr_eval(call, &eval, &result))
            ck_assert_msg(err.fault == MR_FAULT_RECORD && err.code, "%s: %s", call->function->name, err.what);
        mr_arena_reset(&arena);
    }
    mr_arena_free(&arena);
}

START_TEST(any_bytes_give_a_value_or_reject_the_row)
{
    mr_arena arena = { 0 };
    mr_error err;
    mr_binder binder = { &arena, &err, &(mr_session){ true, mr_zone_find(MR_BYTES("America/New_York")) } };
    size_t tried = 0;
    for (const mr_function_family *const *family = mr_function_families; *family; family++) {
        for (size_t i = 0; is_about_text(*family) && i < (*family)->count; i++) {
            const mr_function *function = &(*family)->functions[i];
            mr_expr *columns[8];
            for (uint32_t n = 0; function->params && function->params[n] != MR_P_END; n++) {
                columns[n] = mr_bind_column(&binder, n, "x", type_for(function->params[n]), MR_NO_SPAN);
                const mr_expr *call = mr_bind_call(&binder, function->name, columns, n + 1, MR_NO_SPAN);
                if (call)
                    try_on_random_rows(call, columns, n + 1);
                tried += call != NULL;
            }
        }
    }
    ck_assert_uint_gt(tried, 100);
    mr_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, calendar_agrees_with_libc);
    tcase_add_test(tests, timestamps_survive_text);
    tcase_add_loop_test(tests, only_zones_are_found, 0, MR_COUNT(not_zones));
    tcase_add_test(tests, a_zone_is_kept_once);
    tcase_add_loop_test(tests, limits_and_additions, 0, MR_COUNT(cases));
    tcase_add_test(tests, any_bytes_give_a_value_or_reject_the_row);
}
