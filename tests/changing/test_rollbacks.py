"""Updates that fail after their table: under load, at the sink, and what a restart makes of a sink's notes."""

import json
import random
import sqlite3
import subprocess

import pytest
from test_changing import add_file, catch_up, rows, upserting
from web import Site

HUGE = 2**62
REJECTED = 3  # The exit status.
TABLES = """
CREATE TABLE t (id INT PRIMARY KEY, a INT, b BIGINT) USING json OPTIONS ('path' = 'in');
CREATE TABLE u (id INT PRIMARY KEY, a INT, b BIGINT) USING json OPTIONS ('path' = 'u.json');
CREATE TABLE out USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'k');
INSERT INTO out
"""
# Each fails wherever a row of t has a HUGE b, and nowhere else.
QUERIES = {
    "aggregate": "SELECT a AS k, sum(b) + sum(b) AS v FROM t GROUP BY a",
    "join": "SELECT t.id AS k, t.b * 2 + u.b AS v FROM t JOIN u ON t.a = u.id",
    "both": "SELECT u.a AS k, max(t.b) * 2 + count(*) AS v FROM t JOIN u ON t.a = u.id GROUP BY u.a",
    "ranking": "SELECT id AS k, b * 2 AS v FROM "
    "(SELECT *, row_number() OVER (PARTITION BY a ORDER BY b DESC, id) AS place FROM t) WHERE place <= 2",
    "twice": "SELECT x.id AS k, y.c AS v FROM t x JOIN (SELECT id, b * 2 AS c FROM t) y ON x.a = y.id",
}


def materialize(result, written):
    for row in written:
        result[row["k"]] = row.get("v")
    return {key: value for key, value in result.items() if value is not None}


@pytest.mark.parametrize(("workers", "memory"), [(1, "1GB"), (3, "0")])
@pytest.mark.parametrize("name", QUERIES)
def test_failing_updates_are_as_if_they_had_not_come(millrace, name, workers, memory):
    """Good and bad updates pile up. A row stays in its own two groups, where no other row fails."""
    rng, count, sql = random.Random(workers), 200, f"SET state.memory = '{memory}'; {TABLES} {QUERIES[name]}"
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE t (id INT PRIMARY KEY, a, b); CREATE TABLE u (id INT PRIMARY KEY, a, b)")
    others = [{"id": i, "a": i, "b": i} for i in range(2 * count)]
    database.executemany("INSERT INTO u VALUES (:id, :a, :b)", others)
    (millrace.directory / "u.json").write_text("".join(json.dumps(row) + "\n" for row in others))
    result = {}
    for number in range(3):
        ids = rng.choices(range(count), k=1500) if number else range(count)
        records = [{"id": i, "a": i + rng.choice([0, count]), "b": rng.randrange(100)} for i in ids]
        for record in rng.sample(records, 200 if number else 0):
            record["b"] += HUGE
        database.executemany("REPLACE INTO t VALUES (:id, :a, :b)", [row for row in records if row["b"] < HUGE])
        add_file(millrace, f"{number}.json", records)
        result = materialize(
            result, rows(catch_up(millrace, sql, "--workers", workers, status=REJECTED if number else 0))
        )
        assert result == dict(database.execute(QUERIES[name]))


def test_only_the_failing_row_of_an_array_is_rolled_back(each_millrace):
    sql = TABLES + QUERIES["aggregate"]
    (each_millrace.directory / "u.json").touch()
    add_file(each_millrace, "1.json", [{"id": 1, "a": 1, "b": 1}, {"id": 2, "a": 2, "b": 2}])
    catch_up(each_millrace, sql)
    add_file(each_millrace, "2.json", [[{"id": 1, "a": 3, "b": HUGE}, {"id": 2, "a": 2, "b": 5}]])
    assert rows(catch_up(each_millrace, sql, "--workers", 2, status=REJECTED)) == [{"k": 2, "v": 10}]


def test_a_moved_row_that_the_sink_refuses_moves_back(each_millrace):
    with Site(lambda request: (400 if request.json["k"] == 2 else 200, "")) as site:
        sql = TABLES.replace("console OPTIONS (", f"http OPTIONS ('url' = '{site.url}', ") + QUERIES["aggregate"]
        (each_millrace.directory / "u.json").touch()
        for number, status in ((1, 0), (2, REJECTED)):
            add_file(each_millrace, f"{number}.json", [{"id": 1, "a": number, "b": 1}])
            catch_up(each_millrace, sql, "--set", "checkpoint.interval=1 hour", status=status)
        assert any(request.json["k"] == 2 for request in site.requests)
        assert materialize({}, [request.json for request in site.requests]) == {1: 2}


