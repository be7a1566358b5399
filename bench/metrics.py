"""The benchmarks' metrics: their names, their targets, and how they are saved and printed."""

import json
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from nexmark_queries import QUERIES
from systems import FLOOR, MILLRACE, ON_LIBRDKAFKA, RIVALS
from workloads import MAIN_QUERIES

RATES = (1000, 20_000)
FIRST_OUTPUT = "first output, s"
PER_SECOND = "records/s on a backlog"
PER_CPU_SECOND = "records per CPU-second"
PEAK_MEMORY = "peak resident MB"
IDLE = "% of a core when idle"
IDLE_CLUSTER = "% of a core when idle, as 16 tasks"
CEILING = "highest rate with p99 under 100 ms"
WINDOW_DELAY = "p99 ms that empty partitions add"
IN_PROCESS = "p99.9 µs at 1,000,000/s"
NEXMARK_MEAN = "geometric mean"
DELETIONS = ("µs to delete the maximum", "µs to delete a top row")
HAND_OFF, THOUSAND = "bare hand-off", "millrace on a thousand"


def latency_name(percentile: int, rate: int, is_distant: bool = False) -> str:
    return f"p{percentile} ms at {rate:,}/s{', 10 ms away' if is_distant else ''}"


@dataclass(frozen=True)
class Target:
    """A limit on millrace's metric, or on its ratio to the best of some other systems."""

    workloads: tuple[str, ...]
    metric: str
    limit: float
    beside: tuple[str, ...] = ()
    at_least: bool = False
    or_as_good_as: str = ""


TRANSFORM, FLINK = ("transform",), ("flink",)
TARGETS = [
    Target(MAIN_QUERIES, PER_CPU_SECOND, 10, RIVALS, at_least=True),
    *(
        Target(TRANSFORM if is_distant else MAIN_QUERIES, latency_name(50, rate, is_distant), limit, beside)
        for is_distant in (False, True)
        for rate in RATES
        for limit, beside in ((1.15, (FLOOR,)), (1, RIVALS))
    ),
    Target(MAIN_QUERIES, latency_name(99, 20_000), 1.5, (FLOOR,)),
    Target(("transform", "aggregate", "window"), PEAK_MEMORY, 1 / 10, RIVALS),
    Target(("dedup", "join"), PEAK_MEMORY, 1 / 5, RIVALS),
    Target(TRANSFORM, CEILING, 4, RIVALS, at_least=True, or_as_good_as=FLOOR),
    Target(("TLS, SCRAM and lz4",), PER_CPU_SECOND, 2, (ON_LIBRDKAFKA,), at_least=True),
    Target(("nexmark",), NEXMARK_MEAN, 8, FLINK, at_least=True),
    *(Target(("nexmark",), name, 4, FLINK, at_least=True) for name in QUERIES),
    Target(("in process",), IN_PROCESS, 2, (HAND_OFF,)),
    Target(("aggregate",), IDLE, 0.5),
    Target(("aggregate",), IDLE_CLUSTER, 2),
    Target(("aggregate",), WINDOW_DELAY, 100),
    Target(("changing-join", "logins"), PER_CPU_SECOND, 8, FLINK, at_least=True),
    *(Target(("changing-join", "resolve", "cool-down"), latency_name(50, rate), 1.25, (FLOOR,)) for rate in RATES),
    *(Target(("a group of a million",), metric, 2, (THOUSAND,)) for metric in DELETIONS),
]


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}" if value < 10 else f"{value:.1f}"


def cell(values: list[float]) -> str:
    spread = f" ({shown(min(values))}–{shown(max(values))})" if len(values) > 1 else ""
    return shown(statistics.median(values)) + spread if values else ""


class Metrics:
    """Samples by workload, metric and system, in a file that each one is saved to at once.

    A run's first sample of a metric replaces those that earlier runs took of it.
    """

    def __init__(self, build: Path) -> None:
        self.path = build / "bench/results.json"
        self.path.parent.mkdir(exist_ok=True)
        saved = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.samples: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(dict, saved)
        self.renewed: set[tuple[str, str]] = set()

    def add(self, workload: str, system: str, metric: str, value: float) -> None:
        if (workload, metric) not in self.renewed:
            self.renewed.add((workload, metric))
            self.samples[workload][metric] = {}
        self.samples[workload][metric].setdefault(system, []).append(value)
        temporary = self.path.with_suffix(".new")
        temporary.write_text(json.dumps(self.samples, indent=1))
        temporary.replace(self.path)

    def print_table(self, workload: str) -> None:
        metrics = self.samples.get(workload, {})
        systems = list(dict.fromkeys(system for each in metrics.values() for system in each))
        print(f"\n| {workload} | {' | '.join(systems)} |\n|---|{'---|' * len(systems)}")
        for metric, each in metrics.items():
            print(f"| {metric} | {' | '.join(cell(each.get(system, [])) for system in systems)} |", flush=True)

    def judge(self, workload: str, target: Target) -> tuple[str, str]:
        """Return the verdict, and the value that it rests on."""
        samples = self.samples.get(workload, {}).get(target.metric, {})
        middles = {system: statistics.median(values) for system, values in samples.items()}
        others = [system for system in target.beside if system in middles]
        if MILLRACE not in middles or (target.beside and not others):
            return "not run", ""
        best = sorted(others, key=middles.__getitem__, reverse=target.at_least)[:1]
        value = middles[MILLRACE] / (middles[best[0]] if best else 1)
        text = " x ".join([shown(value), *best])
        is_met = value >= target.limit if target.at_least else value <= target.limit
        if other := middles.get(target.or_as_good_as):
            is_met |= middles[MILLRACE] >= other
            text += f", {shown(middles[MILLRACE] / other)} x {target.or_as_good_as}"
        return "met" if is_met else "MISSED", text

    def print_targets(self, only: str = "") -> bool:
        """Return whether all that were measured are met."""
        verdicts = []
        print()
        for target in TARGETS:
            wanted = f"{'at least' if target.at_least else 'at most'} {target.limit:.3g}"
            wanted += f", or the {target.or_as_good_as}'s" if target.or_as_good_as else ""
            for workload in (name for name in target.workloads if only in ("", name)):
                verdict, value = self.judge(workload, target)
                verdicts.append(verdict)
                print(f"{verdict:8}{workload}, {target.metric}: {value or '?'} ({wanted})")
        return "MISSED" not in verdicts
