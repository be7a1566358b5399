#include <stdlib.h>

#include "base/varint.h"
#include "rt/time/record_times.h"
#include "tests/unit/unit.h"

enum { PARTITIONS = 3, GAP_US = 5000 };

static int64_t time_of_record(int64_t number)
{
    return (number - 1000) * GAP_US; /* Some are before 1970. */
}

/* One partition after another, as files are read. Their times interleave. */
static void add_records(mr_record_times *times, int64_t count)
{
    mr_buf batch = { 0 };
    for (int partition = 0; partition < PARTITIONS; partition++) {
        for (int64_t number = partition; number < count; number += PARTITIONS)
            mr_varint_append(&batch, (uint64_t)time_of_record(number));
        ck_assert(mr_record_times_add(times, mr_buf_bytes(&batch), &(mr_error){ 0 }));
        batch.size = 0;
    }
    mr_buf_free(&batch);
}

START_TEST(time_moves_from_record_to_record_with_millions_read_ahead)
{
    enum { COUNT = 2200 * 1000 };
    mr_record_times times = { .passed_us = MR_TIME_NONE, .lacking_until_us = MR_TIME_NONE };
    add_records(&times, COUNT);
    ck_assert_uint_lt(times.pending.packed_bytes, COUNT);
    int64_t wrong = 0;
    for (int64_t number = 1; number < COUNT; number++)
        wrong += mr_record_times_before(&times, time_of_record(number), MR_TIME_END) != time_of_record(number - 1);
    ck_assert_int_eq(wrong, 0);
    mr_record_times_free(&times);
}
END_TEST

START_TEST(a_checkpoint_takes_each_time_once_whether_it_is_packed_or_not)
{
    enum { COUNT = 300 * 1000 };
    mr_record_times times = { 0 };
    add_records(&times, COUNT);
    ck_assert_uint_gt(times.pending.chunk_count, 0);
    int64_t taken_us[MR_TIMES_IN_A_CHUNK], total = 0, sum_us = 0;
    for (int checkpoint = 0; checkpoint < 2; checkpoint++)
        for (size_t cursor = 0, count; (count = mr_time_queue_take_unstored(&times.pending, &cursor, taken_us));)
            for (size_t i = 0; i < count; i++, total++)
                sum_us += taken_us[i];
    ck_assert_int_eq(total, COUNT);
    ck_assert_int_eq(sum_us, (time_of_record(0) + time_of_record(COUNT - 1)) * COUNT / 2);
    mr_record_times_free(&times);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, time_moves_from_record_to_record_with_millions_read_ahead);
    tcase_add_test(tests, a_checkpoint_takes_each_time_once_whether_it_is_packed_or_not);
}
