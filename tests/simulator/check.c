/* Works out from the input alone what each query must have written. */
#include <stdlib.h>

#include "tests/simulator/world.h"

enum { WINDOW_SECONDS = 5, WINDOWS_MAX = RECORDS / 10 / WINDOW_SECONDS + 2 };

static row wanted[ROWS_MAX];
static size_t wanted_count;

static void want(int64_t first, int64_t second, int64_t third)
{
    wanted[wanted_count++] = (row){ { first, second, third } };
}

static int compare_rows(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(row));
}

static bool has_wanted_rows(int query)
{
    row *rows = world->outputs[query].rows;
    size_t count = 0, expected = wanted_count;
    qsort(rows, world->outputs[query].count, sizeof *rows, compare_rows);
    qsort(wanted, wanted_count, sizeof *wanted, compare_rows);
    for (size_t i = 0; i < world->outputs[query].count; i++)
        if (query != COPIES || i == 0 || compare_rows(&rows[i], &rows[i - 1]))
            rows[count++] = rows[i];
    wanted_count = 0;
    return count == expected && memcmp(rows, wanted, count * sizeof *rows) == 0;
}

/* Each count appears once. Only the last sum is the same in any order of arrival. */
static bool totals_are_right(void)
{
    int64_t counts[KEYS] = { 0 }, sums[KEYS] = { 0 };
    for (int64_t id = 0; id < RECORDS; id++) {
        counts[record_at(id).column[1]]++;
        sums[record_at(id).column[1]] += id;
    }
    for (int64_t key = 0; key < KEYS; key++)
        for (int64_t count = 1; count <= counts[key]; count++)
            want(key, count, count == counts[key] ? sums[key] : 0);
    for (size_t i = 0; i < world->outputs[TOTALS].count; i++) {
        int64_t *column = world->outputs[TOTALS].rows[i].column;
        column[2] *= column[1] == counts[column[0]];
    }
    return has_wanted_rows(TOTALS);
}

static bool windows_are_right(void)
{
    int64_t sums[KEYS][WINDOWS_MAX] = { 0 };
    for (int64_t id = 0; id < RECORDS - 1; id++)
        sums[record_at(id).column[1]][record_at(id).column[2] / MR_US_PER_SECOND / WINDOW_SECONDS] += id + 1;
    for (int64_t key = 0; key < KEYS; key++)
        for (int64_t window = 0; window < WINDOWS_MAX; window++)
            if (sums[key][window])
                want(key, window * WINDOW_SECONDS, sums[key][window]);
    return has_wanted_rows(WINDOWS);
}

/* However the clock jumped, each record is in one window. */
static bool ticks_are_right(void)
{
    int64_t count = 0, sum = 0;
    for (size_t i = 0; i < world->outputs[TICKS].count; i++) {
        count += world->outputs[TICKS].rows[i].column[1];
        sum += world->outputs[TICKS].rows[i].column[2];
    }
    return count == RECORDS && sum == RECORDS * (RECORDS - 1) / 2;
}

/* Each change must follow from the one before, and the last must leave the batch answer. */
static bool top_n_is_right(void)
{
    enum { INSERT = 1, UPDATE, DELETE, TOP = 10, GROUPS = 4, ABSENT = -1 };
    int64_t counts[KEYS] = { 0 }, sums[KEYS] = { 0 };
    int64_t expected[GROUPS] = { ABSENT, ABSENT, ABSENT, ABSENT }, shown[GROUPS] = { ABSENT, ABSENT, ABSENT, ABSENT };
    for (int64_t id = 0; id < RECORDS; id++) {
        counts[record_at(id).column[1]]++;
        sums[record_at(id).column[1]] += id;
    }
    for (int key = 0; key < KEYS; key++) {
        int ahead = 0;
        for (int other = 0; other < KEYS; other++)
            ahead += sums[other] > sums[key] || (sums[other] == sums[key] && other < key);
        if (ahead < TOP && counts[key])
            expected[counts[key] % GROUPS] = MR_MAX(expected[counts[key] % GROUPS], 0) + sums[key];
    }
    for (size_t i = 0; i < world->outputs[TOP_N].count; i++) {
        const int64_t *column = world->outputs[TOP_N].rows[i].column;
        int64_t *total = &shown[column[0]];
        if (column[2] != (*total == ABSENT ? INSERT : *total == column[1] ? DELETE : UPDATE))
            return false;
        *total = column[2] == DELETE ? ABSENT : column[1];
    }
    return memcmp(shown, expected, sizeof shown) == 0;
}

/* Whether the query has one row for each number below the count. */
static bool has_each_number(int query, int64_t count)
{
    for (int64_t number = 0; number < count; number++)
        want(number, 0, 0);
    return has_wanted_rows(query);
}

static bool copies_are_right(void)
{
    return has_each_number(COPIES, RECORDS);
}

static bool firsts_are_right(void)
{
    return has_each_number(FIRSTS, RECORDS / 2);
}

static bool pairs_are_right(void)
{
    return has_each_number(PAIRS, RECORDS / 2 - 1);
}

const char *find_wrong_output(void)
{
    static const struct {
        const char *name;
        bool (*is_right)(void);
    } checks[QUERIES] = {
        [COPIES] = { "copies", copies_are_right },    [TOTALS] = { "totals", totals_are_right },
        [WINDOWS] = { "windows", windows_are_right }, [FIRSTS] = { "firsts", firsts_are_right },
        [TICKS] = { "ticks", ticks_are_right },       [PAIRS] = { "pairs", pairs_are_right },
        [TOP_N] = { "top_n", top_n_is_right },
    };
    for (const int *query = world->queries; query < world->queries + world->query_count; query++)
        if (!checks[*query].is_right())
            return checks[*query].name;
    return NULL;
}
