"""Record random queries from Spark, then run them under `millrace test` in each of the four ways.

A case that is already in the directory is not recorded again, so a second run only repeats the comparison.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "conformance"))

import record
from query_cases import STATIC, STREAMING, Case

WAYS = [[], ["--workers", "3"], ["--restart"], ["--set", "state.memory=0"]]


def answer(spark, sql, steps):
    """The steps with Spark's answers in them, or None if Spark refuses the query."""
    steps = [record.load(json.dumps(step)) for step in steps]
    if "send" in steps[-1]:
        steps = record.run(spark, sql, steps)
        return None if "refused" in steps[0] else steps
    rows = record.Pipeline(spark, sql, steps).result.selectExpr("to_json(struct(*))").collect()
    steps[-1]["expect"] = {"out": [record.load(row[0]) for row in rows]}
    return steps


def record_cases(directory, shapes, seeds):
    directory.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        case = directory / f"{seed:04}.sql"
        if case.exists():
            continue
        sql, steps = Case(seed).build(shapes)
        if steps := answer(record.start_spark(), sql, steps):
            case.with_suffix(".test.jsonl").write_text("".join(record.dump(step) + "\n" for step in steps))
        else:
            print(f"Spark refuses {case}", flush=True)
        case.write_text(sql)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millrace")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--streaming", type=int, default=320, help="how many cases")
    parser.add_argument("--static", type=int, default=150, help="how many cases")
    args = parser.parse_args()
    record_cases(args.directory / "static", STATIC, range(args.seed, args.seed + args.static))
    record_cases(args.directory / "streaming", STREAMING, range(args.seed, args.seed + args.streaming))
    status = 0
    for way in WAYS:
        done = subprocess.run([args.millrace, "test", args.directory, *way], stdout=subprocess.PIPE, text=True)
        print(*way or ["plain"], *(f"\n{line}" for line in done.stdout.splitlines() if not line.startswith("ok ")))
        status |= done.returncode != 0
    return status


if __name__ == "__main__":
    sys.exit(main())
