"""What it costs to delete the maximum, or a top row, from a group of a million and from a group of a thousand.

A file of changes fills one group, and then again and again replaces its largest row with a new smallest.
The cost is the CPU time beyond that of a run that only fills the group.
"""

import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import metrics
from entrant import Failure
from metrics import Metrics
from systems import MILLRACE

QUERIES = (
    ("shop", "SELECT shop, max(amount) AS top FROM orders GROUP BY shop"),
    ("id", "SELECT id FROM orders QUALIFY row_number() OVER (PARTITION BY shop ORDER BY amount DESC) <= 10"),
)


def changes(size: int, deletions: int) -> Iterator[str]:
    return (f'{{"id":{number % size},"shop":1,"amount":{-number}}}\n' for number in range(size + deletions))


def cpu_seconds(build: Path, path: Path, key: str, query: str) -> float:
    sql = f"""CREATE TABLE events (id INT, shop INT, amount INT) USING json OPTIONS ('path' = '{path}');
              CREATE VIEW orders AS SELECT id, min(shop) AS shop, min(amount) AS amount FROM STREAM events GROUP BY id;
              CREATE TABLE results USING noop OPTIONS ('outputMode' = 'upsert', 'key' = '{key}');
              INSERT INTO results {query}"""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as checkpoint:
        flags = ["--available-now", "--checkpoint", checkpoint, "-e", sql]
        done = subprocess.run([build / "millrace", "run", *flags], capture_output=True, text=True)
    if done.returncode or "rejected 0" not in done.stderr:
        raise Failure(done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(build: Path, directory: Path, deletions: int, rounds: int, results: Metrics) -> None:
    for system, size in (metrics.THOUSAND, 1000), (MILLRACE, 1_000_000):
        filling, deleting = directory / "filling.json", directory / "deleting.json"
        for path, count in (filling, 0), (deleting, deletions):
            with path.open("w") as file:
                file.writelines(changes(size, count))
        for metric, (key, query) in [*zip(metrics.DELETIONS, QUERIES, strict=True)] * rounds:
            seconds = cpu_seconds(build, deleting, key, query) - cpu_seconds(build, filling, key, query)
            results.add("a group of a million", system, metric, 1e6 * seconds / deletions)
