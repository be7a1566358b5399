"""A backlog gives the alerts of a live run, whatever the rule is built from."""

import ctypes
import json
import time
from collections import Counter

import pytest
from confluent_kafka import Producer
from histories import COLUMNS, FILES, TIMED, alerts_of, by_key, failing, failing_keys, history, write
from mock_broker import mock_cluster
from pipelines import Running, paused, printed

ROWS = list(history(1200))
ALONE = "SELECT k % 2 AS k FROM ({}) GROUP BY 1 HAVING count(*) = 1"
IDLE = ("--set", "watermark.advanceWhenIdle=1d")


def alerts(millrace, tables, view, *flags, mode="--available-now"):
    sql = f"{tables} SELECT * FROM changes(TABLE({view}) PARTITION BY k)"
    return printed(millrace("run", mode, "--workers", 3, *flags, "-e", sql))


def lone_remainders(rows):
    for keys in failing_keys(rows):
        yield {rest for rest, count in Counter(k % 2 for k in keys).items() if count == 1}


def crowded_remainders(rows):
    sums = Counter()
    for row in rows:
        sums[row["k"]] += row["x"]
        yield {rest for rest, count in Counter(total % 3 for total in sums.values()).items() if count > 1}


@pytest.mark.parametrize("mode", ["--available-now", "--dry-run"])
def test_two_levels_of_aggregates_show_every_change(each_millrace, mode):
    write(each_millrace, ROWS, 1)
    view = "SELECT n % 3 AS k FROM (SELECT sum(x) AS n FROM STREAM t GROUP BY k) GROUP BY 1 HAVING count(*) > 1"
    assert by_key(alerts(each_millrace, FILES, view, mode=mode)) == alerts_of(crowded_remainders(ROWS))


def test_a_dry_run_shows_every_upsert(millrace):
    write(millrace, ROWS, 1)
    sql = f"""{FILES} CREATE TABLE out USING noop OPTIONS ('outputMode' = 'upsert'); INSERT INTO out
              SELECT n % 3 AS k FROM (SELECT sum(x) AS n FROM STREAM t GROUP BY k) GROUP BY 1 HAVING count(*) > 1"""
    assert len(printed(millrace("run", "--dry-run", "-e", sql))) == len(alerts_of(crowded_remainders(ROWS)))


@pytest.mark.parametrize(("files", "flags"), [(1, ()), (3, ()), (3, ("--set", "state.memory=0"))])
def test_an_aggregate_of_alerts_shows_every_change(each_millrace, files, flags):
    write(each_millrace, ROWS, files)
    assert by_key(alerts(each_millrace, FILES, ALONE.format(failing()), *flags)) == alerts_of(lone_remainders(ROWS))


def test_a_record_reaches_both_sides_of_a_join_at_once(millrace, kafka):
    topic = kafka.topic(3)
    for row in ROWS:
        kafka.put(topic, row, partition=row["id"] % 3)
    kafka.flush()
    sums = "(SELECT k, sum(x) AS a, count(*) AS b FROM t GROUP BY k)"
    view = f"SELECT k FROM {sums} p JOIN {sums} q USING (k) WHERE p.a <> q.a OR p.b % 2 = 1"
    found = alerts(millrace, kafka.source(topic, COLUMNS, name="t"), view)
    assert Counter(alert["k"] for alert in found) == Counter(row["k"] for row in ROWS)


@pytest.mark.parametrize(("files", "flags"), [(1, ()), (3, ()), (3, ("--set", "state.memory=0"))])
def test_rows_leave_one_record_at_a_time(each_millrace, files, flags):
    """A count that falls from 2 to 0 between two of its key's rows may have been 1 meanwhile."""
    write(each_millrace, ROWS, files)
    view = failing().replace("> 1", "= 1")
    assert by_key(alerts(each_millrace, FILES, view, *flags)) == alerts_of(failing_keys(ROWS, lambda n: n == 1))


def test_rows_leave_one_at_a_time_in_a_silence(millrace):
    write(millrace, [{"id": n, "k": 1, "x": 1, "ts": 1_700_000_000 + at} for n, at in enumerate((0, 5, 10**7))], 1)
    found = alerts(millrace, FILES, failing().replace("> 1", "= 1"), "--set", "watermark.advanceWhenIdle=10s")
    assert [alert["_op"] for alert in found][:5] == ["insert", "delete", "insert", "delete", "insert"]


def test_no_flap_behind_a_stateful_operator(each_millrace):
    write(each_millrace, ROWS, 3)
    view = failing(f"SELECT DISTINCT id, k, x, ts FROM {TIMED}")
    assert by_key(alerts(each_millrace, FILES, view)) == alerts_of(failing_keys(ROWS))


