/* A partition's part of a Fetch response: record batches, "||", and the aborted transactions. Checksums are not
 * checked, since a fuzzer could not guess them. Each record that is read must survive being written again. */
#include "connectors/kafka/native/fetch_queue.h"
#include "tests/fuzz/fuzz.h"

static void write_and_read(const mr_consumer_record *record, mr_arena *arena)
{
    mr_message message = { 0 };
    mr_record_headers(record, arena, &message);
    mr_producer_record written = { record->key, record->value, 0, record->header_count, message.headers, 1 };
    mr_record_batch batch = { .next_offset = 1 };
    mr_buf bytes = { .arena = arena };
    mr_record_append(&batch, &written, &bytes);
    batch.records = mr_buf_bytes(&bytes);
    mr_consumer_record again;
    MR_ASSERT(bytes.size <= mr_record_size_max(&written) && mr_record_take(&batch, &again) && !batch.records.size);
    MR_ASSERT(mr_bytes_equal(again.key, record->key) && !again.key.data == !record->key.data);
    MR_ASSERT(mr_bytes_equal(again.value, record->value) && !again.value.data == !record->value.data);
    MR_ASSERT(again.header_count == record->header_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mr_arena arena = { 0 };
    mr_kafka_settings settings = { .response_bytes_max = 1 << 20, .reads_committed = true };
    mr_fetch_pool pool = { &settings };
    mr_fetch_queue chunks = { .pool = &pool };
    mr_bytes aborted, batches = split_input(data, size, &arena, &aborted);
    mr_fetch_buffer *response = mr_fetch_buffer_take(&pool);
    mr_fetch_buffer_count(&pool, response);
    mr_fetch_queue_add(&chunks, response, batches, (mr_wire){ aborted }, &(mr_record_batch){ 0 });
    mr_fetch_buffer_release(&pool, response);
    mr_consumer_record record;
    int64_t last_offset = -1;
    for (mr_fetch_result result; (result = mr_fetch_queue_next(&chunks, &record)) != MR_FETCH_NOTHING;) {
        if (result != MR_FETCH_RECORD)
            continue;
        MR_ASSERT(record.offset > last_offset);
        last_offset = record.offset;
        write_and_read(&record, &arena);
    }
    MR_ASSERT(!pool.held_bytes && !chunks.queued_bytes);
    mr_fetch_pool_free(&pool);
    mr_arena_free(&arena);
    return 0;
}
