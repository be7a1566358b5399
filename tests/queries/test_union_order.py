"""The branches of a static UNION ALL reach an operator in the order written, as in Spark."""

import json
import resource
import subprocess

import pytest

COUNT = 5000  # A branch of this many rows takes many slices.
TABLES = "".join(f"CREATE TABLE {name} (n INT) USING csv OPTIONS ('path' = '{name}.csv');" for name in "ab")
A, B = list(range(COUNT)), list(range(-COUNT, 0))
UNIONS = {
    "constants": ("SELECT 3 AS n UNION ALL SELECT 1 UNION ALL SELECT 2", [3, 1, 2]),
    "tables": ("SELECT n FROM a UNION ALL SELECT n FROM b UNION ALL SELECT 7", [*A, *B, 7]),
    "one table twice": (
        "SELECT n FROM a WHERE n % 2 = 1 UNION ALL SELECT n FROM b UNION ALL SELECT n FROM a WHERE n % 2 = 0",
        A[1::2] + B + A[::2],
    ),
    "keyed branches": (
        "(SELECT n FROM a ORDER BY n DESC) UNION ALL SELECT min(n) FROM b WHERE n < 0 UNION ALL SELECT n FROM b",
        [*A[::-1], B[0], *B],
    ),
}


@pytest.mark.parametrize("shape", UNIONS)
def test_an_operator_gets_the_branches_in_order(millrace, shape):
    for name, numbers in {"a": A, "b": B}.items():
        (millrace.directory / f"{name}.csv").write_text("".join(f"{n}\n" for n in numbers))
    union, expected = UNIONS[shape]
    sql = f"""{TABLES} CREATE VIEW u AS {union};
              SELECT collect_list(n) AS n FROM u;
              SELECT DISTINCT ON (n * 0) n FROM u;
              SELECT n FROM u ORDER BY n * 0 LIMIT 2;
              SELECT collect_list(n) AS n FROM VALUES (0) v(zero) JOIN u ON n * 0 = zero"""
    printed = [json.loads(line)["n"] for line in millrace("run", "-e", sql).stdout.splitlines()]
    assert printed == [expected, expected[0], *expected[:2], expected]


def test_every_branch_gets_the_rows_of_a_pipe(millrace):
    sql = """CREATE TABLE t (n INT) USING csv OPTIONS ('path' = '/dev/stdin');
             SELECT n FROM t UNION ALL SELECT -n FROM t ORDER BY n"""
    printed = millrace("run", "-e", sql, stdin="1\n2\n").stdout.splitlines()
    assert [json.loads(line)["n"] for line in printed] == [-2, -1, 1, 2]


def test_every_query_gets_the_rows_of_a_pipe(millrace):
    table = "CREATE TABLE {} (n INT) USING csv OPTIONS ('path' = '{}');"
    sql = table.format("t", "/dev/stdin") + "SELECT count(*) AS n FROM t; SELECT sum(n) AS n FROM t;"
    printed = millrace("run", "-e", sql, stdin="1\n2\n").stdout.splitlines()
    assert sorted(json.loads(line)["n"] for line in printed) == [2, 3]
    refused = millrace("run", "-e", sql + table.format("u", "-") + "SELECT * FROM u", status=2)
    assert 'table "t" reads it already' in refused.stderr


def test_only_the_running_branch_holds_descriptors(millrace):
    (millrace.directory / "a.csv").write_text("1\n")
    union = " UNION ALL ".join(f"SELECT n * {i} AS n FROM a" for i in range(100))
    process = millrace.start(
        "run",
        "-e",
        f"{TABLES} SELECT collect_list(n) AS n FROM ({union})",
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert json.loads(process.communicate()[0] or "{}") == {"n": list(range(100))}
