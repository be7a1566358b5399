"""Records that kill or hang the process that runs users' code, and processes that end for other reasons."""

import json
import subprocess

import pytest
from pipelines import printed, run

COUNT = 60
CODE = """
import os, signal, time

def check(number):
    how, which = os.environ["FAILURE"].split()
    if which == "once":
        fails = number % 30 == 10 and not os.path.exists(f"failed-{number}")
        if fails:
            os.mkdir(f"failed-{number}")
    elif which == "later":
        if number == 30:
            open("broken", "w").close()
        fails = os.path.exists("broken")
    else:
        fails = which == "all" or str(number) in which.split(",")
    if fails:
        {"exit": lambda: os._exit(9), "hang": lambda: time.sleep(99), "kill": lambda: os.kill(os.getpid(), 9)}[how]()
    return number

def batch(numbers):
    import pyarrow
    return pyarrow.array([check(number) for number in numbers.to_pylist()], pyarrow.int64())

def table(number):
    yield (check(number),)

class Count:
    "It has written to its state, and the worker has taken that in, by the time that it fails."
    def init(self, handle):
        self.seen = handle.getListState("seen", "id BIGINT")
    def handleInputRows(self, key, rows, timers):
        for row in rows:
            self.seen.appendValue((row.id,))
            count = len(list(self.seen.get()))
            yield check(row.id), count

class CountTogether(Count):
    async def handleInputRows(self, key, rows, timers):
        for row in rows:
            await self.seen.appendValue((row.id,))
            count = len(list(await self.seen.get()))
            yield check(row.id), count

class Transaction:
    def open(self, partition, epoch):
        self.rows = []
        return True
    def process(self, row):
        self.rows.append(check(row.id))
    def close(self, error):
        with open("stored", "a") as file:
            file.writelines(f"{number}\\n" for number in self.rows if not error)
"""
SCALAR = "CREATE FUNCTION f(n BIGINT) RETURNS BIGINT LANGUAGE PYTHON {}; SELECT f(id) AS id FROM STREAM numbers"
PROCESSOR = """CREATE FUNCTION f(t TABLE) RETURNS TABLE (id BIGINT, n INT) LANGUAGE PYTHON HANDLER 'code_.{}';
               SELECT * FROM f(TABLE(STREAM numbers) PARTITION BY id % 3)"""
FOREACH = (
    "CREATE TABLE f USING foreach OPTIONS (handler 'code_.Transaction'); INSERT INTO f SELECT {} FROM STREAM numbers"
)
QUERIES = {
    "scalar": SCALAR.format("HANDLER 'code_.check'"),
    "batch": SCALAR.format("HANDLER 'code_.batch' OPTIONS (batch 'arrow')"),
    "table": """CREATE FUNCTION f(n BIGINT) RETURNS TABLE (v BIGINT) LANGUAGE PYTHON HANDLER 'code_.table';
                SELECT v AS id FROM STREAM numbers, LATERAL f(id)""",
    "processor": PROCESSOR.format("Count"),
    "asynchronous": PROCESSOR.format("CountTogether"),
    "foreach": FOREACH.format("id"),
    "beside foreach": "CREATE FUNCTION g(n BIGINT) RETURNS BIGINT LANGUAGE PYTHON HANDLER 'code_.check';"
    + FOREACH.format("g(id) AS id"),
}


def numbers(directory):
    (directory / "in.json").write_text("".join(f'{{"id": {n}}}\n' for n in range(COUNT)))
    return "CREATE TABLE numbers (id BIGINT) USING json OPTIONS (path 'in.json');"


def rejected(directory):
    path = directory / "c/rejected.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def outcome(millrace, kind, failure, status):
    directory = millrace.directory
    (directory / "code_.py").write_text(CODE)
    flags = ["--available-now", "--workers=1", "--checkpoint=c"]
    flags += ["--set=function.timeout=500ms"] * ("hang" in failure)
    done = millrace("run", *flags, "-e", numbers(directory) + QUERIES[kind], env={"FAILURE": failure}, status=status)
    if "foreach" in kind and status != 1:
        return done, [{"id": int(line)} for line in (directory / "stored").read_text().split()]
    return done, printed(done)


def check_rows(kind, rows, missing=()):
    expected = [n for n in range(COUNT) if n not in missing]
    if kind in ("processor", "asynchronous"):
        counts = {n: sum(other <= n and other % 3 == n % 3 for other in expected) for n in expected}
        assert sorted((row["id"], row["n"]) for row in rows) == sorted(counts.items())
    else:
        assert [row["id"] for row in rows] == expected


@pytest.mark.parametrize(
    ("kind", "how", "which"),
    [
        ("scalar", "exit", "0,1,59"),
        ("scalar", "hang", "7"),
        ("scalar", "kill", "7"),
        ("batch", "exit", "7"),
        ("table", "exit", "7"),
        ("processor", "exit", "0,31"),
        ("asynchronous", "exit", "31"),
        ("foreach", "exit", "0,31"),
        ("beside foreach", "exit", "31"),
    ],
)
def test_the_record_to_blame_is_rejected_and_no_other(millrace, tmp_path, kind, how, which):
    missing = [int(n) for n in which.split(",")]
    check_rows(kind, outcome(millrace, kind, f"{how} {which}", 3)[1], missing)
    kept = rejected(tmp_path)
    assert sorted(each["position"] for each in kept) == sorted(f"in.json, line {n + 1}" for n in missing)
    blame = (
        f'"{"g" if kind == "beside foreach" else "f"}" failed: it {"hangs" if how == "hang" else "kills"} the Python'
    )
    assert all(blame in each["error"] for each in kept)


@pytest.mark.parametrize("kind", ["processor", "beside foreach"])
def test_a_process_that_is_killed_from_outside_costs_no_record(each_millrace, kind):
    done, rows = outcome(each_millrace, kind, "kill once", 0)
    check_rows(kind, rows)
    assert "the Python process has died" in done.stderr


@pytest.mark.parametrize(("kind", "which"), [("scalar", "all"), ("processor", "later"), ("foreach", "later")])
def test_code_that_fails_whatever_the_record_stops_the_pipeline(millrace, tmp_path, kind, which):
    assert "whatever the record" in outcome(millrace, kind, f"exit {which}", 1)[0].stderr
    assert not rejected(tmp_path)


def test_code_that_cannot_be_loaded_again_stops_the_pipeline(millrace, tmp_path):
    (tmp_path / "gone.py").write_text("import os\ndef f(n):\n  os.remove('gone.py')\n  os._exit(1)")
    done = run(millrace, numbers(tmp_path) + SCALAR.format("HANDLER 'gone.f'"), "--checkpoint=c", status=1)
    assert "No module named 'gone'" in done.stderr and not rejected(tmp_path)


def test_a_record_that_ends_the_java_process_is_rejected(millrace, tmp_path):
    (tmp_path / "Ends.java").write_text(
        "public class Ends { public Long call(Long n) { if (n == 7) System.exit(4); return n; } }"
    )
    subprocess.run(["javac", "Ends.java"], cwd=tmp_path, check=True)
    sql = numbers(tmp_path) + "CREATE FUNCTION f AS 'Ends' USING JAR '.'; SELECT f(id) AS id FROM STREAM numbers"
    done = millrace("run", "--available-now", "--workers=1", "--checkpoint=c", "-e", sql, status=3, timeout=500)
    check_rows("scalar", printed(done), [7])
    assert "it kills the Java process" in rejected(tmp_path)[0]["error"]
