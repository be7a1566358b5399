"""Runs each Check program in tests/unit, as built with each sanitizer."""

import os
import subprocess

import pytest
from conftest import BUILDS, FULL_MATRIX, PROGRAM, ROOT

NAMES = sorted(path.stem for path in (ROOT / "tests/unit").glob("*_test.c"))
SANITIZED = [directory for name, directory in BUILDS.items() if name != "release"] or [PROGRAM.parent]
ON_ONE_THREAD = ("binary_wire_test", "expression_test", "json_test", "kafka_protocol_test", "text_test")
PROGRAMS = [
    build / "unit" / name
    for name in NAMES
    for build in SANITIZED
    if FULL_MATRIX or build.name != "tsan" or name not in ON_ONE_THREAD
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: f"{program.name}-{program.parent.parent.name}")
def test_unit(program):
    environment = None if FULL_MATRIX else {"MILLRACE_SEEDS": "3", **os.environ}
    done = subprocess.run([program], cwd=ROOT, capture_output=True, text=True, errors="replace", env=environment)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert "Checks: 0," not in done.stdout
