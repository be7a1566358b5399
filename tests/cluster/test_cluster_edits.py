"""A function is added to a cluster's aggregates, and the others keep their values."""

import json

from kafka_cluster import wait_for
from members import Group


def test_a_new_function_keeps_the_others_and_their_topics(millrace, kafka):
    source, sinks = kafka.topic(2), {"s": kafka.topic(), "t": kafka.topic()}
    sql = "SET cluster.tasks = 2; SET checkpoint.interval = '200 milliseconds';"
    sql += kafka.source(source, "id INT, a INT, b INT", name="s")
    sql += kafka.source(source, "id INT, a INT, b INT, PRIMARY KEY (id)", name="t")
    for table, topic in sinks.items():
        sql += kafka.table(f"of_{table}", topic=topic, format="json", key="a", outputMode="upsert")
        sql += f"INSERT INTO of_{table} SELECT a, count(*) AS n ${{MORE}} FROM {table} GROUP BY a;"
    sql += kafka.table("ids", topic=(ids := kafka.topic()), format="json", key="tag,id", outputMode="upsert")
    sql += "INSERT INTO ids SELECT 1 AS tag, id FROM t WHERE id = 0 UNION ALL SELECT 2, * FROM VALUES (7), (8);"

    def send(numbers, b):
        for number in numbers:
            kafka.put(source, {"id": number, "a": 1, "b": b}, key=json.dumps({"id": number}), partition=number % 2)
        kafka.flush()

    def await_row(table, **row):
        def last():
            return [json.loads(value) for value in dict(kafka.committed_messages(sinks[table])).values()]

        wait_for(lambda: last() == [{"a": 1, **row}], pause=0.2)

    group = Group(millrace, kafka, sql.replace("${MORE}", ""))
    member = group.join("cache")
    send(range(10), 1)
    await_row("s", n=10)
    await_row("t", n=10)
    wait_for(lambda: len(kafka.committed_messages(ids)) == 3, pause=0.2)
    member.stop()
    topics = group.topics()

    send(range(8, 12), 5)
    edited = sql.replace("${MORE}", ", sum(b) AS total")
    assert "It would start, empty, the state of sum(" in group.refusal(sql=edited)
    member = group.join("cache", "--allow-state-change", sql=edited)
    await_row("s", n=14, total=20)
    await_row("t", n=12, total=20)
    member.stop()

    member = group.join("another cache", sql=edited)
    send([0, 11], 2)
    await_row("s", n=16, total=24)
    await_row("t", n=12, total=19)
    member.stop()
    assert group.topics() == topics
    assert len(kafka.committed_messages(ids)) == 3
