"""Edits that a changing result outlasts: an aggregate's functions, and the static rows that it holds."""

import random
import sqlite3

import pytest
from test_changing import add_file, catch_up, rows, upserting

CALLS = {
    "n": "count(*)",
    "total": "sum(x.b * 2)",
    "kinds": "count(DISTINCT x.b)",
    "top": "max(x.b)",
    "low": "min(x.id)",
}
# The query, and the functions of each run. Each new function reads a column that the table has not kept.
EDITS = {
    "table": ("SELECT x.a, {} FROM t x GROUP BY x.a HAVING count(*) > 1", ["n", "total n kinds", "low total n kinds"]),
    "another key": ("SELECT CAST(x.a AS BIGINT) AS a, {} FROM t x GROUP BY x.a, x.a - 1", ["n", "top n", "low n"]),
}


def apply(sink, written):
    for row in written:
        if row.get("_op") == "delete":
            del sink[row["a"]]
        else:
            sink[row["a"]] = row


@pytest.mark.parametrize("shape", EDITS)
def test_a_new_function_has_the_rows_that_came_after_it(millrace, shape):
    query, runs = EDITS[shape]
    rng, database, sink, since = random.Random(shape), sqlite3.connect(":memory:"), {}, {}
    database.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, run INT)")
    for run, names in enumerate(names.split() for names in [*runs, runs[-1]]):
        since = {name: since.get(name, run) for name in names}
        records = [{"id": rng.randrange(30), "a": rng.randrange(5), "b": 100 * run + i} for i in range(25)]
        for record in records:
            database.execute(f"REPLACE INTO t VALUES (:id, :a, :b, {run})", record)
            if rng.random() < 0.3:
                record["gone"] = True
                database.execute("DELETE FROM t WHERE id = :id", record)
        add_file(millrace, f"{run}.json", records)
        sql = upserting("a", query.format(", ".join(f"{CALLS[name]} AS {name}" for name in names)))
        written = rows(catch_up(millrace, sql, "--workers", 1 + run % 2, *["--allow-state-change"] * (run < len(runs))))
        apply(sink, written)
        filtered = ", ".join(f"{CALLS[name]} FILTER (WHERE x.run >= {since[name]})" for name in names)
        expected = {key: values for key, *values in database.execute(query.format(filtered))}
        assert sink.keys() == expected.keys()
        for key in sink.keys() & {row["a"] for row in written}:
            assert [sink[key].get(name) for name in names] == expected[key]
    assert all("value" in entry or "space" in entry for entry in rows(millrace("state", "checkpoint", "dump")))


def test_an_earlier_row_takes_nothing_from_a_later_one_that_is_alike(each_millrace):
    add_file(each_millrace, "1.json", [{"id": 1, "a": 1, "b": 0}, {"id": 2, "a": 1, "b": 10}])
    catch_up(each_millrace, upserting("a", "SELECT a, count(*) AS n FROM t GROUP BY a"))
    edited = upserting("a", "SELECT a, count(*) AS n, sum(10 DIV b) AS total FROM t GROUP BY a")
    assert "It would start, empty, the state of sum(" in catch_up(each_millrace, edited, status=2).stderr
    assert "new      state of sum(" in each_millrace("check", "query.sql", "--checkpoint", "checkpoint").stdout
    add_file(each_millrace, "2.json", [{"id": 1, "gone": True}, {"id": 3, "a": 1, "b": 0}, {"id": 4, "a": 1, "b": 10}])
    written = rows(catch_up(each_millrace, edited, "--allow-state-change", "--workers", 1, status=3))
    assert written[-1] == {"a": 1, "n": 2, "total": 1}
    add_file(each_millrace, "3.json", [{"id": 3, "gone": True}, {"id": 2, "gone": True}])
    assert rows(catch_up(each_millrace, edited))[-1] == {"a": 1, "n": 1, "total": 1}


def test_an_earlier_row_that_a_rollback_restores_stays_out_of_the_new_function(millrace):
    most = 2**31 - 1
    add_file(millrace, "1.json", [{"id": 1, "a": 1, "b": 5}])
    catch_up(millrace, upserting("a", "SELECT a, count(*) AS n FROM t GROUP BY a"))
    edited = upserting("a", f"SELECT a, count(*) AS n, sum(b * {2**32}) AS total FROM t GROUP BY a")
    records = [{"id": 2, "a": 2, "b": most}, {"id": 1, "a": 2, "b": most}, {"id": 3, "a": 1, "b": 1}]
    add_file(millrace, "2.json", records)  # Moving row 1 overflows the sum of group 2.
    sink = {}
    apply(sink, rows(catch_up(millrace, edited, "--allow-state-change", status=3)))
    assert sink == {1: {"a": 1, "n": 2, "total": 2**32}, 2: {"a": 2, "n": 1, "total": most * 2**32}}


