"""A LIMIT ends every process of a cluster."""

from members import Group, await_balance
from pipelines import numbered


def test_the_processes_exit_once_the_rows_are_written(millrace, kafka):
    source, sink = kafka.topic(2), kafka.topic()
    tables = kafka.source(source) + kafka.sink(sink, delivery="exactly-once")
    group = Group(millrace, kafka, tables + "INSERT INTO sink SELECT id FROM source LIMIT 7")
    members = group.join("first"), group.join("second")
    await_balance(*members)
    kafka.send(source, *numbered(20))
    for member in members:
        member.end(0)
    assert len(kafka.committed_rows(sink)) == 7


def test_they_wait_for_the_stateful_operators_that_follow(millrace, kafka):
    source, sink = kafka.topic(3), kafka.topic()
    query = (
        "SELECT id % 4 AS k, count(*) AS n FROM (SELECT DISTINCT id FROM (SELECT id FROM source LIMIT 12)) GROUP BY 1"
    )
    group = Group(millrace, kafka, kafka.source(source) + kafka.sink(sink) + f"INSERT INTO sink {query}")
    kafka.send(source, *numbered(40))
    group.join("first").end(0)
    assert sum({row["k"]: row["n"] for row in kafka.rows(sink)}.values()) == 12
