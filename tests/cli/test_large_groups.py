"""Groups, frames and sorts that are large enough for their loops to pause and to free memory as they go."""

import json
import random
import statistics

import pytest

ROWS = 3000
VALUES = random.Random(7).sample(range(10 * ROWS), ROWS)
STREAM = "STREAM t WATERMARK ts DELAY OF INTERVAL 0 SECONDS"


def run(millrace, query, *flags, mode="append", status=0):
    """Row i is at second i. One more row, of another key, comes much later and closes everything."""
    rows = [{"k": "a", "v": value, "ts": second} for second, value in enumerate(VALUES)]
    rows.append({"k": "end", "v": -1, "ts": 10 * ROWS})
    sql = f"""CREATE TABLE t (k STRING, v INT, ts TIMESTAMP) USING json OPTIONS ('path' = '-');
              CREATE TABLE out USING json OPTIONS ('path' = '-', 'outputMode' = '{mode}');
              INSERT INTO out {query}"""
    done = millrace("run", "-e", sql, *flags, stdin="".join(json.dumps(row) + "\n" for row in rows), status=status)
    return done.stderr if status else [row for row in map(json.loads, done.stdout.splitlines()) if row["k"] == "a"]


def test_long_frames_along_a_stream(each_millrace):
    query = f"""SELECT k, min(v) OVER (w RANGE INTERVAL 999 SECONDS PRECEDING) AS least,
                       max(CAST(v + 100000 AS STRING)) OVER (w ROWS 1499 PRECEDING) AS most
                FROM {STREAM} WINDOW w AS (PARTITION BY k ORDER BY ts)"""
    expected = [
        {"k": "a", "least": min(VALUES[max(end - 1000, 0) : end]), "most": str(100000 + max(VALUES[start:end]))}
        for end in range(1, ROWS + 1)
        for start in [max(end - 1500, 0)]
    ]
    for mode in ("update", "append"):
        assert run(each_millrace, query, mode=mode) == expected


def test_one_large_static_partition(each_millrace):
    query = """SELECT k, rank() OVER (ORDER BY v) AS place, median(v) OVER (PARTITION BY k) AS middle,
                      sum(v) OVER (ORDER BY v ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS rest
               FROM t WHERE k = 'a' ORDER BY v"""
    ordered, middle = sorted(VALUES), statistics.median(VALUES)
    expected = [{"k": "a", "place": at + 1, "middle": middle, "rest": sum(ordered[at:])} for at in range(ROWS)]
    assert run(each_millrace, query) == expected


def test_many_overlapping_windows(each_millrace):
    query = f"""SELECT k, max(v) AS most, count(DISTINCT v % 700) AS kinds
                FROM {STREAM} GROUP BY k, window(ts, '1000 seconds', '1 second')"""
    windows = [VALUES[max(end - 1000, 0) : end] for end in range(1, ROWS + 1000)]
    expected = [{"k": "a", "most": max(rows), "kinds": len({value % 700 for value in rows})} for rows in windows]
    assert run(each_millrace, query) == expected


def test_a_limit_keeps_a_sort_small(each_millrace):
    rows = run(each_millrace, "SELECT k, v FROM t ORDER BY v DESC LIMIT 50 OFFSET 10", "--set", "table.memory=8k")
    assert [row["v"] for row in rows] == sorted(VALUES, reverse=True)[10:60]


def test_a_sort_stops_at_its_memory(each_millrace):
    errors = run(each_millrace, "SELECT k, v FROM t ORDER BY v", "--set", "table.memory=8k", status=1)
    assert "cannot sort these rows within table.memory (8192 bytes)" in errors


@pytest.mark.parametrize(("function", "memory"), [("rank", "0"), ("rank", "64m"), ("row_number", "64m")])
@pytest.mark.parametrize("order", ["v", "v DIV 2000 DESC", "ts DESC", "k"])
def test_holding_only_the_leaders_changes_no_ranking(each_millrace, order, function, memory):
    query = f"""SELECT k, v, {function}() OVER (PARTITION BY w ORDER BY {order}) AS place
                FROM (SELECT *, window(ts, '20 minutes') AS w FROM {STREAM}) QUALIFY place <= """
    top_n = run(each_millrace, query + "100", "--set", f"state.memory={memory}")
    assert len(top_n) >= 300
    expected = [row for row in run(each_millrace, query + "101") if row["place"] <= 100]
    assert sorted(top_n, key=str) == sorted(expected, key=str)


def test_a_ranking_holds_only_its_leaders(millrace, tmp_path):
    (tmp_path / "in.json").write_text("".join(f'{{"v": {value}, "ts": 1}}\n' for value in range(ROWS)))
    sql = f"""CREATE TABLE t (v INT, ts TIMESTAMP) USING json OPTIONS ('path' = 'in.json');
              SELECT v FROM (SELECT *, rank() OVER (PARTITION BY w ORDER BY v DESC) AS place
                             FROM (SELECT *, window(ts, '1 hour') AS w FROM {STREAM})) WHERE place <= """
    flags = ["run", "--available-now", "--checkpoint", "state", "-e"]
    millrace(*flags, sql + "3")
    assert 100 <= len(millrace("state", "state", "dump").stdout.splitlines()) < 210
    millrace(*flags, sql + "10")
    assert "--allow-state-change" in millrace(*flags, sql + "500", status=2).stderr
