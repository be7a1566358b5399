"""Changes that pile up, in groups that grow from a few rows to many and shrink again, against SQLite."""

import json
import random
import sqlite3

import pytest
from test_changing import add_file, catch_up, rows, upserting

STREAM = """
CREATE TABLE lines (id INT, a INT, b INT) USING json OPTIONS ('path' = 'in');
CREATE VIEW s AS SELECT * FROM STREAM lines;
"""


def ranked(table, function, condition):
    """Rows repeat and tie, and are wide enough that a walk down a long top frees what it has read."""
    return f"""SELECT a, place, b, tied, wide FROM (
        SELECT *, row_number() OVER w AS place, {function}() OVER w AS tied
        FROM (SELECT a, b, b || '{"x" * 300}' AS wide FROM {table} WHERE b IS NOT NULL)
        WINDOW w AS (PARTITION BY a ORDER BY b DESC)) WHERE {condition}"""


QUERIES = {
    "places of a table": ("a, place", ranked("t", "rank", "place <= 3")),
    "places of a stream": ("a, place", ranked("s", "dense_rank", "place <= 3")),
    "ties of a table": ("a, place", ranked("t", "dense_rank", "tied <= 2")),
    "ties of a stream": ("a, place", ranked("s", "rank", "tied <= 4")),
    "every place": ("a, place", ranked("t", "rank", "place > 1")),
    "extremes": (
        "a",
        "SELECT x.a, min(x.b) AS least, max(x.id) AS most, count(DISTINCT y.b) AS n "
        "FROM t x LEFT JOIN t y ON x.b = y.id GROUP BY x.a",
    ),
    "join": ("id, other", "SELECT x.id, y.id AS other, y.b FROM t x LEFT JOIN t y ON x.a = y.id AND x.b > y.b"),
}


def random_records(rng, share_deleted):
    for _ in range(1000):
        key = rng.randrange(600)
        if rng.random() < share_deleted:
            yield {"id": key, "gone": True}
        else:
            yield {"id": key, "a": min(int(rng.expovariate(0.7)), 8), "b": rng.randrange(200)}


@pytest.mark.parametrize("name", QUERIES)
def test_backlogs_agree_with_sqlite(each_millrace, name):
    key, query = QUERIES[name]
    rng, sink, database = random.Random(name), {}, sqlite3.connect(":memory:")
    database.executescript(
        """CREATE TABLE s (id INT, a INT, b INT);
        CREATE VIEW t AS SELECT * FROM s WHERE rowid IN (SELECT max(rowid) FROM s GROUP BY id) AND b IS NOT NULL"""
    )
    for number, (share_deleted, memory) in enumerate([(0.1, "64MB"), (0.98, "0"), (0.3, "64MB")]):
        records = list(random_records(rng, share_deleted))
        add_file(each_millrace, f"{number}.json", records)
        database.executemany("INSERT INTO s VALUES (?, ?, ?)", [(r["id"], r.get("a"), r.get("b")) for r in records])
        flags = ["--workers", 1 + number, "--set", f"state.memory={memory}"]
        for row in rows(catch_up(each_millrace, STREAM + upserting(key, query), *flags)):
            own = tuple(row.get(column) for column in key.split(", "))
            if "_op" in row:
                del sink[own]
            else:
                assert sink.get(own) != row
                sink[own] = row
        result = database.execute(query)
        names = [column[0] for column in result.description]
        written = [tuple(row.get(column) for column in names) for row in sink.values()]
        assert sorted(written, key=json.dumps) == sorted(result, key=json.dumps)


@pytest.mark.parametrize("name", [name for name in QUERIES if name != "join"])
def test_a_sink_with_the_key_of_a_ranking_or_an_aggregate_needs_no_copy(millrace, name):
    add_file(millrace, "1.json", [])
    (millrace.directory / "query.sql").write_text(STREAM + upserting(*QUERIES[name]))
    plan = millrace("check", "query.sql").stdout.splitlines()
    assert "once a record has had all of its effects" in plan[2]
    assert plan[3].strip() == "* state: none"


def test_distinct_counts_outlast_rejections_and_edits(each_millrace):
    """Calls on one column share their entries. Each must still count only the rows that it has taken."""

    def counts(name, records, *calls):
        add_file(each_millrace, name, [{"id": 1, "a": a, "b": b} for a, b in records])
        columns = ", ".join(f"{call} AS c{i}" for i, call in enumerate(calls))
        sql = f"""{STREAM} CREATE TABLE out USING console OPTIONS ('outputMode' = 'update');
            INSERT INTO out SELECT {columns}, sum(if(b = 9, 9223372036854775807, 1)) AS n FROM s GROUP BY id"""
        written = rows(
            catch_up(each_millrace, sql, "--allow-state-change", status=3 if any(b == 9 for _, b in records) else 0)
        )
        return [tuple(row.values())[:-1] for row in written]

    every = "count(DISTINCT a)"
    low, high = f"{every} FILTER (WHERE b < 5)", f"{every} FILTER (WHERE b >= 5)"
    overflowing = [(1, 9), (2, 9)]
    assert counts("1.json", [(1, 0), *overflowing, (1, 0), (2, 0)], every, low, high) == [(1, 1, 0)] * 2 + [(2, 2, 0)]
    assert counts("2.json", [(1, 5), (1, 9), (1, 5), (3, 5)], every, low, high) == [(2, 2, 1)] * 2 + [(3, 2, 2)]
    odd = f"{every} FILTER (WHERE b % 2 = 1)"
    assert counts("3.json", [(1, 1), (3, 1), (3, 6)], low, high, odd) == [(2, 2, 1), (3, 2, 2), (3, 2, 2)]
