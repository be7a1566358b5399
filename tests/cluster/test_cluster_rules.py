"""What a cluster accepts: pipelines, changes to them, declared partitioning, and topics."""

import itertools

import pytest
from confluent_kafka import admin
from kafka_cluster import USER, wait_for
from members import Group, await_balance, repeating
from pipelines import numbered
from test_kafka_connections import login

NOWHERE = "USING kafka OPTIONS ('kafka.bootstrap.servers' = '127.0.0.1:1', 'format' = 'json'"
TABLES = f"""CREATE TABLE source (id INT, k STRING, ts TIMESTAMP) {NOWHERE}, 'subscribe' = 'in');
             CREATE TABLE keyed (id INT, k STRING) {NOWHERE}, 'subscribe' = 'keyed', 'partitionedBy' = 'k');
             CREATE TABLE ticks USING rate OPTIONS ('rowsPerSecond' = '1');
             CREATE TABLE files USING json OPTIONS ('path' = 'out');"""
COUNT = "SELECT k, count(*) AS n FROM {} GROUP BY k"


@pytest.mark.parametrize(
    ("query", "delivery_mode"),
    [
        (COUNT.format("source"), "from source: direct"),
        (COUNT.format("source WHERE rand() < 0.5"), "in transactions, a checkpoint later, since it is random"),
        (COUNT.format("source WHERE ts < current_timestamp()"), "since it reads the clock"),
        (COUNT.format("source JOIN (VALUES (1)) t (id) USING (id)"), "since a joined table may change"),
        (COUNT.format("source JOIN (VALUES (1)) t (id) USING (id)"), "from source: forwarded"),
        (COUNT.format("source JOIN (VALUES (1)) t (id) USING (id) WHERE rand() < 0.5"), "since it is random"),
        (COUNT.format("(SELECT DISTINCT ON (id) id, k FROM source)"), "since it depends on the order of arrival"),
        (COUNT.format("keyed"), "from keyed: in place"),
        (COUNT.format("(SELECT upper(k) AS k FROM keyed)"), "from keyed: direct"),
    ],
)
def test_check_says_how_rows_cross(millrace, query, delivery_mode):
    assert delivery_mode in millrace("check", "--cluster", "c", "-e", TABLES + query).stdout


@pytest.mark.parametrize(
    ("query", "flags", "message"),
    [
        ("SELECT * FROM ticks", [], 'a cluster cannot share table "ticks"'),
        ("INSERT INTO files SELECT id FROM source", [], 'cannot write table "files" exactly once'),
        ("SELECT 1", [], "needs a query that reads a stream from Kafka"),
        ("SELECT id FROM source", ["--available-now"], "No process can tell when the others have finished"),
        ("SELECT id FROM source", ["--cluster", "a/b"], "--cluster takes a name of"),
        ("SELECT id FROM source", ["--set", "cluster.tasks=257"], "a number from 1 to 256"),
    ],
)
def test_what_cannot_be_shared_is_refused_by_name(millrace, query, flags, message):
    assert message in millrace("run", "--cluster", "c", *flags, "-e", TABLES + query, status=2).stderr


def test_a_source_that_is_partitioned_by_the_key_skips_the_exchange(each_millrace, kafka, tmp_path):
    source, sink = kafka.topic(3), kafka.topic()
    sql = kafka.source(source, "k STRING", partitionedBy="k") + kafka.sink(sink) + "INSERT INTO sink "
    group = Group(each_millrace, kafka, sql + COUNT.format("source"))
    member = group.join("cache")
    for key in "abcdefgh" * 3:
        kafka.put(source, {"k": key}, key=key)
    for partition in range(3):
        kafka.send(source, {"k": "a"}, partition=partition)
    rows = kafka.rows(sink, 25)
    member.status_when(lambda status: status["totals"]["rejected"] == 2)
    assert 'is not partitioned by "k"' in member.stop()
    assert {row["k"]: row["n"] for row in rows} == {**dict.fromkeys("bcdefgh", 3), "a": 4}
    assert len((tmp_path / "cache/rejected.jsonl").read_text().splitlines()) == 2
    assert not any("exchange" in topic for topic in group.topics())
    assert "Keys are placed by column k" in group.refusal(sql=group.sql.replace(", 'partitionedBy' = 'k'", ""))
    kafka.admin.create_partitions([admin.NewPartitions(source, 4)])[source].result()
    kafka.await_partitions(source, 4)
    assert "over 4 partitions" in group.refusal()


