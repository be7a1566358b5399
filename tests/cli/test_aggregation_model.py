"""Windows, sessions and OVER on random, disordered streams, against a model that keeps every row and starts afresh.

Each test writes the model's answers into a script, so the real engine runs it in every way that must not matter.
"""

import json
import math
import random
import statistics
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

ROWS = 120
DELAY = 12
WAYS = [[], ["--workers", "3"], ["--set", "state.memory=0"]]


@dataclass(frozen=True)
class Row:
    id: int
    k: str
    v: int | None
    ts: int


def present(rows):
    return [row.v for row in rows if row.v is not None]


def unless_empty(function):
    return lambda rows: function(present(rows)) if present(rows) else None


MERGEABLE = {
    "count(*)": len,
    "sum(v)": unless_empty(sum),
    "min(v)": unless_empty(min),
    "max(v) FILTER (WHERE id % 2 = 0)": lambda rows: unless_empty(max)([row for row in rows if row.id % 2 == 0]),
    "round(var_pop(v), 6)": unless_empty(lambda values: round(float(statistics.pvariance(values)), 6)),
    "first(id)": lambda rows: rows[0].id if rows else None,
    "last(v, true)": unless_empty(lambda values: values[-1]),
}
HOLDERS = {
    "collect_list(v)": present,
    "collect_set(v)": lambda rows: sorted(set(present(rows))),
    "median(v)": unless_empty(lambda values: float(statistics.median(values))),
    "percentile_approx(v, 0.75)": unless_empty(lambda values: sorted(values)[math.ceil(0.75 * len(values)) - 1]),
}
DISTINCT = {
    "count(DISTINCT v)": lambda rows: len(set(present(rows))),
    "sum(DISTINCT v)": unless_empty(lambda values: sum(set(values))),
}
GROUPED = {"mergeable": MERGEABLE, "elements": MERGEABLE | HOLDERS | DISTINCT}
FRAMED = {call: model for call, model in MERGEABLE.items() if "FILTER" not in call and "round" not in call}


def stream(seed):
    """Gives each row with the watermark before it and after it. The last row closes everything."""
    rng = random.Random(seed)
    clock, watermark = 1000, -math.inf
    for index in range(ROWS):
        clock += 500 if index == ROWS - 1 else rng.choices([0, 1, 2, 6, 60], [20, 20, 10, 4, 1])[0]
        behind = rng.choices([0, 3, DELAY, 3 * DELAY], [6, 3, 2, 1])[0]
        row = Row(index, rng.choice("aaab"), rng.choice([None, *range(9)]), clock - rng.randint(0, behind))
        before, watermark = watermark, max(watermark, row.ts - DELAY)
        yield row, before, watermark


def results(calls, rows):
    return {f"c{index}": model(rows) for index, model in enumerate(calls.values())}


def columns(calls, suffix=""):
    return ", ".join(f"{call}{suffix} AS c{index}" for index, call in enumerate(calls))


def without_nulls(row):
    return {name: value for name, value in row.items() if value is not None}


def check(millrace, mode, query, steps):
    script = []
    for row, emitted in steps:
        sent = vars(row) | {"ts": datetime.fromtimestamp(row.ts, UTC).isoformat()}
        script.append({"send": "source", "row": sent, "expect": {"out": [without_nulls(out) for out in emitted]}})
    assert sum(len(step["expect"]["out"]) for step in script) > 5
    (millrace.directory / "case.test.jsonl").write_text("".join(json.dumps(step) + "\n" for step in script))
    (millrace.directory / "case.sql").write_text(f"""
        CREATE TABLE source (id INT, k STRING, v INT, ts TIMESTAMP) USING memory;
        CREATE TABLE out USING memory OPTIONS ('outputMode' = '{mode}');
        CREATE VIEW t AS SELECT * FROM source WATERMARK ts DELAY OF INTERVAL {DELAY} SECONDS;
        INSERT INTO out {query};""")
    for way in WAYS:
        millrace("test", "case.sql", *way)


def window_steps(seed, mode, calls, size, slide, offset):
    windows = {}

    def output(key):
        return {"k": key[0], "since": key[1]} | results(calls, windows[key])

    for row, before, after in stream(seed):
        last = row.ts - (row.ts - offset) % slide
        touched = [(row.k, start) for start in range(last, row.ts - size, -slide) if start + size > before]
        for key in touched:
            windows.setdefault(key, []).append(row)
        closed = [key for key in windows if before < key[1] + size <= after]
        yield row, [output(key) for key in (touched if mode == "update" else closed)]


