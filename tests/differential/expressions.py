#!/usr/bin/env python3
"""Compare millrace with Spark on random expressions: type, value or error class, both folded and at run time."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grammar import expressions

sys.path.append(str(Path(__file__).resolve().parent.parent / "conformance/expressions"))

Answer = dict[str, str | None]

GOAL = 0.995
BATCH = 20


def ask_millrace(program: Path, texts: list[str], legacy: bool) -> list[list[Answer]]:
    """Return the folded answer and the run-time answer to each expression."""
    command = [str(program), *(["--legacy"] if legacy else [])]
    lines = "".join(f"{text}\n" for text in texts).encode()
    output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line.decode(errors="replace")) for line in output.splitlines()]


def ask_in_one_query(recorder: Any, spark: Any, texts: list[str]) -> list[Answer]:
    """Ask for several answers at once, which is much quicker. An error spoils them all, so then ask one by one."""
    columns = ", ".join(f"typeof({text}) AS t{i}, CAST({text} AS STRING) AS v{i}" for i, text in enumerate(texts))
    try:
        [row] = spark.sql(f"SELECT {columns} FROM VALUES (0)").collect()
    except (recorder.PySparkException, recorder.Py4JJavaError):
        return [recorder.answer(spark, text) for text in texts]
    return [{"sql": text, "type": row[2 * i], "value": row[2 * i + 1]} for i, text in enumerate(texts)]


def ask_spark(likely_values: list[str], likely_errors: list[str], legacy: bool) -> Iterator[Answer]:
    """Yield Spark's answers, in the form of the conformance cases."""
    recorder = __import__("record")  # Only now, so that a full cache needs no pyspark.
    spark = recorder.start_spark()
    spark.conf.set("spark.sql.ansi.enabled", not legacy)
    for start in range(0, len(likely_values), BATCH):
        yield from ask_in_one_query(recorder, spark, likely_values[start : start + BATCH])
    for text in likely_errors:
        yield recorder.answer(spark, text)
    spark.stop()


def spark_answers(cache: Path, ours: dict[str, list[Answer]], legacy: bool) -> dict[str | None, Answer]:
    """Return Spark's answers by expression, asking only for those that the cache lacks."""
    with cache.open("a+", encoding="utf-8") as file:
        file.seek(0)
        known = {answer["sql"]: answer for answer in map(json.loads, file)}
        missing = [text for text in ours if text not in known]
        if missing:
            values = [text for text in missing if "error" not in ours[text][0]]
            errors = [text for text in missing if "error" in ours[text][0]]
            for answer in ask_spark(values, errors, legacy):
                known[answer["sql"]] = answer
                print(json.dumps(answer), file=file, flush=True)
    return known


def agrees(ours: Answer, sparks: Answer) -> bool:
    """Whether the answers are the same. Any error matches one that Spark gives no stable name."""
    error = sparks.get("error")
    if error and (error == "UNCLASSIFIED" or error.startswith("_LEGACY_ERROR_TEMP_")):
        return "error" in ours
    return all(ours.get(key) == sparks.get(key) for key in ("type", "value", "error"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="built from tests/expressions/answer_main.c")
    parser.add_argument("--cache", type=Path, required=True, help="a .jsonl file that keeps Spark's answers")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--legacy", action="store_true", help="with spark.sql.ansi.enabled = false")
    args = parser.parse_args()

    texts = expressions(args.seed, args.count)
    ours = dict(zip(texts, ask_millrace(args.program, texts, args.legacy), strict=True))
    sparks = spark_answers(args.cache.with_suffix(".legacy.jsonl") if args.legacy else args.cache, ours, args.legacy)
    differing = 0
    for text in sorted(texts, key=len):
        wrong = [answer for answer in ours[text] if not agrees(answer, sparks[text])]
        if wrong:
            differing += 1
            expected = {key: value for key, value in sparks[text].items() if key != "sql"}
            print(
                f"{text}\n  Spark:    {expected}\n  millrace: {wrong[0]}{'' if len(wrong) > 1 else ' (one way only)'}"
            )
    share = 1 - differing / len(texts)
    errors = sum("error" in sparks[text] for text in texts)
    print(f"{len(texts) - differing} of {len(texts)} agree ({share:.2%}). Spark raised an error for {errors}.")
    return 0 if share >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
