"""The manual's examples and links."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TABLES = (Path(__file__).parent / "manual_tables.sql").read_text()
STATEMENT = re.compile(r"(--.*\n)*(CREATE|SELECT|INSERT|SET|WITH) ")
NEEDS_A_BINARY = re.compile(r".*\.(so|jar)\b.*")  # tests/user_code builds and runs such functions.
VALUES = {"URL": "http://127.0.0.1", "HUB": "Endpoint=sb://127.0.0.1/;SharedAccessKey=key;EntityPath=hub"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")], ids=lambda page: page.name)
def test_sql_examples_are_valid(millrace, page):
    """An example may use the tables of manual_tables.sql, or declare its own under the same names."""
    for example in filter(STATEMENT.match, blocks(page, "sql")):
        sql = (
            TABLES + NEEDS_A_BINARY.sub("", example).replace("CREATE TABLE", "CREATE OR REPLACE TABLE") + "\n; SELECT 1"
        )
        variables = {name: VALUES.get(name.rpartition("_")[2], "x") for name in re.findall(r"\$\{(\w+)}", sql)}
        (millrace.directory / "example.sql").write_text(sql)
        millrace("check", "--schema", "example.sql", env=variables)


def test_the_first_pipeline_prints_what_the_page_shows(millrace, tmp_path):
    page = ROOT / "docs/first-pipeline.md"
    for name, text in re.findall(r"`([\w./]+)`:\n\n```\w+\n(.*?)^```$", page.read_text(), re.M | re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.M)
    environment = {**os.environ, "PATH": f"{Path(millrace.path).parent}:{os.environ['PATH']}"}
    for command, shown in steps:
        done = subprocess.run(f"({command}) 2>&1", shell=True, cwd=tmp_path, env=environment, capture_output=True)
        assert done.stdout.decode() == shown
    assert len(steps) > 3


def test_links_lead_somewhere_and_each_promise_has_its_test():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([\w./@-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []
