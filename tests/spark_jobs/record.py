"""record.py [NAME...]: runs jobs under PySpark, and keeps what each printed beside it."""

import os
import re
import subprocess
import sys
from pathlib import Path

JOBS = sorted(path for path in (Path(__file__).parent / "jobs").glob("*.py") if path.stem != "common")


def printed_by(job, **environment):
    """How many batches the console shows depends on timing, so only the last is kept."""
    done = subprocess.run(
        [sys.executable, job], capture_output=True, text=True, env={**os.environ, "TZ": "UTC", **environment}
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return re.split(r"-+\nBatch: \d+\n-+\n", done.stdout)[-1]


if __name__ == "__main__":
    for job in JOBS:
        if job.stem in sys.argv or len(sys.argv) == 1:
            job.with_suffix(".txt").write_text(printed_by(job, PYSPARK_PYTHON=sys.executable))
