"""A cluster emits no state that one process passes over."""

import sys

from conftest import ROOT
from members import Group

sys.path.append(str(ROOT / "tests/alerting"))
from histories import COLUMNS, alerts_of, by_key, failing, failing_keys, history


def test_a_backlog_gives_no_flap(millrace, kafka):
    source, rows = kafka.topic(3), list(history(600))
    for row in rows:
        kafka.put(source, row, partition=row["id"] % 3)
    kafka.flush()
    timed = "t WATERMARK ts DELAY OF INTERVAL 5 SECONDS"
    looked_up = f"SELECT t.* FROM {timed} JOIN range(3) AS known ON known.id = t.k"
    streams = [timed, looked_up, f"SELECT DISTINCT id, k, x, ts FROM {timed}"]
    sinks, sql = [kafka.topic() for _ in streams], kafka.source(source, COLUMNS, name="t")
    for number, stream in enumerate(streams):
        sql += kafka.table(f"sink{number}", topic=sinks[number], format="json")
        sql += f"INSERT INTO sink{number} SELECT * FROM changes(TABLE({failing(stream)}) PARTITION BY k);"
    member = Group(millrace, kafka, sql).join("only", "--set", "cluster.sessionTimeout=60s")
    expected = alerts_of(failing_keys(rows))
    for sink, stream in zip(sinks, streams, strict=True):
        assert by_key(kafka.rows(sink, len(expected))) == expected, stream
    member.stop()


def test_a_full_batch_splits_no_record(millrace, kafka):
    source, sink, rows, records = kafka.topic(2), kafka.topic(), 9000, 12
    for partition in range(2):
        kafka.send(source, *[{"id": rows}] * (records // 2), partition=partition)
    sql = kafka.source(source) + kafka.sink(sink)
    sql += "INSERT INTO sink SELECT count(x) AS n FROM source, LATERAL explode(sequence(1, id)) AS e(x) GROUP BY id"
    member = Group(millrace, kafka, sql).join("only", "--set", "cluster.sessionTimeout=60s")
    assert [row["n"] for row in kafka.rows(sink, records)] == [rows * (n + 1) for n in range(records)]
    member.stop()
