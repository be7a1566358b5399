"""Results that depend on the order of rows, against the batch answer. Each file of a directory is a partition."""

import json
import random
import signal
import subprocess

import pytest
from kafka_cluster import wait_for
from ordered import COLUMNS, OTHERS, OVER, RECENT, START, TIMED, bag, batch_answer, in_order
from pipelines import printed
from web import Site

SOURCE = f"""CREATE TABLE files ({COLUMNS}) USING json OPTIONS ('path' = 'in');
             CREATE VIEW source AS SELECT * FROM STREAM files;"""


def deal(millrace, rows, count, name="part"):
    rng, folder = random.Random(count), millrace.directory / "in"
    folder.mkdir(exist_ok=True)
    files = [[] for _ in range(count)]
    for row in rows:
        rng.choice(files).append(json.dumps(row) + "\n")
    for number, lines in enumerate(files):
        (folder / f"{name}-{number}.json").write_text("".join(lines))


def run(millrace, query, *flags, **options):
    return millrace("run", "--available-now", *flags, "-e", SOURCE + query, **options)


@pytest.mark.parametrize("source", [TIMED, TIMED.replace("30", "0"), "source"], ids=["delay", "none", "no watermark"])
@pytest.mark.parametrize("name", OVER)
def test_over_gives_the_batch_answer_once_a_row(millrace, name, source):
    rows = list(in_order(name, 400, ties=True))
    expected = batch_answer(millrace, OVER[name].format("source"), rows)
    for files, workers in (1, 2), (4, 3):
        deal(millrace, rows, files)
        assert bag(printed(run(millrace, OVER[name].format(source), "--workers", workers))) == expected


@pytest.mark.parametrize("name", OTHERS)
def test_other_operators_take_a_backlog_in_order(millrace, name):
    rows, (query, static) = list(in_order(name, 400)), OTHERS[name]
    deal(millrace, rows, 3)
    expected = batch_answer(millrace, static, rows)
    for workers in 1, 3:
        assert bag(printed(run(millrace, query, "--workers", workers))) == expected


def test_a_processor_sees_its_timers_and_rows_in_order(millrace):
    (millrace.directory / "gaps.py").write_text("""
from millrace.sql.streaming import StatefulProcessor
class Gaps(StatefulProcessor):
    def init(self, handle):
        self.handle = handle
    def handleInputRows(self, key, rows, timers):
        for timer in list(self.handle.listTimers()):
            self.handle.deleteTimer(timer)
        self.handle.registerTimer(int(list(rows)[-1].ts.timestamp() * 1000) + 60_000)
        return iter(())
    def handleExpiredTimer(self, key, timers, expired):
        yield (expired.getExpiryTimeInMs() // 1000 - 60,)
""")
    seconds = [0, 10, 200, 210, 220, 500, 510, 900]
    deal(millrace, [{"k": 1, "ts": START + second} for second in seconds], 3)
    query = f"""CREATE FUNCTION gaps(events TABLE) RETURNS TABLE (since BIGINT) LANGUAGE PYTHON HANDLER 'gaps.Gaps'
                OPTIONS ('timeMode' = 'eventTime'); SELECT * FROM gaps(TABLE({TIMED}) PARTITION BY k)"""
    assert [row["since"] - START for row in printed(run(millrace, query))] == [10, 220, 510]


def test_rows_that_trail_their_own_file_are_not_made_late(millrace):
    rows = [row | {"ts": row["ts"] - 600 * (row["id"] % 7 == 0)} for row in in_order(1, 300)]
    deal(millrace, rows, 2)
    (millrace.directory / "in/z.json").write_text(json.dumps({"id": -1, "ts": START + 9999}) + "\n")
    assert len(printed(run(millrace, f"SELECT DISTINCT ON (id) id, k FROM {TIMED}"))) == 301


