"""A cluster cannot take an update back."""

import json

from kafka_cluster import wait_for
from members import Group
from test_cluster_changing import contents


def test_a_cluster_stops_at_half_an_update(millrace, kafka):
    source, sink = kafka.topic(2), kafka.topic()
    sql = "SET cluster.tasks = 2; SET checkpoint.interval = '200 milliseconds';"
    sql += kafka.source(source, "id INT, a INT, b BIGINT, PRIMARY KEY (id)", name="t")
    sql += kafka.table("out", topic=sink, format="json", key="k", outputMode="upsert", delivery="at-least-once")
    sql += "INSERT INTO out SELECT a AS k, sum(b) AS v FROM t GROUP BY a;"

    def put(**row):
        kafka.put(source, row, key=json.dumps({"id": row["id"]}), partition=row["id"] % 2)
        kafka.flush()

    group = Group(millrace, kafka, sql)
    first = group.join("first")
    put(id=1, a=1, b=5)
    put(id=2, a=2, b=2**63 - 1)
    wait_for(lambda: contents(kafka, sink) == {1: 5, 2: 2**63 - 1}, pause=0.2)
    put(id=1, a=2, b=5)
    assert 'a cluster cannot take back the update of table "t"' in first.end(1)

    second = group.join("second", "--set", "cluster.allowHalfUpdates=true")
    put(id=1, a=3, b=5)
    wait_for(lambda: contents(kafka, sink) == {2: 2**63 - 1, 3: 5}, pause=0.2)
    second.stop()
