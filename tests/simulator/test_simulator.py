"""A short run of the fault simulator. `make simulate` is the long one."""

import os
import re
import subprocess
from pathlib import Path

SIMULATOR = Path(__file__).resolve().parents[2] / "build/asan/simulator"


def simulate(*arguments):
    environment = {**os.environ, "TMPDIR": "/dev/shm"}
    return subprocess.run([SIMULATOR, *map(str, arguments)], capture_output=True, text=True, env=environment)


def trace(first, count):
    done = simulate(first, count, "--trace")
    assert done.returncode == 0, done.stderr
    return re.findall(r"^\d+ \S+/\d+: .*", done.stdout, re.MULTILINE)


def test_nothing_is_lost_or_repeated():
    done = simulate(1, 24)
    assert done.returncode == 0 and "24 seeds, 0 failed" in done.stdout, done.stdout + done.stderr
    assert re.search(r"io_uring: [1-9]\d* cancelled syncs, [1-9]\d* completions out of order", done.stdout)


def test_nor_with_the_checkpoint_in_a_bucket():
    done = simulate(1, 12, "--bucket")
    assert done.returncode == 0 and "12 seeds, 0 failed" in done.stdout, done.stdout + done.stderr
    assert re.search(r"^requests:( [1-9]\d* \w+,?)+\n[1-9]\d* commits with RocksDB", done.stdout, re.MULTILINE)


def test_it_catches_an_engine_that_skips_its_syncs():
    done = simulate(1, 8, "--no-sync")
    assert done.returncode == 1 and "seed " in done.stdout


def test_a_deadlock_is_reported_with_its_seed_and_threads():
    done = simulate(1, 4, "--no-wake-ups")
    assert done.returncode == 1 and re.search(r"seed \d: deadlock", done.stdout)
    assert re.search(r"mr-worker-0/\d+ waits for (io_uring|epoll)", done.stdout)


def test_a_seed_gives_one_trace_whatever_ran_before_it():
    first, second = trace(1, 1), trace(2, 1)
    assert first != second
    together = trace(1, 4)
    assert together[: len(first + second)] == first + second
    threads = {line.split()[1].split("/")[0] for line in together}
    assert threads >= {"mr-worker-0", "mr-worker-1", "mr-checkpoint", "mr-applier", "io_uring"}
