"""Static queries give the columns, rows and error classes that were recorded from Spark."""

import json

import pytest
from conftest import ROOT

TABLES = (ROOT / "tests/queries/tables.sql").read_text()
CASES = [json.loads(line) for line in (ROOT / "tests/queries/queries.jsonl").read_text().splitlines()]


def in_any_order(rows):
    return sorted(json.dumps(list(row.items())) for row in rows)


def without_nulls(pairs):
    return {name: value for name, value in pairs if value is not None}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["sql"][:70])
def test_query(millrace, case):
    done = millrace("run", "--workers", "1", "-e", TABLES + case["sql"], status=2 if "error" in case else 0)
    if "error" in case:
        assert case["error"].startswith("_LEGACY") or f"[{case['error']}]" in done.stderr, done.stderr
    else:
        rows = [json.loads(line, object_pairs_hook=without_nulls) for line in done.stdout.splitlines()]
        assert in_any_order(rows) == in_any_order(case["rows"])
