"""The two clients: which one is chosen, and what both must do. The mock cluster has brokers that fail on demand."""

import ctypes
import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from mock_broker import mock_cluster
from pipelines import Running, ids, numbered, paused, printed, run

COPY = "INSERT INTO sink SELECT * FROM source"
PRODUCE, FETCH = 0, 1
HANG_UP, NOT_LEADER, TIMED_OUT, TOO_FEW_REPLICAS, FENCED_EPOCH = -195, 6, 7, 19, 74


def test_the_log_says_which_client_and_why(millrace, kafka):
    topic = kafka.topic()
    kafka.send(topic, {"id": 1})
    tables = {
        "a": ({"client": None, "kafka_sticky_partitioning_linger_ms": 1}, "the native Kafka client"),
        "b": ({"client": "librdkafka"}, 'librdkafka: option "client" asks for it'),
        "c": ({"client": None, "kafka_queued_min_messages": 9}, 'librdkafka: only it has option "kafka.queued.min.'),
    }
    sql = "".join(kafka.source(topic, name=name, **options) for name, (options, _) in tables.items())
    done = run(millrace, sql + " UNION ALL ".join(f"SELECT id FROM {name}" for name in tables))
    assert printed(done) == [{"id": 1}] * 3
    assert all(f'table "{name}" uses {choice}' in done.stderr for name, (_, choice) in tables.items()), done.stderr


@pytest.mark.parametrize("client", ["native", "librdkafka"])
def test_each_codec_is_read_and_written(each_millrace, kafka, client):
    codecs, source = ["gzip", "snappy", "lz4", "zstd"], kafka.topic()
    sent = []
    for codec in codecs:
        producer = Producer({**kafka.client, "compression.type": codec, "linger.ms": 1000})
        for number in range(100):
            sent.append((codec.encode(), b"%d" % number * 500 if number % 9 else None, [("n", b"%d" % number)]))
            producer.produce(source, key=sent[-1][0], value=sent[-1][1], headers=sent[-1][2])
        assert producer.flush(90) == 0
    sinks = {codec: kafka.topic() for codec in codecs}
    sql = kafka.source(source, "", includeHeaders="true", client=client)
    for codec, sink in sinks.items():
        sql += kafka.table(codec, topic=sink, kafka_compression_type=codec, client=client)
        sql += f"INSERT INTO {codec} SELECT key, value, headers FROM source;"
    run(each_millrace, sql)
    for sink in sinks.values():
        assert [(each.key(), each.value(), each.headers()) for each in kafka.read(sink)] == sent
        (segment,) = kafka.broker.directory.glob(f"data/{sink}-0/*.log")
        assert segment.stat().st_size < sum(len(value or b"") for _, value, _ in sent) / 2


def test_many_partitions_share_small_fetches_on_epoll(each_millrace, kafka):
    source, sink = kafka.topic(12), kafka.topic(5)
    for number in range(3000):
        kafka.put(source, {"id": number}, partition=number % 12)
        if number % 500 == 0:
            kafka.flush()
    kafka.flush()
    small = {"kafka_fetch_max_bytes": 4000, "kafka_max_partition_fetch_bytes": 1000, "kafka_buffer_memory": 9000}
    small |= {"kafka_bootstrap_servers": kafka.address.replace("127.0.0.1", "localhost"), "client": "native"}
    sql = kafka.source(source, **small) + kafka.sink(sink, key="id", **small) + COPY
    run(each_millrace, sql, "--set", "worker.io=epoll")
    assert ids(kafka.rows(sink)) == list(range(3000))


def test_a_few_busy_partitions_among_hundreds_close_their_windows(millrace, kafka):
    source, sink, busy = kafka.topic(300, segment_index_bytes=1024), kafka.topic(), (0, 255, 256, 299)
    for partition in busy:
        kafka.send(source, *[{"id": -1, "ts": 0}] * (1 + partition % 7), partition=partition)
    timed = "source WATERMARK ts DELAY OF INTERVAL 0 SECONDS"
    sql = kafka.source(source, "id INT, ts TIMESTAMP", startingOffsets="latest") + kafka.sink(sink, outputMode="append")
    sql += f"INSERT INTO sink SELECT max(id) AS id FROM {timed} GROUP BY window(ts, '1 second')"
    run(millrace, sql, "--checkpoint", "state")
    pipeline = Running(millrace, sql)
    for number, partition in enumerate(busy):
        kafka.send(source, {"id": number, "ts": 1000 + number}, partition=partition)
        pipeline.wait_for_count(kafka, sink, number)
    assert "late 0" in pipeline.stop()
    assert ids(kafka.rows(sink)) == [0, 1, 2]
    kafka.delete(source)


