"""What a stream's checkpoints become in a Delta table's log."""

import json

import pyarrow as pa
from deltalake import DeltaTable
from kafka_cluster import wait_for
from s3_service import LOSE_ANSWER, refusal

EVENTS = "CREATE TABLE events (id BIGINT) USING json OPTIONS ('path' = 'in.json');"


def add(directory, *ids):
    with (directory / "in.json").open("a") as file:
        file.writelines(f'{{"id":{each}}}\n' for each in ids)


def test_recovered_checkpoints_share_a_commit(millrace, bucket, tmp_path):
    """The first is in the table, though the process that was killed never learnt that."""
    table = f"CREATE TABLE t USING delta OPTIONS ('path' = '{bucket.url}/t');"
    sql = f"SET checkpoint.interval = '20 milliseconds'; {EVENTS} {table} INSERT INTO t SELECT * FROM STREAM events"
    commits = []

    def fail_after_one_commit(request):
        if commits:
            return refusal(503, "SlowDown")
        if request.method == "PUT" and "_delta_log" in request.path:
            commits.append(request)
            return LOSE_ANSWER
        return None

    bucket.fault = fail_after_one_commit
    add(tmp_path)
    process = millrace.start("run", "-e", sql, "--checkpoint", "ck")
    for number in range(1, 8):
        add(tmp_path, number)
        wait_for(lambda number=number: commits and list(tmp_path.glob(f"ck/output/*/{number}")))
    process.kill()
    process.wait()
    bucket.fault = lambda _: None
    millrace("run", "-e", sql, "--checkpoint", "ck", "--available-now")
    lines = millrace("run", "-e", f"{table} SELECT * FROM t").stdout.splitlines()
    assert sorted(json.loads(line)["id"] for line in lines) == list(range(1, 8))
    assert len([key for key in bucket.sizes("t/_delta_log/") if key.endswith(".json")]) <= 3


def test_complete_mode_replaces_the_table(millrace, tmp_path):
    sql = f"""{EVENTS} CREATE TABLE t USING delta OPTIONS ('path' = 't', 'outputMode' = 'complete');
              INSERT INTO t SELECT id, count(*) AS n FROM STREAM events GROUP BY id HAVING n < 3"""
    for ids, expected in ((1, 2, 2), {1: 1, 2: 2}), ((1, 1, 2), {}):
        add(tmp_path, *ids)
        millrace("run", "-e", sql, "--checkpoint", "ck", "--available-now")
        rows = pa.table(DeltaTable(tmp_path / "t").scan().read_all()).to_pylist()
        assert sorted((row["id"], row["n"]) for row in rows) == sorted(expected.items())
