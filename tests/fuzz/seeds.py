#!/usr/bin/env python3
"""seeds.py FUZZER DIRECTORY: start a fuzzer's corpus from the conformance cases."""

import json
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent


def seeds(fuzzer: str) -> list[str]:
    """Return expressions for the evaluator, queries for the SQL front end, and lines of JSON for any other fuzzer."""
    files = [*TESTS.glob("conformance/expressions/*.jsonl"), *TESTS.glob("expressions/*.jsonl")]
    expressions = [json.loads(line)["sql"] for path in files for line in path.read_bytes().splitlines()]
    if fuzzer == "eval":
        return expressions
    if fuzzer in ("sql", "parser"):
        pipelines = [path.read_text(encoding="utf-8") for path in TESTS.glob("conformance/*/*.sql")]
        return pipelines + [f"SELECT {expression}" for expression in expressions]
    scripts = TESTS.glob("conformance/stateless/*.test.jsonl")
    return [line for path in scripts for line in path.read_text(encoding="utf-8").splitlines()]


def main() -> None:
    fuzzer, directory = sys.argv[1], Path(sys.argv[2])
    directory.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(sorted(seeds(fuzzer))):
        (directory / f"seed-{number}").write_text(seed, encoding="utf-8")


if __name__ == "__main__":
    main()
