"""Flags, exit statuses, signals and the demo."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

FROM_STDIN = "CREATE TABLE t (k STRING, v INT) USING json OPTIONS ('path' = '-');"


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], 'error: there is no command "rnu"\n  hint: Did you mean "run"?\n'),
        (["run"], "error: give one pipeline: a file, or -e 'SQL'\n"),
        (["run", "a.sql"], 'error: could not open "a.sql"\n  cause: No such file or directory.\n'),
        (["run", "--worker", "2"], "error: `millrace run` has no flag --worker\n  hint: Did you mean --workers?\n"),
        (["run", "--workers=0"], 'error: --workers takes a number from 1 to 256, not "0"\n'),
        (["run", "--checkpoint"], "error: --checkpoint needs a value: --checkpoint DIR\n"),
        (["run", "--var", "hunter2"], 'error: --var needs a name, "=" and a value\n'),
        (["run", "--log-format", "xml"], 'error: --log-format takes text or json, not "xml"\n'),
        (["run", "-e", "SELECT 1", "--cpus", "9999"], "error: --cpus names CPU 9999, which this process may not use\n"),
        (
            ["run", "-e", "SELECT 1", "--cpus", "0-"],
            'error: cannot read "0-" as a list of CPUs\n  hint: Write it like 0,2-3, or none.\n',
        ),
    ],
)
def test_wrong_usage(each_millrace, arguments, message):
    done = each_millrace(*arguments, status=2)
    assert (done.stdout, done.stderr) == ("", message)


def test_results_go_to_standard_output_and_totals_to_standard_error(each_millrace):
    done = each_millrace(
        "run", "-e", FROM_STDIN + "SELECT v + 1 AS w FROM STREAM t WHERE v > 1", stdin='{"v":1}\n{"v":2}\n'
    )
    assert done.stdout == '{"w":3}\n'
    assert done.stderr == "note: read 2 records, wrote 1 row, rejected 0, late 0\n"


@pytest.mark.parametrize("io", ["io_uring", "epoll"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(each_millrace, number, io):
    sql = FROM_STDIN + "SELECT k, count(*) AS n FROM STREAM t GROUP BY k"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = each_millrace.start("run", "-e", sql, "--checkpoint", "ckpt", "--set", f"worker.io={io}", **pipes)
    print('{"k":"a"}', file=process.stdin, flush=True)
    assert process.stdout.readline() == '{"k":"a","n":1}\n'
    process.send_signal(number)
    assert process.wait(30) == 0
    assert each_millrace("run", "-e", sql, "--checkpoint", "ckpt", stdin='{"k":"a"}\n').stdout == '{"k":"a","n":2}\n'


def test_workers_are_pinned_only_when_they_fill_the_cpus_or_are_told_to(millrace):
    allowed = os.sched_getaffinity(0)

    def masks(*flags):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = millrace.start("run", "-e", FROM_STDIN + "SELECT v FROM STREAM t", *flags, **pipes)
        print('{"v":1}', file=process.stdin, flush=True)
        process.stdout.readline()
        threads = {task: (task / "comm").read_text() for task in Path(f"/proc/{process.pid}/task").iterdir()}
        workers = sorted((name, task) for task, name in threads.items() if name.startswith("mr-worker"))
        assert os.sched_getaffinity(process.pid) == allowed
        return sorted((os.sched_getaffinity(int(task.name)) for _, task in workers), key=min)

    assert masks("--workers", len(allowed)) == [{cpu} for cpu in sorted(allowed)]
    assert masks("--cpus", max(allowed)) == [{max(allowed)}]
    assert masks("--workers", len(allowed) + 1) == [allowed] * (len(allowed) + 1)
    assert masks("--workers", len(allowed), "--cpus", "none") == [allowed] * len(allowed)


def test_many_rows_from_one_record_pass_a_full_exchange(each_millrace):
    sql = """SELECT n % 7 AS k, count(*) AS c FROM STREAM t LATERAL VIEW explode(sequence(1, v)) AS n GROUP BY 1"""
    done = each_millrace("run", "--workers", 3, "-e", FROM_STDIN + sql, stdin='{"v":70000}\n')
    assert sorted((row["k"], row["c"]) for row in rows(done.stdout)) == [(k, 10000) for k in range(7)]


def test_demo_shows_its_alerts_and_ends(each_millrace):
    alerts = rows(each_millrace("demo").stdout)
    assert [alert["payments"] for alert in alerts] == [5] * 4
    assert len({alert["card"] for alert in alerts}) == 4


def test_revenue_example_runs_on_its_file(millrace):
    done = millrace("run", ROOT / "examples/revenue.sql", "--var", f"ORDERS={ROOT}/examples/orders.csv")
    assert [(row["rank"], row["customer"]) for row in rows(done.stdout)[4:]] == [
        (1, "north"),
        (1, "south"),
        (3, "west"),
    ]