def test_held_rows_outlive_a_restart_with_other_workers_and_columns(each_millrace):
    """All of the first file is held when the second begins, and the full pipe keeps that from being finished."""
    rows = list(in_order(2, 14_000))
    deal(each_millrace, rows[::2], 1)
    folder = each_millrace.directory
    (folder / "in/z.json").write_text("".join(json.dumps(row) + "\n" for row in rows[1::2]))
    flags = ["--checkpoint", "state", "--set", "state.memory=0"]
    query, static = OTHERS["first and last"]
    process = each_millrace.start("run", *flags, "--workers=3", "-e", SOURCE + query, stdout=subprocess.PIPE, text=True)
    lines = [process.stdout.readline()]
    process.send_signal(signal.SIGTERM)
    lines += process.stdout.readlines()
    assert process.wait() == 0
    assert '"space":15' in each_millrace("state", "state", "dump").stdout
    wider = SOURCE.replace("id INT", "note STRING, id INT")
    rest = each_millrace("run", "--available-now", *flags, "--workers=2", "-e", wider + query)
    assert bag([*map(json.loads, lines), *printed(rest)]) == batch_answer(each_millrace, static, rows)


@pytest.mark.parametrize("name", ["range", "rows", "two windows", "nested", "previous"])
def test_the_last_emission_of_a_row_out_of_order_is_the_batch_answer(each_millrace, name):
    rng, rows = random.Random(name), list(in_order(name, 200, keys=3))
    query = OVER[name].removesuffix(" QUALIFY n >= 2")
    deal(each_millrace, sorted(rows, key=lambda row: row["ts"] + rng.uniform(0, 25)), 1)
    emitted = printed(run(each_millrace, query.format(TIMED), "--workers", 2))
    assert len(emitted) > len(rows)
    last = {row["id"]: row for row in emitted}
    assert bag(last.values()) == batch_answer(each_millrace, query.format("source"), rows)


def test_a_row_reaches_an_aggregate_when_it_first_passes_a_filter(millrace):
    deal(millrace, [{"id": second, "k": 1, "ts": START + second} for second in (0, 20, 25, 26, 10)], 1)
    query = f"SELECT collect_list(id) AS ids FROM (SELECT * FROM {TIMED} QUALIFY {RECENT} >= 3)"
    assert printed(run(millrace, query)) == [{"ids": [25]}, {"ids": [25, 20]}, {"ids": [25, 20, 26]}]


@pytest.mark.parametrize("call", ["sum", "min"])
def test_a_row_that_would_leave_an_aggregate_stale_stops_the_pipeline(millrace, call):
    deal(millrace, [{"k": 1, "ts": START + second} for second in (0, 20, 25, 10)], 1)
    done = run(millrace, f"SELECT {call}(n) AS c FROM (SELECT {RECENT} AS n FROM {TIMED})", status=2)
    assert "line 4) out of order, since that changes results that its OVER has passed on" in done.stderr


@pytest.mark.parametrize("kind", ["INT", "DOUBLE"])
def test_the_max_of_a_running_sum_takes_corrections_unless_they_lower_it(millrace, kind):
    sums = f"SELECT sum(CAST(v AS {kind})) OVER (PARTITION BY k ORDER BY ts) AS s FROM {TIMED}"
    deal(millrace, [{"k": 1, "v": v, "ts": START + second} for second, v in ((20, 10), (25, -1), (10, 7))], 1)
    assert printed(run(millrace, f"SELECT max(s) AS m FROM ({sums})"))[-1] == {"m": 17}
    deal(millrace, [{"k": 1, "v": v, "ts": START + second} for second, v in ((20, 10), (25, 0), (10, -7))], 1)
    assert [row["s"] for row in printed(run(millrace, sums))][-2:] == [3, 3]
    assert "out of order, since" in run(millrace, f"SELECT max(s) AS m FROM ({sums})", status=2).stderr


def test_the_max_over_results_that_may_fall_takes_no_corrections(millrace):
    deal(millrace, [{"k": 1, "v": v, "ts": START + second} for second, v in ((20, 10), (25, 0), (10, 0))], 1)
    means = f"SELECT k, ts, avg(v) OVER (PARTITION BY k ORDER BY ts) AS a FROM {TIMED}"
    highest = f"SELECT max(a) OVER (PARTITION BY k ORDER BY ts) AS h FROM ({means})"
    assert "out of order, since" in run(millrace, f"SELECT max(h) AS m FROM ({highest})", status=2).stderr