@pytest.mark.parametrize(
    ("query", "added"),
    [
        ("SELECT a, max(b) AS top{} FROM t GROUP BY a", "sum(b)"),
        ("SELECT a, max(b) AS top{} FROM t GROUP BY a", "count(*)"),
        ("SELECT a, count(*) AS n{} FROM t GROUP BY a", "sum(coalesce(b, 1))"),
        ("SELECT x.a, max(x.b) AS top{} FROM t x JOIN t y ON x.a = y.id GROUP BY x.a", "min(x.b)"),
    ],
)
def test_a_function_that_cannot_tell_earlier_rows_from_later_ones_is_refused(millrace, query, added):
    add_file(millrace, "1.json", [{"id": 1, "a": 1, "b": 5}])
    catch_up(millrace, upserting("a", query.format("")))
    edited = upserting("a", query.format(f", {added} AS added"))
    assert "cannot go on from" in catch_up(millrace, edited, "--allow-state-change", status=2).stderr


@pytest.mark.parametrize(
    "edited",
    [
        "SELECT a, count(*) AS n, sum(b) AS total FROM t GROUP BY a HAVING total > 1",
        "SELECT a, count(*) + 1 AS n, sum(b) AS total FROM t GROUP BY a",
        "SELECT a, count(*) AS n, sum(b) AS total FROM t WHERE a > 1 GROUP BY a",
        "SELECT a, count(*) AS n, sum(c) AS total FROM (SELECT a, 1 / b AS c FROM t) GROUP BY a",
    ],
)
def test_a_new_function_lets_no_other_edit_through(millrace, edited):
    add_file(millrace, "1.json", [{"id": 1, "a": 1}])
    catch_up(millrace, upserting("a", "SELECT a, count(*) AS n FROM t GROUP BY a"))
    assert "cannot go on from" in catch_up(millrace, upserting("a", edited), "--allow-state-change", status=2).stderr


def upserting_a_stream(query):
    return "CREATE TABLE s (a INT, b INT) USING json OPTIONS ('path' = 'in');" + upserting("a", query)


def test_a_group_of_a_stream_is_withdrawn_after_an_edit(millrace):
    sql = upserting_a_stream("SELECT a, count(*) AS n{} FROM STREAM s GROUP BY a HAVING n < 3")
    add_file(millrace, "1.json", [{"a": 1}, {"a": 1}, {"a": 2}])
    catch_up(millrace, sql.format(""))
    add_file(millrace, "2.json", [{"a": 1}, {"a": 2, "b": 7}])
    written = rows(catch_up(millrace, sql.format(", sum(b) AS total"), "--allow-state-change", "--workers", 1))
    assert written == [{"a": 1, "_op": "delete"}, {"a": 2, "n": 2, "total": 7}]


def test_groups_that_start_afresh_are_not_counted_twice(millrace):
    sql = upserting_a_stream("SELECT a, count(*) AS n FROM (SELECT a, b FROM STREAM s GROUP BY a, b{}) GROUP BY a")
    add_file(millrace, "1.json", [{"a": 1, "b": 1}])
    catch_up(millrace, sql.format(""))
    assert "cannot go on from" in catch_up(millrace, sql.format(", a + b"), "--allow-state-change", status=2).stderr


def test_static_rows_follow_their_file_from_run_to_run(each_millrace):
    sql = "CREATE TABLE wanted (a INT) USING csv OPTIONS ('path' = 'wanted.csv');"
    sql += upserting("a", "SELECT a, count(id) AS n FROM wanted LEFT JOIN t USING (a) GROUP BY a")

    def run(wanted):
        (each_millrace.directory / "wanted.csv").write_text(wanted)
        return rows(catch_up(each_millrace, sql, "--workers", 2))

    add_file(each_millrace, "1.json", [{"id": 1, "a": 1}, {"id": 2, "a": 3}])
    sink = {}
    apply(sink, run("1\n2\n"))
    assert sink == {1: {"a": 1, "n": 1}, 2: {"a": 2, "n": 0}}
    assert run("2\n1\n") == []
    assert sorted(run("3\n1\n"), key=lambda row: row["a"]) == [{"a": 2, "_op": "delete"}, {"a": 3, "n": 1}]
    assert len(run("")) == 2


def test_a_static_row_that_fails_takes_no_other_with_it(millrace):
    sql = upserting("a", "SELECT DISTINCT 6 DIV a AS a FROM (SELECT a FROM t UNION ALL VALUES (1), (0), (2))")
    add_file(millrace, "1.json", [{"id": 1, "a": 3}])
    assert sorted(row["a"] for row in rows(catch_up(millrace, sql, status=3))) == [2, 3, 6]
