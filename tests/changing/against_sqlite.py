"""Compares changing results with SQLite's answers to the same queries, for random queries and random changes.

A seed makes one pipeline of many queries. It is checked in one of two ways:

- By steps. A script expects, after each record, exactly the rows that differ between SQLite's two answers.
- At once. The changes are read from files as fast as can be, and the output must lead to SQLite's last answer.
"""

import argparse
import json
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from random_queries import BESIDE_STATIC, CHANGING, COLUMNS, STREAM, Change, Generator, Query, random_changes

WAYS = {
    "plain": [],
    "workers": ["--workers", "3"],
    "cold": ["--workers", "2", "--set", "state.memory=0"],
    "restart": ["--restart"],
    "at once": ["--workers", "3"],
    "at once, cold": ["--workers", "2", "--set", "state.memory=0"],
}
# A restart after each record costs twenty times as much as the plain way, so a long run has few.
ROTA = [*WAYS, *["plain"] * 7, *["workers"] * 5, "cold", "at once"]
STEPS = 30
RECORDS_AT_ONCE = 600

Row = tuple[int | None, ...]
Result = dict[Row, Row]


class Oracle:
    def __init__(self) -> None:
        self.database = sqlite3.connect(":memory:", cached_statements=1000)
        for table in (*CHANGING, STREAM):
            self.database.execute(
                f"CREATE TABLE {table} (id INT {'' if table == STREAM else 'PRIMARY KEY'}, a INT, b INT)"
            )

    def apply(self, change: Change) -> None:
        if change.deletes:
            self.database.execute(f"DELETE FROM {change.table} WHERE id = ?", change.row[:1])
        else:
            self.database.execute(f"INSERT OR REPLACE INTO {change.table} VALUES (?, ?, ?)", change.row)

    def answer(self, query: Query) -> Result:
        rows = self.database.execute(query.sqlite).fetchall()
        result = {key_of(query, row): row for row in rows}
        assert len(result) == len(rows), f"the generator claims a key that is none: {query}"
        return result


def key_of(query: Query, row: Row) -> Row:
    return tuple(map(row.__getitem__, query.key or ()))


def key_names(query: Query) -> str:
    return ", ".join(f"c{i}" for i in query.key or ())


def as_changes(query: Query) -> str:
    return f"SELECT * FROM changes(TABLE({query.ours}){f' PARTITION BY {key_names(query)}' if query.key else ''})"


def is_upserted(index: int, query: Query) -> bool:
    return index % 2 == 1 and bool(query.key)


def as_json(row: Row, columns: tuple[int, ...] | range, op: str | None) -> dict[str, Any]:
    members: dict[str, Any] = {f"c{i}": row[i] for i in columns if row[i] is not None}
    return members | {"_op": op} if op else members


def expected_rows(index: int, query: Query, old: Result, new: Result) -> list[dict[str, Any]]:
    upserts, columns = is_upserted(index, query), range(query.width)
    gone = [as_json(old[key], (query.key or ()) if upserts else columns, "delete") for key in old if key not in new]
    changed = [key for key in new if old.get(key) != new[key]]
    return gone + [
        as_json(new[key], columns, None if upserts else "update" if key in old else "insert") for key in changed
    ]


def write_script(path: Path, queries: list[Query], changes: list[Change]) -> None:
    oracle = Oracle()
    results: list[Result] = [{} for _ in queries]
    lines = []
    for change in changes:
        oracle.apply(change)
        expect = {}
        for index, query in enumerate(queries):
            if change.table in query.tables and (new := oracle.answer(query)) != results[index]:
                expect[f"out{index}"] = expected_rows(index, query, results[index], new)
                results[index] = new
        record = (
            {"delete": {"id": change.row[0]}}
            if change.deletes
            else {"row": dict(zip(COLUMNS, change.row, strict=True))}
        )
        lines.append(json.dumps({"send": change.table, **record, "expect": expect}))
    path.write_text("\n".join(lines) + "\n")


def check_by_steps(program: str, directory: Path, rng: random.Random, count: int, flags: list[str]) -> str:
    queries = [Generator(rng).keyed_query() for _ in range(count)]
    lines = [f"CREATE TABLE {table} (id INT PRIMARY KEY, a INT, b INT) USING memory;" for table in CHANGING]
    lines.append(f"CREATE TABLE {STREAM} (id INT, a INT, b INT) USING memory;")
    for index, query in enumerate(queries):
        upserts = is_upserted(index, query)
        options = f"'outputMode' = 'upsert', 'key' = '{key_names(query)}'" if upserts else "'outputMode' = 'append'"
        text = query.ours if upserts else as_changes(query)
        lines.append(f"CREATE TABLE out{index} USING console OPTIONS ({options}); INSERT INTO out{index} {text};")
    (directory / "random.sql").write_text("\n".join(lines) + "\n")
    tables = sorted(frozenset().union(*(query.tables for query in queries)))
    first = [Change(BESIDE_STATIC, (-1, None, None), deletes=True)] * (BESIDE_STATIC in tables)
    write_script(directory / "random.test.jsonl", queries, first + random_changes(rng, STEPS, tables))
    done = subprocess.run([program, "test", "random.test.jsonl", *flags], cwd=directory, capture_output=True, text=True)
    named = sorted({int(index) for index in re.findall(r"\bout(\d+)", done.stdout)})
    return (
        "\n".join([done.stdout + done.stderr[-1000:], *(queries[i].ours for i in named[:3])]) if done.returncode else ""
    )