def test_a_rolling_upgrade_keeps_the_state_and_another_pipeline_is_refused(millrace, kafka):
    source, sink, numbers = kafka.topic(2), kafka.topic(), itertools.count()
    sink_table = kafka.sink(sink, delivery="exactly-once")
    query = "INSERT INTO sink SELECT k, sum(id) AS total, {} AS version FROM source {} GROUP BY k"
    old = kafka.source(source, "id INT, k INT") + sink_table + query.format(1, "")
    new = kafka.source(source, "note STRING, k INT, id INT") + sink_table + query.format(2, "WHERE note IS NULL")
    group = Group(millrace, kafka, old)

    def feed():
        number = next(numbers)
        kafka.put(source, {"id": number, "k": number % 9}, partition=number % 2)

    with repeating(feed, 0.005):
        first = group.join("first")
        await_balance(first)
        other = old.replace("sum(id)", "max(id)")
        assert "does not fit cluster" in group.refusal(sql=other)
        assert "dropped" in millrace("check", "--cluster", group.name, "--checkpoint", "first", "-e", other).stdout
        assert "cannot have 3 tasks" in group.refusal("--set", "cluster.tasks=3")
        second = group.join("second", sql=new)
        await_balance(first, second)
        second.status_when(lambda status: status["totals"]["written"] > 50)
        first.stop()
    kafka.flush()
    sent = next(numbers)
    second.wait_for(lambda: len(kafka.committed_rows(sink)) >= sent)
    rows = kafka.committed_rows(sink)
    assert len(rows) == sent and {row["version"] for row in rows} == {1, 2}
    assert {row["k"]: row["total"] for row in rows} == {key: sum(range(key, sent, 9)) for key in range(9)}


def test_a_checkpoint_and_a_cache_are_not_taken_for_each_other(millrace, kafka):
    source = kafka.topic()
    kafka.send(source, *numbered(3))
    group = Group(millrace, kafka, kafka.source(source) + "SELECT count(*) FROM source")
    millrace("run", "--available-now", "--checkpoint", "lone", "-e", group.sql)
    assert "is of a pipeline that runs on one machine" in group.refusal("--checkpoint", "lone")
    member = group.join("cache")
    member.status_when(lambda status: status["totals"]["read"] == 3)
    member.stop()
    assert "is a cluster's cache" in millrace("run", "--checkpoint", "cache", "-e", group.sql, status=2).stderr
    assert (
        "is a cluster's cache"
        in millrace("state", "cache/task-0", "rewind", "--to-timestamp=2024-01-01", status=2).stderr
    )
    assert "3" in millrace("state", "cache/task-0", "dump", "--operator", 1).stdout


def test_topics_that_would_lose_something_are_refused(millrace, kafka):
    source, sink = kafka.topic(), kafka.topic()
    sql = kafka.source(source) + kafka.sink(sink) + "INSERT INTO sink SELECT count(*) AS n FROM source"
    group = Group(millrace, kafka, sql)
    changelog = kafka.topic(name=f"millrace-{group.name}-changelog")
    assert "has cleanup.policy=delete" in group.refusal(status=1)
    kafka.delete(changelog)
    member = group.join(None)
    kafka.send(source, *numbered(3))
    member.wait_for_count(kafka, sink, 3)
    member.stop()
    kafka.delete(changelog)
    assert f'topic "{changelog}" is not the one that cluster' in group.refusal(status=1)
    kafka.delete(f"millrace-{group.name}-tasks")
    assert "left over from an earlier cluster" in group.refusal(status=1)


def test_a_user_who_may_not_create_topics_is_told_what_to_create(millrace, kafka):
    source = kafka.topic(2)
    group = Group(millrace, kafka, kafka.source(source, **login(kafka)) + "SELECT count(*) FROM source")
    scopes = [
        (admin.ResourceType.TOPIC, f"millrace-{group.name}-", admin.ResourcePatternType.PREFIXED),
        (admin.ResourceType.BROKER, "kafka-cluster", admin.ResourcePatternType.LITERAL),
    ]
    allow = admin.AclOperation.DESCRIBE, admin.AclPermissionType.ALLOW
    rules = [admin.AclBinding(*scope, f"User:{USER}", "*", *allow) for scope in scopes]
    for future in kafka.admin.create_acls(rules).values():
        future.result()
    everything = admin.AclBindingFilter(
        admin.ResourceType.ANY,
        None,
        admin.ResourcePatternType.ANY,
        None,
        None,
        admin.AclOperation.ANY,
        admin.AclPermissionType.ANY,
    )
    try:
        wait_for(lambda: len(kafka.admin.describe_acls(everything).result()) >= 2)
        log = group.refusal(status=1)
    finally:
        kafka.admin.delete_acls([everything])[everything].result()
    assert log.count("kafka-topics.sh") == 3
    assert f"--topic millrace-{group.name}-changelog --partitions 2 --config cleanup.policy=compact" in log
