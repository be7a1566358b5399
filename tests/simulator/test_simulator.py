"""A short run of the fault simulator. `make simulate` is the long one."""

import subprocess
from pathlib import Path

SIMULATOR = Path(__file__).resolve().parents[2] / "build/asan/simulator"


def simulate(*arguments):
    return subprocess.run([SIMULATOR, *map(str, arguments)], capture_output=True, text=True)


def test_nothing_is_lost_or_repeated():
    done = simulate(1, 25)
    assert done.returncode == 0 and "25 seeds, 0 failed" in done.stdout, done.stdout + done.stderr


def test_it_catches_an_engine_that_skips_its_syncs():
    done = simulate(1, 4, "--no-sync")
    assert done.returncode == 1 and "seed " in done.stdout