def test_notes_that_a_power_cut_may_have_lost_are_refused(each_millrace):
    sql = upserting("id", "SELECT id, a FROM t")
    add_file(each_millrace, "1.json", [{"id": 1, "a": 1}])
    catch_up(each_millrace, sql)
    assert not list(each_millrace.directory.glob("checkpoint/undo/*.boot"))
    add_file(each_millrace, "2.json", [{"id": 2, "a": 2}])
    process = each_millrace.start("run", "query.sql", "--checkpoint", "checkpoint", stdout=subprocess.PIPE)
    assert process.stdout.readline()
    process.kill()
    process.communicate()
    next(each_millrace.directory.glob("checkpoint/undo/*.boot")).write_text("another boot\n")
    assert 'cannot tell which rows of table "out" are stale' in catch_up(each_millrace, sql, status=2).stderr
    catch_up(each_millrace, sql, "--allow-state-change")
    catch_up(each_millrace, sql)


def test_an_edit_that_would_drop_the_notes_of_a_crash_is_refused(millrace):
    sql = upserting("a", "SELECT a, count(*) AS n FROM t GROUP BY a")
    edited = sql.replace("AS n", "AS n, sum(b) AS total")
    add_file(millrace, "1.json", [{"id": 1, "a": 1, "b": 1}])
    catch_up(millrace, sql)
    add_file(millrace, "2.json", [{"id": 2, "a": 2, "b": 2}])
    command = ["run", "query.sql", "--checkpoint", "checkpoint", "--set", "checkpoint.interval=1 hour"]
    process = millrace.start(*command, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    process.kill()
    process.communicate()
    assert "after a crash" in catch_up(millrace, edited, "--allow-state-change", status=2).stderr
    catch_up(millrace, sql)
    catch_up(millrace, edited, "--allow-state-change")


def test_a_later_update_outlasts_a_rollback_in_a_table_that_has_gained_a_column(each_millrace):
    sql = TABLES + "SELECT a AS k, 2 * max(a) AS v FROM t GROUP BY a"
    (each_millrace.directory / "u.json").touch()
    add_file(each_millrace, "1.json", [{"id": 1, "a": 1, "b": 1}])
    catch_up(each_millrace, sql)
    add_file(each_millrace, "2.json", [{"id": 1, "a": 2, "b": 2}, {"id": 1, "a": 3, "b": 3}])
    edited = sql.replace(" AS v", " AS v, sum(6 DIV (b - 2)) AS total")
    written = rows(catch_up(each_millrace, edited, "--allow-state-change", status=REJECTED))
    assert materialize({1: 2}, written) == {3: 6}
    assert {"k": 3, "v": 6, "total": 6} in written


@pytest.mark.parametrize("workers", [1, 3])
def test_a_rollback_neither_hides_nor_repeats_the_changes_of_a_backlog(millrace, workers):
    view = "SELECT a AS k, sum(b) AS v FROM t GROUP BY a HAVING v > 10"
    sql = TABLES.replace(" OPTIONS ('outputMode' = 'upsert', 'key' = 'k')", "")
    sql += f"SELECT * FROM changes(TABLE({view}))"
    (millrace.directory / "u.json").touch()
    add_file(millrace, "1.json", [{"id": 1, "a": 1, "b": 1}, {"id": 2, "a": 2, "b": 1}, {"id": 3, "a": 2, "b": -5}])
    catch_up(millrace, sql)
    updates = [(1, 20), (1, 1), (2, -2 * HUGE), (1, 30), (2, 50), (1, 1), (2, 1), (1, 40)]
    add_file(millrace, "2.json", [{"id": i, "a": i, "b": b} for i, b in updates])
    written = rows(catch_up(millrace, sql, "--workers", workers, status=REJECTED))
    assert [row["v"] for row in written if row["k"] == 1] == [20, 20, 30, 30, 40]
    assert [row["_op"] for row in written if row["k"] == 2] in ([], ["insert", "delete"])