def materialize(query: Query, records: list[dict[str, Any]]) -> Result | str:
    result: Result = {}
    for record in records:
        row = tuple(record.get(f"c{i}") for i in range(query.width))
        old = result.pop(key_of(query, row), None)
        if record["_op"] != "delete":
            result[key_of(query, row)] = row
        if record["_op"] != ("insert" if old is None else "delete" if old == row else "update"):
            return f"{record} follows {old}"
    return result


def check_at_once(program: str, directory: Path, rng: random.Random, count: int, flags: list[str]) -> str:
    """A file has no tombstones, so a view hides the rows that are flagged as gone."""
    queries = [Generator(rng, stream=False).keyed_query() for _ in range(count)]
    oracle, changes, lines = (
        Oracle(),
        random_changes(rng, RECORDS_AT_ONCE, CHANGING),
        ["CREATE TABLE out USING console;"],
    )
    for change in changes:
        oracle.apply(change)
    for table in CHANGING:
        records = [dict(zip(COLUMNS, c.row, strict=True), gone=c.deletes) for c in changes if c.table == table]
        (directory / f"{table}.json").write_text("".join(json.dumps(record) + "\n" for record in records))
        lines.append(
            f"CREATE TABLE {table}_file (id INT PRIMARY KEY, a INT, b INT, gone BOOLEAN) USING json "
            f"OPTIONS ('path' = '{table}.json'); "
            f"CREATE VIEW {table} AS SELECT id, a, b FROM {table}_file WHERE NOT gone;"
        )
    for index, query in enumerate(queries):
        lines.append(f"INSERT INTO out SELECT {index} AS query, to_json(struct(*)) AS row FROM ({as_changes(query)});")
    (directory / "random.sql").write_text("\n".join(lines) + "\n")
    command = [program, "run", "random.sql", "--available-now", *flags]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if done.returncode:
        return done.stderr[-3000:]
    written: list[list[dict[str, Any]]] = [[] for _ in queries]
    for line in map(json.loads, done.stdout.splitlines()):
        written[line["query"]].append(json.loads(line["row"]))
    for index, query in enumerate(queries):
        got = materialize(query, written[index])
        if got != oracle.answer(query):
            return f"out{index}: {query.ours}\ngave {got}\nnot  {oracle.answer(query)}"
    return ""


def check_keys(program: str, rng: random.Random, count: int) -> tuple[int, str]:
    """Offers random columns as keys. Returns how many were accepted, and the first that SQLite finds repeated."""
    tables = "".join(f"CREATE TABLE {table} (id INT PRIMARY KEY, a INT, b INT) USING memory;" for table in CHANGING)
    accepted = 0
    for _ in range(count):
        query = Generator(rng, stream=False).query(rng.randint(1, 3))
        query = replace(query, key=tuple(rng.sample(range(query.width), rng.randint(1, min(query.width, 3)))))
        done = subprocess.run([program, "check", "-e", tables + as_changes(query)], capture_output=True, text=True)
        if done.returncode and "does not tell the result's rows apart" not in done.stderr:
            return accepted, done.stderr
        oracle = Oracle()
        accepted += not done.returncode
        for change in [] if done.returncode else random_changes(rng, 100, CHANGING):
            oracle.apply(change)
            keys = [key_of(query, row) for row in oracle.database.execute(query.sqlite)]
            if len(set(keys)) < len(keys):
                return accepted, as_changes(query)
    return accepted, ""


def check(program: str, directory: Path, seed: int, count: int, way: str) -> str:
    """Returns what went wrong, or nothing."""
    checker = check_at_once if way.startswith("at once") else check_by_steps
    return checker(program, directory, random.Random(seed), count, WAYS[way])


def check_seed(program: str, count: int, keep: Path | None, seed: int) -> str:
    way = ROTA[seed % len(ROTA)]
    with tempfile.TemporaryDirectory() as directory:
        fault = check(program, keep or Path(directory), seed, count, way)
    return fault and f"seed {seed}, {way}:\n{fault}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=6250)
    parser.add_argument("--queries", type=int, default=16, help="for each seed")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--keep", type=Path, help="an empty directory, in which one seed leaves its files")
    options = parser.parse_args()
    seeds, failed = range(options.first_seed, options.first_seed + options.seeds), 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for fault in pool.map(
            partial(check_seed, str(options.program.resolve()), options.queries, options.keep), seeds
        ):
            failed += bool(fault)
            if fault:
                print(fault, flush=True)
    print(f"{len(seeds) * options.queries} queries in {len(seeds)} seeds, of which {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