@pytest.mark.parametrize("calls", GROUPED)
@pytest.mark.parametrize("mode", ["update", "append"])
@pytest.mark.parametrize("shape", [(10, 10, 3), (40, 3, -1), (9, 4, 0)], ids=str)
def test_windows(millrace, shape, mode, calls):
    lengths = ", ".join(f"'{seconds} seconds'" for seconds in shape)
    query = f"""SELECT k, unix_seconds(window.start) AS since, {columns(GROUPED[calls])}
                FROM t GROUP BY k, window(ts, {lengths})"""
    check(millrace, mode, query, window_steps(f"{shape}{mode}{calls}", mode, GROUPED[calls], *shape))


def session_steps(seed, calls):
    sessions = []
    for row, before, after in stream(seed):
        own = (row.k, row.ts, row.ts + row.id % 4, [row])
        if own[2] > max(row.ts, before):
            touching = [other for other in sessions if other[0] == row.k and other[1] <= own[2] and own[1] <= other[2]]
            parts = sorted([*touching, own], key=lambda part: part[1])
            rows = [each for part in parts for each in part[3]]
            sessions = [other for other in sessions if other not in touching]
            sessions.append((row.k, parts[0][1], max(part[2] for part in parts), rows))
        closed = [session for session in sessions if session[2] <= after]
        sessions = [session for session in sessions if session not in closed]
        yield row, [{"k": k, "since": start, "until": end} | results(calls, rows) for k, start, end, rows in closed]


@pytest.mark.parametrize("calls", GROUPED)
@pytest.mark.parametrize("seed", range(2))
def test_sessions(millrace, seed, calls):
    query = f"""SELECT k, unix_seconds(session_window.start) AS since, unix_seconds(session_window.end) AS until,
                       {columns(GROUPED[calls])}
                FROM t GROUP BY k, session_window(ts, make_dt_interval(0, 0, 0, id % 4))"""
    check(millrace, "append", query, session_steps(seed, GROUPED[calls]))


FRAMES = {
    "ROWS 4 PRECEDING": lambda rows, at: rows[max(at - 4, 0) : at + 1],
    "ROWS BETWEEN 9 PRECEDING AND 2 PRECEDING": lambda rows, at: rows[max(at - 9, 0) : max(at - 1, 0)],
    "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING": lambda rows, at: rows[:at],
    "RANGE UNBOUNDED PRECEDING": lambda rows, at: [row for row in rows if row.ts <= rows[at].ts],
    "RANGE INTERVAL 20 SECONDS PRECEDING": lambda rows, at: [row for row in rows if 0 <= rows[at].ts - row.ts <= 20],
    "RANGE BETWEEN INTERVAL 9 SECONDS PRECEDING AND INTERVAL 2 SECONDS PRECEDING": lambda rows, at: [
        row for row in rows if 2 <= rows[at].ts - row.ts <= 9
    ],
}


def over_steps(seed, mode, model, watermarked=True):
    """In update mode, a row that is out of order emits again the rows from its time on whose results have changed."""
    arrived, emitted = [], {}

    def updates(row):
        own = [other for other in arrived if other.k == row.k]
        if all(other.ts <= row.ts for other in own):
            own = [row]
        changed = [output(other) for other in own if other.ts >= row.ts]
        changed = [out for out in changed if out != emitted.get(out["id"])]
        emitted.update((out["id"], out) for out in changed)
        return changed

    def output(row):
        rows = sorted((other for other in arrived if other.k == row.k), key=lambda other: other.ts)
        return {"id": row.id} | model(rows, rows.index(row))

    for row, before, after in stream(seed):
        accepted = [row] if row.ts > before or not watermarked else []
        arrived += accepted
        passed = [other for other in arrived if before < other.ts <= after]
        if mode == "update":
            yield row, updates(row) if accepted else []
        else:
            yield row, [output(other) for other in passed]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("mode", "table", "calls"),
    [
        ("update", "t", FRAMED),
        ("update", "t", HOLDERS),
        ("append", "t", FRAMED | HOLDERS),
        ("update", "source", FRAMED),
    ],
    ids=["mergeable", "elements", "append", "no watermark"],
)
def test_frames(millrace, mode, table, calls, frame):
    query = f"SELECT id, {columns(calls, ' OVER w')} FROM {table} WINDOW w AS (PARTITION BY k ORDER BY ts {frame})"
    steps = over_steps(frame + mode, mode, lambda rows, at: results(calls, FRAMES[frame](rows, at)), table == "t")
    check(millrace, mode, query, steps)


@pytest.mark.parametrize("mode", ["update", "append"])
def test_positions(millrace, mode):
    def model(rows, at):
        known = present(rows[:at])
        return {"n": at + 1, "back": rows[at - 3].v if at >= 3 else -1, "known": known[-2] if len(known) > 1 else None}

    query = """SELECT id, row_number() OVER w AS n, lag(v, 3, -1) OVER w AS back, lag(v, 2) IGNORE NULLS OVER w AS known
               FROM t WINDOW w AS (PARTITION BY k ORDER BY ts)"""
    check(millrace, mode, query, over_steps(mode, mode, model))
