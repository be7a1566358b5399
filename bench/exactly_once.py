"""The latency that a read_committed reader sees behind an exactly-once sink, with a checkpoint every 100 ms."""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from entrant import Entrant
from kafka_broker import Broker
from systems import MILLRACE, Route, millrace_command
from workloads import WORKLOADS

TARGET_MS, ROUNDS, SECONDS = 250, 5, 4


def main(build: Path) -> None:
    workload = WORKLOADS["aggregate"]

    def command(route: Route) -> list[str]:
        return [
            *millrace_command(build, workload.sql, route, delivery="exactly-once"),
            "--set=checkpoint.interval=100ms",
        ]

    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        broker = Broker(Path(directory))
        stack.callback(broker.kill)
        broker.start()
        entrant = Entrant(MILLRACE, workload, build, broker.address)
        stack.enter_context(entrant.resources)
        entrant.create_topics(2, 2)
        entrant.launch(command)
        entrant.latency(5000, 10, "--isolation-level=read_committed")  # For the broker's compiler.
        for rate in 1000, 20_000:
            runs = [entrant.latency(rate, SECONDS, "--isolation-level=read_committed") for _ in range(ROUNDS)]
            p50, p99 = ([run["latency_ms"][name] for run in runs] for name in ("p50", "p99"))
            print(
                f"{'met   ' if statistics.median(p99) < TARGET_MS else 'MISSED'} {rate:,}/s: "
                f"p50 {statistics.median(p50):.0f} ms, p99 {statistics.median(p99):.0f} ms "
                f"({min(p99):.0f}–{max(p99):.0f}; under {TARGET_MS})"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
