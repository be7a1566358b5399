"""Runs each Check program in tests/unit, as built with each sanitizer."""

import subprocess

import pytest
from conftest import BUILDS, PROGRAM, ROOT

NAMES = sorted(path.stem for path in (ROOT / "tests/unit").glob("*_test.c"))
SANITIZED = [directory for name, directory in BUILDS.items() if name != "release"] or [PROGRAM.parent]


@pytest.mark.parametrize("build", SANITIZED, ids=lambda directory: directory.name)
@pytest.mark.parametrize("name", NAMES)
def test_unit(name, build):
    done = subprocess.run([build / "unit" / name], cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert "Checks: 0," not in done.stdout
