"""`millrace run --dry-run`."""

import json
import time
from datetime import UTC, datetime
from subprocess import PIPE

import pytest
from conftest import ROOT
from pipelines import printed
from web import Site

NOON = 1717243200
LOGS = "CREATE TABLE logs (n INT, ts TIMESTAMP) USING json OPTIONS ('path' = 'logs.json');"
MINUTES = (
    "SELECT count(*) AS n FROM STREAM logs WATERMARK ts DELAY OF INTERVAL 1 SECOND GROUP BY window(ts, '1 minute')"
)


def iso(seconds):
    return datetime.fromtimestamp(NOON + seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_logs(millrace, *seconds):
    (millrace.directory / "logs.json").write_text("".join(json.dumps({"n": 1, "ts": iso(at)}) + "\n" for at in seconds))


def dry_run(millrace, sql, *flags):
    return [line["row"] for line in printed(millrace("run", "--dry-run", "--workers", 3, *flags, "-e", sql))]


def test_no_sink_is_touched(each_millrace):
    write_logs(each_millrace, 0, 1)
    with (each_millrace.directory / "logs.json").open("a") as logs:
        logs.write("oops\n")
    with Site(lambda _: (200, "")) as site:
        sql = f"""{LOGS}
            CREATE TABLE hook USING http OPTIONS ('url' = '{site.url}', 'outputMode' = 'upsert');
            CREATE TABLE parts USING json OPTIONS ('path' = 'parts');
            CREATE TABLE copy USING csv OPTIONS ('path' = 'copy.csv');
            CREATE TABLE code USING foreach OPTIONS ('handler' = 'write', 'source' = 'open("ran", "w")');
            INSERT INTO copy SELECT '\\u009b' AS text;
            INSERT INTO hook SELECT n, max(ts) AS last FROM STREAM logs GROUP BY n;
            INSERT INTO parts SELECT n FROM STREAM logs; INSERT INTO parts SELECT 2 AS n FROM STREAM logs;
            INSERT INTO code SELECT n FROM STREAM logs WHERE n > 1"""
        state = {"XDG_STATE_HOME": str(each_millrace.directory / "home")}
        done = each_millrace("run", "--dry-run", "--checkpoint", "ckpt", "-e", sql, status=3, env=state)
    assert not site.requests and [path.name for path in each_millrace.directory.iterdir()] == ["logs.json"]
    assert [line for line in printed(done) if line["sink"] == "hook"][-1]["row"] == {"n": 1, "last": iso(1)}
    assert printed(done)[0] == {"sink": "copy", "row": {"text": "\x9b"}} and "\x9b" not in done.stdout
    assert 'sink "parts" would have got 4 rows' in done.stderr and 'sink "code" would have got 0 rows' in done.stderr
    assert "ended before" not in done.stderr


def test_the_start_and_the_end_of_history(each_millrace):
    write_logs(each_millrace, 0, 60, 61, 120, 121, 122)
    sql = f"{LOGS} CREATE TABLE out USING noop OPTIONS ('outputMode' = 'append'); INSERT INTO out {MINUTES}"

    def counts(*flags):
        return sorted(row["n"] for row in dry_run(each_millrace, sql, *flags))

    assert counts() == [1, 2]
    assert counts("--set", "watermark.advanceWhenIdle=10s") == [1, 2, 3]
    assert counts("--since", iso(60)) == [2]
    assert counts("--since", "7d") == []


@pytest.mark.parametrize(
    "flags", [["--since", "7d"], *(["--dry-run", "--since", t] for t in ("7", "soon", "2999-01-01"))]
)
def test_a_wrong_since_is_refused(millrace, flags):
    assert "--since" in millrace("run", *flags, "-e", "SELECT 1", status=2).stderr


def recipe(kafka, name, **topics):
    sql = (ROOT / f"examples/alerts/{name}.sql").read_text().replace("${BROKERS}", kafka.address)
    for table, topic in topics.items():
        sql = sql.replace(f"= '{table}'", f"= '{topic}'")
    return sql


def send_incidents(kafka, topic, *starts):
    for at in (start + second for start in starts for second in range(12)):
        row = {"service": "api", "level": "error", "ts": iso(at)}
        kafka.put(topic, row, partition=at % 3, timestamp=(NOON + at) * 1000)
    kafka.flush()


def test_each_incident_fires_and_those_that_are_over_resolve(each_millrace, kafka):
    logs, alerts, group = kafka.topic(3), kafka.topic(), kafka.name()
    send_incidents(kafka, logs, 0, 3600)
    sql = recipe(kafka, "threshold", logs=logs, alerts=alerts)
    sql = sql.replace("'subscribe'", f"'kafka.group.id' = '{group}', 'subscribe'")

    def statuses(sql, *flags):
        return [row["status"] for row in dry_run(each_millrace, sql, *flags)]

    assert statuses(sql) == ["firing", "resolved"] * 2
    send_incidents(kafka, logs, int(time.time()) - NOON - 12)
    assert statuses(sql.replace("5 MINUTES", "50 MINUTES"), "--since", iso(60)) == ["firing", "resolved", "firing"]
    assert kafka.ends(alerts) == [0]
    assert group not in [found.group_id for found in kafka.admin.list_consumer_groups().result().valid]


def test_todays_thresholds_are_tried_on_old_records(each_millrace, kafka):
    logs, limits = kafka.topic(3), kafka.topic()
    send_incidents(kafka, logs, 0, 3600, 7200)
    sql = recipe(kafka, "changing-thresholds", logs=logs, limits=limits)
    assert [row["status"] for row in dry_run(each_millrace, sql)] == ["firing", "resolved"] * 3
    kafka.send(limits, {"service": "api", "most": 12})
    assert dry_run(each_millrace, sql) == []


def test_the_clock_follows_the_records_timestamps(each_millrace, kafka):
    topic = kafka.topic(3)
    for minute in range(100):
        kafka.put(topic, {"id": minute}, partition=minute // 7 % 3, timestamp=(NOON + 60 * minute) * 1000)
    kafka.flush()
    cool_down = "SELECT DISTINCT ON (id < 0) WITHIN INTERVAL 30 MINUTES id, current_timestamp() AS at FROM source"
    rows = dry_run(each_millrace, kafka.source(topic) + cool_down)
    assert rows == [{"id": minute, "at": iso(60 * minute)} for minute in (0, 30, 60, 90)]
    hours = "CREATE TABLE out USING noop OPTIONS ('outputMode' = 'append'); INSERT INTO out SELECT count(*) AS n"
    hours += " FROM source GROUP BY window(current_timestamp(), '1 hour')"
    assert dry_run(each_millrace, kafka.source(topic) + hours) == [{"n": 60}, {"n": 40}]


def test_a_limit_ends_a_dry_run(millrace):
    """Its input stays open."""
    process = millrace.start(
        "run",
        "--dry-run",
        "-e",
        LOGS.replace("logs.json", "-") + "SELECT n FROM STREAM logs LIMIT 1",
        stdin=PIPE,
        stdout=PIPE,
    )
    process.stdin.write(b'{"n": 1}\n')
    process.stdin.flush()
    assert process.wait(120) == 0 and json.loads(process.stdout.read())["row"] == {"n": 1}


def test_only_a_webhooks_variables_may_be_unset(each_millrace):
    write_logs(each_millrace, 0)
    sql = "CREATE TABLE hook USING http OPTIONS ('url' = '${NO_URL}/a', 'field.key' = '${NO_TOKEN}');"
    sql += LOGS + "INSERT INTO hook SELECT n FROM logs"
    assert dry_run(each_millrace, sql) == [{"n": 1}]
    done = each_millrace("run", "--dry-run", "-e", sql.replace("logs.json", "${NO_PATH}"), status=2)
    assert 'variable "NO_PATH" is not set' in done.stderr
    assert "nope" in each_millrace("run", "--dry-run", "-e", sql.replace("SELECT n", "SELECT nope"), status=2).stderr


@pytest.mark.parametrize(
    ("query", "fix"),
    [
        ("SELECT DISTINCT ON (n) WITHIN INTERVAL 1 HOUR n FROM STREAM logs", "add WATERMARK"),
        ("SELECT n FROM STREAM logs WHERE ts > now() - INTERVAL 1 HOUR", "in place of the clock"),
        ("SELECT count(*) FROM STREAM logs GROUP BY window(now(), '1 hour')", "in place of the clock"),
        ("SET state.ttl = '1 hour'; SELECT n, count(*) FROM STREAM logs GROUP BY n", "Leave state.ttl out"),
    ],
)
def test_files_cannot_set_the_clock(millrace, query, fix):
    write_logs(millrace, 0)
    done = millrace("run", "--dry-run", "-e", LOGS + query, status=2)
    assert "cannot replay the clock" in done.stderr and fix in done.stderr and not done.stdout


def test_since_needs_the_rows_times(each_millrace):
    write_logs(each_millrace, 0)
    done = each_millrace("run", "--dry-run", "--since", "7d", "-e", LOGS + "SELECT n FROM STREAM logs", status=2)
    assert "--since cannot tell" in done.stderr and "WATERMARK" in done.stderr
