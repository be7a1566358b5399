"""Records that have piled up give the rows that they would give one at a time."""

import json
import re
from collections import Counter

import pytest
from conftest import ROOT

COUNT = 2000
STREAM = """CREATE TABLE a (id INT, k STRING, ts TIMESTAMP) USING json OPTIONS ('path' = 'in');
            CREATE VIEW w AS SELECT * FROM STREAM a WATERMARK ts DELAY OF INTERVAL 10 SECONDS;"""
ONCE = "SELECT DISTINCT ON (k) WITHIN WATERMARK * FROM "
RECENT = "SELECT *, count(*) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL 1 MINUTE PRECEDING) AS n FROM w"


def bag(lines):
    return Counter(json.dumps(json.loads(line, parse_float=lambda text: f"{float(text):.9g}")) for line in lines)


def rows_of(millrace, query, workers, files=1):
    (millrace.directory / "in").mkdir()
    for i in range(COUNT):
        with (millrace.directory / f"in/{i * files // COUNT}.json").open("a") as file:
            print(json.dumps({"id": i, "k": f"k{i % 5}", "ts": 1_700_000_000 + 60 * i}), file=file)
    done = millrace("run", "--available-now", "--workers", workers, "-e", STREAM + query)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("source", ["w", f"({RECENT})"])
@pytest.mark.parametrize(("workers", "files"), [(1, 1), (3, 1), (3, 4)])
def test_each_incident_of_a_key_passes_deduplication(millrace, source, workers, files):
    assert sorted(row["id"] for row in rows_of(millrace, ONCE + source, workers, files)) == list(range(COUNT))


@pytest.mark.parametrize(
    ("source", "workers", "last"),
    [
        ("(SELECT l.k FROM w l JOIN w r ON l.id = r.id AND l.ts = r.ts)", 1, 400),
        ("(SELECT l.k FROM w l JOIN w r ON l.id = r.id AND l.ts = r.ts)", 3, 400),
        ("(SELECT k FROM w GROUP BY k, window(ts, '1 minute'))", 1, 399),
    ],
)
def test_an_aggregate_behind_another_operator_emits_each_update(millrace, source, workers, last):
    rows = rows_of(millrace, f"SELECT k, count(*) AS n FROM {source} WHERE k = 'k4' GROUP BY k", workers)
    assert [row["n"] for row in rows] == list(range(1, last + 1))


RECORDED = [
    path
    for folder in ("aggregate", "window", "dedup", "stream-join", "chained")
    for path in sorted((ROOT / "tests/conformance" / folder).glob("*.sql"))
    if not re.search("'complete'|USING json", path.read_text())
]


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_a_recorded_case_gives_its_rows_from_one_file(millrace, path):
    steps = [json.loads(line) for line in path.with_suffix(".test.jsonl").read_text().splitlines()]
    text = re.sub("--.*", "", path.read_text())
    streams = {step["send"] for step in steps}
    declaration = rf"(?is)CREATE TABLE ({'|'.join(streams)})\s*\((.*?)\)\s*USING memory"
    columns = ", ".join(f"{name} STRUCT<{fields}>" for name, fields in re.findall(declaration, text))
    sql = f"CREATE TABLE sent ({columns}) USING json OPTIONS ('path' = '-');" + re.sub(
        declaration, r"CREATE VIEW \1 AS SELECT \1.* FROM STREAM sent WHERE \1 IS NOT NULL", text
    ).replace("USING memory", "USING console")
    done = millrace(
        "run", "--workers=1", "-e", sql, stdin="".join(json.dumps({s["send"]: s["row"]}) + "\n" for s in steps)
    )
    expected = [row for step in steps for rows in step.get("expect", {}).values() for row in rows]
    assert bag(map(json.dumps, expected)) == bag(done.stdout.splitlines())
