#include <stdlib.h>

#include "base/fiber.h"
#include "base/histogram.h"
#include "base/log.h"
#include "base/text.h"
#include "tests/unit/unit.h"

enum { REFUSED = -1 };

static const struct {
    bool (*parse)(const char *text, int64_t *out);
    const char *text;
    int64_t gives;
} amounts[] = {
    { mr_parse_size, "0", 0 },
    { mr_parse_size, "256MB", 256 << 20 },
    { mr_parse_size, "1.5 GiB", 3 << 29 },
    { mr_parse_size, "12 parsecs", REFUSED },
    { mr_parse_size, "99999999999999 GB", REFUSED },
    { mr_parse_duration, "100ms", 100000 },
    { mr_parse_duration, "2 Hours 30 minutes", INT64_C(9000000000) },
    { mr_parse_duration, "5", REFUSED },
    { mr_parse_duration, "-1 second", REFUSED },
    { mr_parse_duration, "", REFUSED },
    { mr_parse_int, "12x", REFUSED },
    { mr_parse_int, "99999999999999999999", REFUSED },
};

START_TEST(amount)
{
    int64_t got = 0;
    if (!amounts[_i].parse(amounts[_i].text, &got))
        got = REFUSED;
    ck_assert_msg(got == amounts[_i].gives, "\"%s\" gave %" PRId64, amounts[_i].text, got);
}
END_TEST

START_TEST(a_loop_that_rewinds_stays_in_constant_memory)
{
    mr_arena arena = { 0 };
    const char *kept = mr_arena_format(&arena, "%s", "kept");
    mr_arena_mark mark = mr_arena_here(&arena);
    size_t held = arena.held;
    for (size_t size = 1; size < 1 << 22; size *= 3) {
        mr_arena_zalloc(&arena, size);
        mr_arena_rewind(&arena, mark);
    }
    ck_assert_uint_eq(arena.held, held);
    ck_assert_str_eq(kept, "kept");
    mr_arena_free(&arena);
}
END_TEST

typedef struct {
    mr_fiber *fiber;
    double sum;
} counter;

static void count_up(void *argument)
{
    counter *self = argument;
    for (int step = 1;; step++) {
        self->sum += step;
        mr_fiber_suspend(self->fiber);
    }
}

START_TEST(fibers_keep_their_own_locals)
{
    counter a = { 0 }, b = { 0 };
    a.fiber = mr_fiber_create(count_up, &a);
    b.fiber = mr_fiber_create(count_up, &b);
    for (int i = 0; i < 4; i++) {
        mr_fiber_resume(a.fiber);
        mr_fiber_resume(i % 2 ? b.fiber : a.fiber);
    }
    ck_assert(a.sum == 21 && b.sum == 3);
    mr_fiber_destroy(a.fiber);
    mr_fiber_destroy(b.fiber);
}
END_TEST

START_TEST(an_error_counts_characters_and_hides_secrets)
{
    mr_log_set_source("a.sql", MR_BYTES("SET x;\nSELECT 'é', 'hunter2', amuont"));
    mr_log_hide_span((mr_span){ 21, 28 });
    mr_error err;
    mr_error_set(&err, MR_FAULT_USAGE, (mr_span){ 31, 37 }, "no such column");
    mr_buf text = { 0 };
    mr_log_format_error(&text, MR_LOG_ERROR, &err);
    ck_assert_str_eq(mr_buf_string(&text), "a.sql:2:24: error: no such column\n"
                                           "  2 | SELECT 'é', '*******', amuont\n"
                                           "    |                        ^^^^^^\n");
    mr_buf_free(&text);
    mr_log_set_source(NULL, MR_BYTES(""));
}
END_TEST

START_TEST(percentiles_are_within_their_stated_error)
{
    static mr_histogram part, whole;
    ck_assert_int_eq(mr_histogram_percentile_ns(&whole, 50), 0);
    for (int64_t i = 1; i <= 10000; i++)
        mr_histogram_add(&part, i * i);
    mr_histogram_merge(&whole, &part);
    for (int64_t rank = 1; rank <= 10000; rank++) {
        int64_t found = mr_histogram_percentile_ns(&whole, (double)rank / 100);
        ck_assert_int_le(llabs(found - rank * rank), rank * rank / 250);
    }
    mr_histogram_add(&whole, -1);
    mr_histogram_add(&whole, INT64_MAX);
    ck_assert_int_eq(mr_histogram_percentile_ns(&whole, 0), 0);
    ck_assert_int_eq(mr_histogram_percentile_ns(&whole, 100), INT64_MAX);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, percentiles_are_within_their_stated_error);
    tcase_add_loop_test(tests, amount, 0, MR_COUNT(amounts));
    tcase_add_test(tests, a_loop_that_rewinds_stays_in_constant_memory);
    tcase_add_test(tests, fibers_keep_their_own_locals);
    tcase_add_test(tests, an_error_counts_characters_and_hides_secrets);
}
