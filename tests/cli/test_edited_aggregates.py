"""Adding, removing and reordering an aggregate's functions across restarts keeps the other functions' values."""

import json
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

TABLE = "CREATE TABLE t (k STRING, v INT, run INT, ts TIMESTAMP) USING json OPTIONS ('path' = '-');"
COUNT = TABLE + "SELECT k, count(*) AS n FROM STREAM t GROUP BY k"
COUNT_AND_SUM = TABLE + "SELECT k, sum(v) AS total, count(*) AS n FROM STREAM t GROUP BY k"
CALLS = {
    "n": "count(*)",
    "total": "sum(v)",
    "mean": "avg(v)",
    "top": "max(CAST(v AS STRING))",
    "kinds": "count(DISTINCT v)",
    "middle": "median(v)",
    "seen": "collect_set(v % 3)",
}
EDITS = [
    ["n", "kinds", "top"],
    ["middle", "total", "kinds", "n", "top"],
    ["total", "mean"],
    ["seen", "mean", "kinds", "n"],
]
KINDS = {
    "plain": ("update", "k"),
    "complete": ("complete", "k"),
    "tumbling": ("append", "k, window(ts, '70 seconds')"),
    "sliding": ("update", "k, window(ts, '60 seconds', '20 seconds')"),
    "panes": ("append", "k, window(ts, '60 seconds', '10 seconds')"),
    "sessions": ("append", "k, session_window(ts, '6 seconds')"),
}


def run(millrace, sql, *flags, stdin='{"k":"a","v":5}\n', status=0, directory="ckpt"):
    return millrace("run", "-e", sql, "--checkpoint", directory, *flags, stdin=stdin, status=status)


def changes(millrace, sql):
    listing = millrace("check", "-e", sql, "--checkpoint", "ckpt").stdout.split("checkpoint ckpt\n")[1]
    return [" ".join(line.split()[:4]) for line in listing.splitlines() if "state of" in line]


def test_a_new_function_needs_consent_and_starts_empty(each_millrace):
    run(each_millrace, COUNT)
    assert "It would start, empty, the state of sum(t.v)" in run(each_millrace, COUNT_AND_SUM, status=2).stderr
    kept, new = changes(each_millrace, COUNT_AND_SUM)
    assert (kept.split()[0], new) == ("kept", "new state of sum(t.v)")

    run(each_millrace, COUNT_AND_SUM, "--allow-state-change", stdin='{"k":"b","v":1}\n')
    dumped = [json.loads(line) for line in each_millrace("state", "ckpt", "dump").stdout.splitlines()]
    assert {tuple(entry["value"].values()) for entry in dumped if "value" in entry} == {(1, None), (1, 1)}
    assert run(each_millrace, COUNT_AND_SUM).stdout == '{"k":"a","total":5,"n":2}\n'

    assert "It would drop the state of sum(t.v)" in run(each_millrace, COUNT, status=2).stderr
    assert changes(each_millrace, COUNT)[1] == "dropped state of sum(t.v)"
    assert run(each_millrace, COUNT, "--allow-state-change").stdout == '{"k":"a","n":3}\n'


def records(rng, number):
    times = (40 * number + second + rng.randrange(12) for second in range(40))
    rows = ({"k": rng.choice("abc"), "v": rng.randrange(9), "run": number, "ts": time} for time in times)
    return "".join(json.dumps(row) + "\n" for row in rows)


def first_run_of(name, number):
    return first_run_of(name, number - 1) if number and name in EDITS[number - 1] else number


@pytest.mark.parametrize("kind", KINDS)
def test_edits_agree_with_filters_on_the_run(millrace, kind):
    mode, keys = KINDS[kind]
    window = keys.removeprefix("k, ").split("(")[0]

    def results(columns, stdin, directory):
        sql = f"""{TABLE} CREATE TABLE out USING console OPTIONS ('outputMode' = '{mode}');
                  INSERT INTO out SELECT k, {window} AS w, {", ".join(columns)}
                  FROM STREAM t WATERMARK ts DELAY OF INTERVAL 15 SECONDS GROUP BY {keys}"""
        done = run(millrace, sql, "--allow-state-change", "--workers=1", stdin=stdin, directory=directory)
        return {(row["k"], str(row["w"])): row for row in map(json.loads, done.stdout.splitlines())}

    starts = sorted({(name, first_run_of(name, number)) for number, names in enumerate(EDITS) for name in names})
    filtered = [f"{CALLS[name]} FILTER (WHERE run >= {start}) AS {name}{start}" for name, start in starts]
    rng, compared = random.Random(kind), 0
    for number, names in enumerate(EDITS):
        stdin = records(rng, number)
        got = results([f"{CALLS[name]} AS {name}" for name in names], stdin, "edited")
        expected = results(filtered, stdin, "unedited")
        assert got.keys() == expected.keys()
        for group, row in got.items():
            assert [row.get(name) for name in names] == [
                expected[group].get(f"{name}{first_run_of(name, number)}") for name in names
            ]
            compared += number > 0
    assert compared > 3


