/* The native client's record batches and codecs, in the shapes that a quick test cannot get from a broker. */
#include "connectors/kafka/native/fetch_queue.h"
#include "tests/unit/unit.h"

enum { LIMIT_BYTES = 1 << 20 };

typedef struct {
    int64_t base_offset, producer_id;
    int16_t attributes;
    int32_t count, removed; /* Compaction has taken the last `removed` offsets' records. */
} shape;

static void add_batch(shape wanted, mr_buf *out)
{
    mr_record_batch batch = { wanted.base_offset, .producer_id = wanted.producer_id, .attributes = wanted.attributes };
    size_t start = out->size;
    mr_buf_append(out, (char[MR_BATCH_HEADER_BYTES]){ 0 }, MR_BATCH_HEADER_BYTES);
    while (batch.count < wanted.count)
        mr_record_append(&batch, &(mr_producer_record){ .value = MR_BYTES("v"), .timestamp_ms = 1 }, out);
    batch.count += wanted.removed;
    mr_record_batch_finish(&batch, out->data + start, out->size - start);
    mr_be_store(out->data + start + MR_BATCH_HEADER_BYTES - sizeof(int32_t), sizeof(int32_t), wanted.count);
}

/* Each offset that is read from `position` on, with a gap's end after a dash and an unreadable batch as "!". */
static void expect_read(mr_buf *batches, mr_bytes aborted, int64_t position, bool checks_crcs, const char *expected)
{
    mr_kafka_settings settings = { .response_bytes_max = LIMIT_BYTES, .reads_committed = true };
    settings.checks_crcs = checks_crcs;
    mr_fetch_pool pool = { &settings };
    mr_fetch_queue chunks = { .position = position, .pool = &pool };
    mr_fetch_buffer *response = mr_fetch_buffer_take(&pool);
    mr_fetch_buffer_count(&pool, response);
    ck_assert(
        mr_fetch_queue_add(&chunks, response, mr_buf_bytes(batches), (mr_wire){ aborted }, &(mr_record_batch){ 0 }));
    mr_fetch_buffer_release(&pool, response);
    mr_buf seen = { 0 };
    mr_consumer_record record;
    for (mr_fetch_result result; (result = mr_fetch_queue_next(&chunks, &record)) != MR_FETCH_NOTHING;)
        if (result == MR_FETCH_UNREADABLE)
            mr_buf_text(&seen, "! ");
        else
            mr_buf_printf(&seen, "%s%" PRId64 " ", result == MR_FETCH_GAP ? "-" : "", record.offset);
    ck_assert_str_eq(mr_buf_string(&seen), expected);
    ck_assert_uint_eq(pool.held_bytes, 0);
    mr_fetch_pool_free(&pool);
    mr_buf_free(&seen);
    mr_buf_free(batches);
}

START_TEST(compaction_leaves_gaps_and_empty_batches)
{
    mr_buf batches = { 0 };
    add_batch((shape){ 0, .count = 3, .removed = 2 }, &batches);
    add_batch((shape){ 10, .removed = 4 }, &batches);
    add_batch((shape){ 20, .count = 1 }, &batches);
    add_batch((shape){ 21, .removed = 9 }, &batches);
    add_batch((shape){ 30, .count = 1 }, &batches);
    batches.size--; /* A fetch may end within a batch. */
    expect_read(&batches, MR_BYTES("\1"), 1, false, "1 2 20 -30 ");
}
END_TEST

START_TEST(aborted_transactions_end_at_their_own_markers)
{
    enum { DATA = MR_BATCH_TRANSACTIONAL, MARKER = DATA | MR_BATCH_CONTROL };
    static const shape log[] = {
        { 0, 7, DATA, 1 },   { 1, 8, DATA, 1 },   { 2, 7, MARKER, 1 },  { 3, 7, DATA, 1 },
        { 4, 7, MARKER, 1 }, { 5, 7, DATA, 1 },   { 6, 8, DATA, 1 },    { 7, -1, 0, 1 },
        { 8, 7, DATA, 1 },   { 9, 8, MARKER, 1 }, { 10, 7, MARKER, 1 },
    };
    mr_buf batches = { 0 }, aborted = { 0 };
    for (size_t i = 0; i < MR_COUNT(log); i++)
        add_batch(log[i], &batches);
    mr_wire_put_count(&aborted, 2);
    for (int64_t first_offset = 5; first_offset >= 0; first_offset -= 5) {
        mr_wire_put(&aborted, 8, 7);
        mr_wire_put(&aborted, 8, first_offset);
        mr_wire_put_no_tags(&aborted);
    }
    expect_read(&batches, mr_buf_bytes(&aborted), 0, true, "1 3 6 7 -11 ");
    mr_buf_free(&aborted);
}
END_TEST

START_TEST(reading_can_go_on_after_a_corrupt_batch)
{
    mr_buf batches = { 0 };
    add_batch((shape){ 0, .count = 2 }, &batches);
    batches.data[batches.size - 2] ^= 1;
    add_batch((shape){ 2, .count = 1 }, &batches);
    expect_read(&batches, MR_BYTES("\1"), 0, true, "! 2 ");
}
END_TEST

START_TEST(a_codec_stops_at_the_limit_and_at_damage)
{
    static const char zeros[LIMIT_BYTES];
    mr_kafka_codecs codecs = { 0 };
    mr_buf packed = { 0 }, out = { 0 };
    mr_kafka_compress(&codecs, _i, MR_KAFKA_DEFAULT_LEVEL, (mr_bytes){ zeros, sizeof zeros }, &packed);
    mr_bytes whole = mr_buf_bytes(&packed), cut = { whole.data, whole.size - 1 };
    ck_assert_int_eq(mr_kafka_decompress(&codecs, _i, whole, sizeof zeros - 1, &out), MR_DECOMPRESS_TOO_LARGE);
    out.size = 0;
    ck_assert_int_eq(mr_kafka_decompress(&codecs, _i, cut, sizeof zeros, &out), MR_DECOMPRESS_DAMAGED);
    out.size = 0;
    ck_assert_int_eq(mr_kafka_decompress(&codecs, _i, whole, sizeof zeros, &out), MR_DECOMPRESSED);
    ck_assert(mr_bytes_equal(mr_buf_bytes(&out), (mr_bytes){ zeros, sizeof zeros }));
    mr_kafka_codecs_free(&codecs);
    mr_buf_free(&packed);
    mr_buf_free(&out);
}
END_TEST

START_TEST(snappy_may_come_in_javas_blocks)
{
    mr_buf out = { 0 };
    mr_bytes framed = MR_BYTES("\x82SNAPPY\0\0\0\0\1\0\0\0\1\0\0\0\4\2\4hi\0\0\0\3\1\0!");
    ck_assert_int_eq(mr_kafka_decompress(&(mr_kafka_codecs){ 0 }, MR_KAFKA_SNAPPY, framed, 3, &out), MR_DECOMPRESSED);
    ck_assert_str_eq(mr_buf_string(&out), "hi!");
    mr_buf_free(&out);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, compaction_leaves_gaps_and_empty_batches);
    tcase_add_test(tests, aborted_transactions_end_at_their_own_markers);
    tcase_add_test(tests, reading_can_go_on_after_a_corrupt_batch);
    tcase_add_loop_test(tests, a_codec_stops_at_the_limit_and_at_damage, MR_KAFKA_GZIP, MR_KAFKA_ZSTD + 1);
    tcase_add_test(tests, snappy_may_come_in_javas_blocks);
}