WINDOWS = f"""SET watermark.waitForBacklog = true;
              CREATE TABLE out USING console OPTIONS ('outputMode' = 'append');
              INSERT INTO out SELECT unix_seconds(window.start) - {START} AS since, count(*) AS n
              FROM {TIMED} GROUP BY window(ts, '1 minute');"""


def at(*seconds):
    return [{"k": 1, "ts": START + second} for second in seconds]


def test_a_backlog_is_one_batch_on_request(millrace):
    deal(millrace, at(600, 610, 0, 10, 900), 1)
    assert bag(printed(run(millrace, WINDOWS, "--checkpoint", "state"))) == bag(
        [{"since": 0, "n": 2}, {"since": 600, "n": 2}]
    )
    deal(millrace, at(2000, 1000, 700, 3000), 1, name="second")
    with (millrace.directory / "out").open("w") as out:
        millrace.start("run", "--checkpoint", "state", "-e", SOURCE + WINDOWS, stdout=out)
    wait_for(
        lambda: (
            "1980" in (millrace.directory / "out").read_text()
            and len((millrace.directory / "out").read_text().splitlines()) >= 3
        )
    )
    rows = map(json.loads, (millrace.directory / "out").read_text().splitlines())
    assert bag(rows) == bag({"since": since, "n": 1} for since in (900, 960, 1980))


@pytest.mark.parametrize("files", [1, 3])
def test_no_key_is_forgotten_within_one_batch(millrace, files):
    deal(millrace, [{"k": number % 2, "ts": START + 600 * number} for number in range(12)], files)
    query = f"SET watermark.waitForBacklog = true; SELECT DISTINCT ON (k) WITHIN WATERMARK k FROM {TIMED}"
    assert bag(printed(run(millrace, query, "--workers", 2))) == bag([{"k": 0}, {"k": 1}])


def test_a_late_row_is_logged_with_the_delay_that_keeps_it(each_millrace):
    deal(each_millrace, at(100, 55, 56), 1)
    query = f"SELECT DISTINCT k, ts FROM {TIMED}"
    assert run(each_millrace, query).stderr.splitlines()[:3] == [
        'warning: query "console" dropped a late row of table "files" (in/part-0.json, line 2)',
        "  cause: Its event time is 2024-01-01 12:00:55, and the watermark had reached 2024-01-01 12:01:10.",
        "  hint: DELAY OF INTERVAL 46 SECONDS would have kept it. Further ones are counted, and go to system.late.",
    ]
    assert len(printed(run(each_millrace, query.replace("30", "46")))) == 3


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {} GROUP BY window(ts, '1 minute')",
        "SELECT count(*) FROM {} GROUP BY window(ts, '2 minutes', '1 minute')",
        "SELECT count(*) FROM {} GROUP BY session_window(ts, '1 minute')",
        "SELECT window(ts, '1 minute') FROM {}",
    ],
)
def test_a_null_time_is_logged_once(millrace, query):
    deal(millrace, [{"k": 1}, {"k": 2}], 1)
    warning = 'dropped a row of table "files" (in/part-0.json, line 1), since its time "ts" is null'
    log = run(millrace, query.format(TIMED), "--workers", 1).stderr
    assert warning in log and log.count("is null") == 1


def test_rows_that_tie_keep_their_idempotency_keys_on_a_replay(each_millrace):
    """The first two runs read one row each. The third has both in its backlog. A file is known by how it starts."""
    with Site(lambda _: (200, "")) as site:
        query = f"""CREATE TABLE hook USING http OPTIONS ('url' = '{site.url}');
                    INSERT INTO hook SELECT row_number() OVER (PARTITION BY k ORDER BY ts) AS n FROM {TIMED}"""
        for count, checkpoint in (1, "first"), (2, "first"), (2, "replay"):
            deal(each_millrace, [at(0)[0] | {"pad": "x" * 9000}] * count, 1)
            run(each_millrace, query, "--checkpoint", checkpoint)
    keys = [request.headers["Idempotency-Key"] for request in site.requests]
    assert len(set(keys)) == 2 and sorted(keys[:2]) == sorted(keys[2:])