def test_only_the_function_whose_variable_changed_starts_afresh(millrace, monkeypatch):
    sql = TABLE + "SELECT k, count_if(v > ${LIMIT}) AS big, count(*) AS n{} FROM STREAM t GROUP BY k"
    monkeypatch.setenv("LIMIT", "1")
    run(millrace, sql.replace("{}", ""))
    added = run(millrace, sql.replace("{}", ", min(v) AS low"), "--allow-state-change")
    assert added.stdout == '{"k":"a","big":2,"n":2,"low":5}\n'
    monkeypatch.setenv("LIMIT", "2")
    assert run(millrace, sql.replace("{}", ""), "--allow-state-change").stdout == '{"k":"a","big":1,"n":3}\n'


def test_queries_that_differ_in_their_filters_keep_their_own_values(millrace):
    def both(columns):
        return TABLE + ";".join(f"SELECT '{k}' AS k, {columns} FROM STREAM t WHERE k = '{k}'" for k in "ab")

    run(millrace, both("count(*) AS n"), stdin='{"k":"a"}\n{"k":"a"}\n{"k":"b"}\n')
    edited = both("count(*) AS n, sum(v) AS total")
    done = run(millrace, edited, "--allow-state-change", stdin='{"k":"a","v":1}\n{"k":"b","v":2}\n')
    rows = {row["k"]: (row["n"], row.get("total")) for row in map(json.loads, done.stdout.splitlines())}
    assert rows == {"a": (3, 1), "b": (2, 2)}


def test_functions_can_be_added_to_a_checkpoint_of_version_1(millrace, tmp_path):
    def rows(sql, checkpoint, *flags):
        done = millrace("run", "-e", sql, "--available-now", "--checkpoint", checkpoint, *flags)
        return [json.loads(line) for line in done.stdout.splitlines()]

    shutil.copytree(Path(__file__).parents[1] / "checkpoints/format-1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(tmp_path / "state", tmp_path / "edited")
    shutil.copy(tmp_path / "later.json", tmp_path / "in")
    sql = (tmp_path / "pipeline.sql").read_text()
    expected = rows(sql, "state")
    shutil.rmtree(tmp_path / "out")
    for name in ("mean", "tumbling", "sliding", "session"):
        sql = sql.replace(f" AS {name}", f" AS {name}, approx_count_distinct(v) AS extra, collect_set(v) AS more")
    got = rows(sql, "edited", "--allow-state-change")
    assert any(row.get("n", 0) > row.get("extra", 0) == len(row["more"]) for row in got if "more" in row)
    kept = [{name: value for name, value in row.items() if name not in ("extra", "more")} for row in got]
    assert sorted(map(str, kept)) == sorted(map(str, expected))


def test_held_rows_are_counted_when_their_order_stops_mattering(millrace, tmp_path):
    """All of the first file is held when the second begins, and the full pipe keeps that from being finished."""
    (tmp_path / "in").mkdir()
    for name, start in ("a", 0), ("z", 1):
        rows = (json.dumps({"k": "one" * 20, "v": time, "ts": time}) + "\n" for time in range(start, 14_000, 2))
        (tmp_path / f"in/{name}.json").write_text("".join(rows))
    sql = TABLE.replace("'-'", "'in'")
    sql += "SELECT k, count(*) AS n{} FROM STREAM t WATERMARK ts DELAY OF INTERVAL 30 SECONDS GROUP BY k"
    ordered = sql.format(", last(v) AS latest")
    process = millrace.start("run", "--checkpoint", "ckpt", "--workers=1", "-e", ordered, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    process.stdout.read()
    assert process.wait() == 0
    assert '"space":15' in millrace("state", "ckpt", "dump").stdout
    rest = run(millrace, sql.format(""), "--allow-state-change", "--available-now")
    assert json.loads(rest.stdout.splitlines()[-1])["n"] == 14_000
