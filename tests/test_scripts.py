"""Runs every test script in the repository, in each of the ways that must not change a result."""

import pytest
from conftest import BUILDS, FULL_MATRIX, ROOT, Millrace, program_of

SCRIPTS = sorted(path for top in ("tests", "examples") for path in (ROOT / top).rglob("*.test.jsonl"))
FOLDERS = sorted({script.parent for script in SCRIPTS})
WAYS = {
    "plain": [],
    "workers": ["--workers", "3"],
    "restart": ["--restart"],
    "cold": ["--set", "state.memory=0"],
}


def ways_of(build, folder):
    """Restarts are slow under ASan, so only the scripts that were written for the operators' state have them there."""
    if FULL_MATRIX or build not in ("asan", "tsan"):
        return WAYS
    return ["workers"] if build == "tsan" else ["cold", "restart"] if folder.parent.name == "scripts" else ["cold"]


RUNS = [
    pytest.param(folder, build, way, id=f"{folder.relative_to(ROOT)}-{build}-{way}")
    for folder in FOLDERS
    for build in BUILDS or ["default"]
    for way in ways_of(build, folder)
]


@pytest.mark.parametrize(("folder", "build", "way"), RUNS)
def test_scripts(build, way, folder, tmp_path):
    scripts = [script for script in SCRIPTS if script.parent == folder]
    done = Millrace(program_of(build), tmp_path)("test", *scripts, *WAYS[way], status=None, timeout=600)
    failures = [line for line in done.stdout.splitlines() if not line.startswith("ok ")]
    assert failures == [f"{len(scripts)} passed, 0 failed"], done.stderr[-4000:]
    assert done.returncode == 0, done.stderr[-4000:]
