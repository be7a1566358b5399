"""Measures millrace beside a bare librdkafka relay, on one broker, in alternating runs, and compares with the targets.

The load is an open loop of 190-byte JSON payments, with 10,000 keys on two partitions. millrace runs with checkpoints
and nothing tuned. Each figure is the median of the rounds. Use a quiet machine.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from kafka_broker import Broker

PARTS = ("latency", "backlog", "empty-partition")
RATES = (1_000, 20_000)
RELAY = "relay"
QUERIES = {
    "transform": "SELECT id, card, upper(merchant) AS merchant, amount * 1.1 AS gross, ts, sent "
    "FROM payments WHERE amount > 0",
    "aggregate": "SELECT card, count(*) AS n, sum(amount) AS total, max(sent) AS sent FROM payments GROUP BY card",
}
WINDOWS_A_SECOND = 10
WINDOW_QUERY = """SELECT max(card) AS card, max(sent) AS sent FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS
GROUP BY window(ts, '100 milliseconds')"""
PIPELINE = """
CREATE TABLE payments (id BIGINT, card STRING, merchant STRING, country STRING, amount DECIMAL(10,2), ts TIMESTAMP,
                       sent BIGINT)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '{brokers}', 'subscribe' = '{source}', 'format' = 'json',
                     'startingOffsets' = 'earliest');
CREATE TABLE results
USING kafka OPTIONS ('kafka.bootstrap.servers' = '{brokers}', 'topic' = '{sink}', 'format' = 'json', 'key' = 'card',
                     'outputMode' = '{mode}');
INSERT INTO results {query}
"""

FIRST_OUTPUT = "first output, s"
PER_SECOND = "records per second"
PER_CPU_SECOND = "records per CPU-second"
PEAK_MEMORY = "peak resident MB"
WINDOW_DELAY = "p99 ms added to a window by empty partitions"

Figures = dict[str, float]


def latency_name(percentile: int, rate: int) -> str:
    return f"p{percentile} ms at {rate:,}/s"


@dataclass(frozen=True)
class Target:
    system: str
    figure: str
    limit: float
    of_relay: bool = False
    at_least: bool = False


TARGETS = [
    *(Target("transform", latency_name(50, rate), 1.2, of_relay=True) for rate in RATES),
    Target("transform", PER_CPU_SECOND, 0.5, of_relay=True, at_least=True),
    Target("transform", PEAK_MEMORY, 120),
    Target("transform", FIRST_OUTPUT, 1),
    *(Target("aggregate", latency_name(50, rate), 1.3, of_relay=True) for rate in RATES),
    Target("aggregate", PER_CPU_SECOND, 0.45, of_relay=True, at_least=True),
    Target("window", WINDOW_DELAY, 100),
]


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    after_name = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, after_name[11:13])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


@dataclass
class Bench:
    options: argparse.Namespace
    brokers: str

    def load(self, *arguments: object) -> list[int]:
        command = [f"{self.options.build}/bench/load", self.brokers, *map(str, arguments)]
        return list(map(int, subprocess.check_output(command).split()))

    @contextmanager
    def topic(self, partitions: int) -> Iterator[str]:
        name = f"millrace-bench-{uuid.uuid4().hex[:12]}"
        self.load("create", name, partitions)
        try:
            yield name
        finally:
            self.load("delete", name)

    @contextmanager
    def running(self, query: str, source: str, sink: str, mode: str = "update") -> Iterator[subprocess.Popen[bytes]]:
        with tempfile.TemporaryDirectory() as checkpoint:
            if query == RELAY:
                command = [f"{self.options.build}/bench/relay", self.brokers, source, sink]
            else:
                sql = PIPELINE.format(brokers=self.brokers, source=source, sink=sink, mode=mode, query=query)
                command = [f"{self.options.build}/millrace", "run", "--checkpoint", checkpoint, "-e", sql]
            with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
                try:
                    yield process
                except subprocess.CalledProcessError:
                    log.seek(0)
                    print(log.read(), file=sys.stderr)
                    raise
                finally:
                    process.kill()

    def percentiles_ms(self, source: str, sink: str, rate: int, outputs: int, partition: int = -1) -> dict[int, float]:
        delays = sorted(self.load("time", source, sink, rate, self.options.seconds, outputs, partition))
        return {percentile: delays[len(delays) * percentile // 100] / 1e6 for percentile in (50, 99)}

    def catch_up(self, process: subprocess.Popen[bytes], source: str, sink: str) -> Figures:
        """The process is held while the backlog is written, so only catching up is counted."""
        records = self.options.backlog
        (before,) = self.load("await", sink, 0, 10)
        process.send_signal(signal.SIGSTOP)
        self.load("fill", source, records)
        cpu, began = cpu_seconds(process), time.monotonic()
        process.send_signal(signal.SIGCONT)
        self.load("await", sink, before + records, 300)
        return {
            PER_SECOND: records / (time.monotonic() - began),
            PER_CPU_SECOND: records / (cpu_seconds(process) - cpu),
            PEAK_MEMORY: peak_megabytes(process),
        }

    def measure(self, system: str) -> Figures:
        with self.topic(2) as source, self.topic(2) as sink:
            self.load("fill", source, 1)
            began = time.monotonic()
            with self.running(QUERIES.get(system, RELAY), source, sink) as process:
                self.load("await", sink, 1, 60)
                figures = {FIRST_OUTPUT: time.monotonic() - began}
                for rate in RATES if "latency" in self.options.parts else ():
                    delays = self.percentiles_ms(source, sink, rate, rate * self.options.seconds)
                    figures |= {latency_name(percentile, rate): delay for percentile, delay in delays.items()}
                if "backlog" in self.options.parts:
                    figures |= self.catch_up(process, source, sink)
                return figures

    def window_delays_ms(self, partitions: int) -> dict[int, float]:
        """From a window's last payment to its result, when only the first partition gets payments."""
        with (
            self.topic(partitions) as source,
            self.topic(1) as sink,
            self.running(WINDOW_QUERY, source, sink, "append"),
        ):
            return self.percentiles_ms(source, sink, 1000, WINDOWS_A_SECOND * self.options.seconds - 1, partition=0)

    def run(self) -> dict[str, Figures]:
        systems = [RELAY, *self.options.queries]
        samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        if {"latency", "backlog"} & set(self.options.parts):
            print("warming up the broker", file=sys.stderr)
            self.measure(RELAY)
            for number in range(self.options.rounds):
                first = number % len(systems)
                for system in systems[first:] + systems[:first]:
                    print(f"round {number + 1} of {self.options.rounds}: {system}", file=sys.stderr)
                    for name, value in self.measure(system).items():
                        samples[system][name].append(value)
        if "empty-partition" in self.options.parts:
            print("windows beside empty partitions", file=sys.stderr)
            alone, beside_empty = self.window_delays_ms(1), self.window_delays_ms(8)
            samples["window"][WINDOW_DELAY].append(beside_empty[99] - alone[50])
        return {
            system: {name: statistics.median(values) for name, values in figures.items()}
            for system, figures in samples.items()
        }


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def print_figures(results: dict[str, Figures]) -> None:
    systems = [system for system in (RELAY, *QUERIES) if system in results]
    print(f"\n{'':24}" + "".join(f"{system:>12}" for system in systems))
    for name in results.get(RELAY, {}):
        print(f"{name:24}" + "".join(f"{shown(results[system][name]):>12}" for system in systems))
    print()