@pytest.mark.parametrize("flags", [(), IDLE, ("--set", "state.memory=0")])
def test_no_flap_across_restarts(millrace, flags):
    """Each run after the first begins with a record that comes as one of its key's rows ages."""
    found, rows = [], [{"id": n, "k": 1, "x": 1, "ts": 1_700_000_000 + n // 2 * 21 + n % 2 * 10} for n in range(12)]
    for start in range(0, len(rows), 2):
        write(millrace, rows[start : start + 2], 2)
        found += alerts(millrace, FILES, failing(), "--checkpoint", "state", *flags)
    assert found == [{"k": 1, "_op": "insert"}]


@pytest.mark.parametrize("stream", [TIMED, f"SELECT DISTINCT id, k, x, ts FROM {TIMED}"])
def test_no_alert_is_missed_while_state_is_on_disk(millrace, stream):
    write(millrace, ROWS, 3)
    flags = ("--set", "state.memory=0", "--set", "checkpoint.interval=1ms", "--checkpoint", "state")
    assert by_key(alerts(millrace, FILES, failing(stream), *flags)) == alerts_of(failing_keys(ROWS))


def test_no_worker_splits_the_step_of_another(millrace, kafka):
    topic = kafka.topic(3)
    for partition in range(3):
        kafka.send(topic, *[{"id": 50}] * 300, partition=partition)
    sql = kafka.source(topic) + "SELECT x % 2 AS k, count(*) AS n FROM source, LATERAL explode(sequence(1, id)) AS e(x)"
    rows = printed(millrace("run", "--available-now", "--workers", 3, "-e", sql + " GROUP BY 1"))
    assert {row["n"] % 25 for row in rows} == {0} and max(row["n"] for row in rows) == 900 * 25


@pytest.mark.parametrize(("rule", "results"), [("{}", failing_keys), (ALONE, lone_remainders)])
def test_a_stall_misses_no_alert(millrace, kafka, rule, results):
    """The event times after it run faster than the partitions are listed."""
    source, sink = kafka.topic(), kafka.topic()
    sql = kafka.source(source, COLUMNS, name="t") + kafka.sink(sink)
    view = rule.format(failing(TIMED.replace("STREAM ", "")))
    kafka.send(source, *ROWS[:100])
    running = Running(millrace, f"{sql} INSERT INTO sink SELECT * FROM changes(TABLE({view}) PARTITION BY k)")
    running.wait_for_count(kafka, sink, len(alerts_of(results(ROWS[:100]))))
    time.sleep(1.1)  # An old record that follows a second of silence begins a backlog.
    with paused(running.process):
        for row in ROWS[100:400]:
            kafka.put(source, row, timestamp=row["ts"] * 1000)
        kafka.flush()
    expected = alerts_of(results(ROWS[:400]))
    assert by_key(kafka.rows(sink, len(expected))) == expected
    running.stop()


@pytest.mark.parametrize(("rule", "results"), [("{}", failing_keys), (ALONE, lone_remainders)])
def test_a_live_burst_misses_no_alert_while_the_watermark_waits_for_a_listing(millrace, kafka, rule, results):
    """With no delay, each record outruns the last listing."""
    source, sink = kafka.topic(), kafka.topic()
    sql = kafka.source(source, COLUMNS, name="t") + kafka.sink(sink)
    view = rule.format(failing("t WATERMARK ts DELAY OF INTERVAL 0 SECONDS"))
    kafka.send(source, *ROWS[:50], partition=0)
    running = Running(millrace, f"{sql} INSERT INTO sink SELECT * FROM changes(TABLE({view}) PARTITION BY k)")
    running.wait_for_count(kafka, sink, len(alerts_of(results(ROWS[:50]))))
    kafka.send(source, *ROWS[50:300], partition=0)
    expected = alerts_of(results(ROWS[:300]))
    assert by_key(kafka.rows(sink, len(expected))) == expected
    running.stop()


def test_a_slow_listing_misses_no_alert(millrace, kafka):
    metadata, sink = 3, kafka.topic()
    with mock_cluster() as (library, mock, address):
        producer = Producer({"bootstrap.servers": address})

        def send(rows):
            for row in rows:
                producer.produce("events", json.dumps(row))
            assert producer.flush(30) == 0

        send(ROWS[:50])
        sql = kafka.source("events", COLUMNS, name="t", kafka_bootstrap_servers=address) + kafka.sink(sink)
        view = failing(TIMED.replace("STREAM ", ""))
        running = Running(millrace, f"{sql} INSERT INTO sink SELECT * FROM changes(TABLE({view}) PARTITION BY k)")
        running.wait_for_count(kafka, sink, len(alerts_of(failing_keys(ROWS[:50]))))
        library.rd_kafka_mock_broker_push_request_error_rtts(mock, 1, metadata, ctypes.c_size_t(1), 0, 1300)
        send(ROWS[50:300])
        expected = alerts_of(failing_keys(ROWS[:300]))
        assert by_key(kafka.rows(sink, len(expected))) == expected
        running.stop()


def test_a_union_of_two_watermarks_gives_the_alerts_of_one_stream(millrace):
    """A last record of each input, which the filter drops, lets the watermark pass all the others."""
    last = [{**ROWS[-1], "id": ROWS[-1]["id"] + 1 + n, "x": 0} for n in range(2)]
    rows = ROWS + last
    write(millrace, rows[::2], 2)
    (millrace.directory / "in").rename(millrace.directory / "other")
    write(millrace, rows[1::2], 1)
    tables = FILES + FILES.replace("TABLE t", "TABLE u").replace("'in'", "'other'")
    view = failing(f"SELECT * FROM {TIMED} UNION ALL SELECT * FROM {TIMED.replace(' t ', ' u ')}")
    assert by_key(alerts(millrace, tables, view)) == alerts_of(failing_keys(rows))


def test_two_rules_over_one_table_do_not_flap(millrace):
    write(millrace, ROWS, 3)
    view = f"SELECT k FROM ({failing()}) JOIN ({failing().replace('> 1', '< 4')}) USING (k)"
    assert by_key(alerts(millrace, FILES, view)) == alerts_of(failing_keys(ROWS, lambda count: 1 < count < 4))
