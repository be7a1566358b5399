"""`millrace lateness` and `millrace state DIR rewind`, which both go by the records' Kafka timestamps."""

from pipelines import printed, run

NOON = 1_704_110_400


def test_lateness_is_measured_across_partitions(each_millrace, kafka):
    topic = kafka.topic(2)
    for second in range(1000):
        late = 100 if second % 200 == 199 else 4 if second % 10 == 5 else 0
        kafka.put(topic, {"ts": NOON + second - late}, partition=second % 2, timestamp=(NOON + second) * 1000)
    kafka.send(topic, {})
    sql = kafka.source(topic, "ts TIMESTAMP", startingOffsets=None) + "SELECT 1"
    report = each_millrace("lateness", "-e", sql, "source", "ts").stdout
    assert "1000 rows" in report and "1 had no time" in report and "99 s" in report
    assert "WATERMARK ts DELAY OF INTERVAL 3001 MILLISECONDS" in report


def test_rewind_starts_over_from_a_time(each_millrace, kafka):
    topic = kafka.topic(2)
    for second in range(10):
        kafka.send(topic, {"id": second}, partition=int(second < 3), timestamp=(NOON + second) * 1000)
    sql = kafka.source(topic) + "SELECT count(*) AS n FROM source"
    assert printed(run(each_millrace, sql, "--checkpoint", "state"))[-1] == {"n": 10}
    each_millrace("state", "state", "rewind", "--to-timestamp", "2024-01-01T12:00:06Z")
    assert [row["n"] for row in printed(run(each_millrace, sql, "--checkpoint", "state"))] == [1, 2, 3, 4]
    assert not run(each_millrace, sql, "--checkpoint", "state").stdout