def print_targets(results: dict[str, Figures]) -> bool:
    """Return whether all that were measured are met."""
    all_met = True
    for target in TARGETS:
        value = results.get(target.system, {}).get(target.figure)
        if value is None:
            continue
        if target.of_relay:
            value /= results[RELAY][target.figure]
        met = value >= target.limit if target.at_least else value <= target.limit
        all_met &= met
        unit = " x relay" if target.of_relay else ""
        wanted = f"{'at least' if target.at_least else 'at most'} {target.limit:g}"
        print(f"{'met' if met else 'MISSED':7}{target.system}, {target.figure}: {shown(value)}{unit} ({wanted})")
    return all_met


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--build", default="build/release", help="where millrace and bench/ were built")
    parser.add_argument("--brokers", help="a running cluster to use, instead of starting a broker")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    parser.add_argument("--queries", nargs="+", choices=QUERIES, default=list(QUERIES), help="which queries")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each system")
    parser.add_argument("--seconds", type=int, default=5, help="length of a latency run")
    parser.add_argument("--backlog", type=int, default=2_000_000, help="records to catch up on")
    parser.add_argument("--strict", action="store_true", help="exit with status 1 if a target is missed")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    with ExitStack() as stack:
        brokers = options.brokers
        if not brokers:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            broker = Broker(directory, {"log.segment.delete.delay.ms": 1000})
            stack.callback(broker.kill)
            broker.start()
            brokers = broker.address
        results = Bench(options, brokers).run()
    print_figures(results)
    return 0 if print_targets(results) or not options.strict else 1


if __name__ == "__main__":
    sys.exit(main())
