"""Each job prints what it printed under PySpark, with only its imports changed."""

import re

import pytest
from conftest import PROGRAM, ROOT
from spark_jobs.record import JOBS, printed_by


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
def test_job(job, tmp_path):
    for path in job, job.with_name("common.py"):
        (tmp_path / path.name).write_text(re.sub(r"(?m)^from pyspark", "from millrace", path.read_text()))
    printed = printed_by(tmp_path / job.name, MILLRACE=str(PROGRAM), PYTHONPATH=str(ROOT / "python"))
    assert printed == job.with_suffix(".txt").read_text()