@pytest.mark.parametrize(("quota", "table"), [("consumer_byte_rate", "source"), ("producer_byte_rate", "sink")])
def test_a_quota_is_named_and_loses_nothing(each_millrace, kafka, quota, table):
    source, sink, sent = kafka.topic(), kafka.topic(), []
    client = {"kafka_client_id": source, "client": "native"}
    kafka.limit(source, quota, 2000)
    sql = kafka.source(source, "id INT, pad STRING", **client) + kafka.sink(sink, **client) + COPY
    pipeline, warning = Running(each_millrace, sql), f'Kafka is throttling table "{table}"'

    def is_throttled():
        sent.append(len(sent))
        kafka.send(source, {"id": sent[-1], "pad": "x" * 2000})
        pipeline.wait_for(lambda: warning in pipeline.log or sum(kafka.ends(sink)) == len(sent))
        return warning in pipeline.log

    pipeline.wait_for(is_throttled)
    kafka.limit(source, quota, 1e9)
    assert [row["id"] for row in kafka.rows(sink, at_least=len(sent))] == sent
    pipeline.stop()


def mock_copy(address, more=""):
    options = f"'kafka.bootstrap.servers' = '{address}', 'format' = 'json', 'kafka.retry.backoff.ms' = '5'"
    return f"""CREATE TABLE source (id INT) USING kafka OPTIONS ({options}, 'subscribe' = 'events',
                   'startingOffsets' = 'earliest', 'kafka.fetch.max.wait.ms' = '10' {more});
               CREATE TABLE sink USING kafka OPTIONS ({options}, 'topic' = 'copies'); {COPY}"""


def send(producer, rows):
    for row in rows:
        producer.produce("events", json.dumps(row))
    assert producer.flush(90) == 0


def test_a_broker_that_is_too_old_gets_librdkafka(millrace):
    with mock_cluster() as (library, mock, address):
        library.rd_kafka_mock_set_apiversion(mock, FETCH, 0, 11)
        send(Producer({"bootstrap.servers": address}), numbered(3))
        log = run(millrace, mock_copy(address)).stderr
    assert "uses librdkafka: the broker lacks version 13 of Fetch" in log and "wrote 3 rows" in log


def test_order_survives_errors_new_leaders_and_a_nearer_replica(each_millrace):
    def fail_next(api, *codes):
        errors = (ctypes.c_int * len(codes))(*codes)
        library.rd_kafka_mock_push_request_errors_array(mock, api, ctypes.c_size_t(len(codes)), errors)

    def has_copied(count):
        """The mock takes any sequence number, so rows may repeat. Their last copies must be in order."""
        copies.extend(json.loads(each.value())["id"] for each in consumer.consume(1000, 0.02) if not each.error())
        return list(dict.fromkeys(reversed(copies)))[::-1] == list(range(count))

    with mock_cluster(brokers=3) as (library, mock, address):
        library.rd_kafka_mock_topic_create(mock, b"copies", 1, 3)
        client = {"bootstrap.servers": address, "log_level": 0, "retry.backoff.ms": 5}
        producer, copies = Producer({**client, "max.in.flight": 1}), []
        pipeline = Running(each_millrace, mock_copy(address, ", 'kafka.client.rack' = 'near'"))
        reading = {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        with closing(Consumer({**client, **reading, "fetch.error.backoff.ms": 5})) as consumer:
            consumer.assign([TopicPartition("copies", 0, 0)])
            for step in range(4):
                with paused(pipeline.process):
                    send(producer, numbered(step * 200, step * 200 + 200))
                    fail_next(PRODUCE, 0, NOT_LEADER, TIMED_OUT, HANG_UP, TOO_FEW_REPLICAS)
                    fail_next(FETCH, FENCED_EPOCH, HANG_UP, NOT_LEADER)
                library.rd_kafka_mock_partition_set_leader(mock, b"copies", 0, step % 3 + 1)
                library.rd_kafka_mock_partition_set_leader(mock, b"events", 0, (step + 1) % 3 + 1)
                library.rd_kafka_mock_partition_set_follower(mock, b"events", 0, (step + 2) % 3 + 1)
                pipeline.wait_for(lambda count=step * 200 + 200: has_copied(count))
        assert "wrote 800 rows" in pipeline.stop()
