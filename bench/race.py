"""Measures millrace beside the floor and its rivals, on one broker, and compares with the targets.

The systems take turns. A result is the middle of its rounds, with their spread in brackets. millrace runs with
checkpoints and nothing tuned. Use a quiet machine. Results are kept in bench/results.json under --build, so a run may
be cut short, and several runs may make one report. `--parts` with no part only prints it.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import delay_proxy
import deletions
import metrics
import secure_listener
from confluent_kafka.admin import AdminClient
from entrant import Entrant, Failure
from kafka_broker import Broker, free_ports
from metrics import RATES, Metrics
from systems import COPIERS, FLOOR, MILLRACE, ON_LIBRDKAFKA, RELAY, RIVALS, command, millrace_command
from workloads import MAIN_QUERIES, WORKLOADS

PARTS = ("backlog", "latency", "ceiling", "distant", "secure", "idle", "empty-partitions", "deletions", "in-process")
CEILING_RATES = [round(10_000 * 2 ** (step / 2), -3) for step in range(14)]
CHECKED_PAYMENTS = 20_000
WARM_UP_RATE = 2000
CLOSING_WINDOWS = """SELECT max(card) AS card, max(id) AS id FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS
                     GROUP BY window(ts, '100 milliseconds')"""


class Race:
    """Some systems on one workload."""

    def __init__(self, options: argparse.Namespace, results: Metrics, brokers: str, name: str, title: str = "") -> None:
        self.options, self.brokers, self.name, self.workload = options, brokers, name, WORKLOADS[name]
        self.title = title or name
        self.add = partial(results.add, self.title)
        self.stack = ExitStack()
        self.entrants: list[Entrant] = []
        self.failures: list[str] = options.failures

    def enter(self, system: str, partitions: int = 2, same_input: bool = False) -> Entrant:
        """With `same_input`, it reads the first entrant's input."""
        entrant = Entrant(system, self.workload, self.options.build, self.brokers)
        self.stack.enter_context(entrant.resources)
        entrant.create_topics(partitions, partitions, self.entrants[0] if same_input and self.entrants else None)
        self.entrants.append(entrant)
        return entrant

    def each(self, step: Callable[[Entrant], object], number: int = 0) -> None:
        """Take one step with each entrant, starting from that one."""
        first = number % max(len(self.entrants), 1)
        for entrant in self.entrants[first:] + self.entrants[:first]:
            try:
                step(entrant)
            except Failure as failure:
                self.failures.append(f"{entrant.system} dropped out of {self.title}: {failure} {entrant.complaint()}")
                print(self.failures[-1], file=sys.stderr)
                entrant.freeze()
                self.entrants.remove(entrant)

    def fill(self, payments: int, entrants: list[Entrant] | None = None) -> None:
        for entrant in {entrant.source: entrant for entrant in entrants or self.entrants}.values():
            entrant.fill(payments)

    def start(self, brokers: str = "", options: dict[str, str] | None = None) -> None:
        """Leave each frozen after its first output."""

        def launch(entrant: Entrant) -> None:
            print(f"{self.title}: starting {entrant.system}", file=sys.stderr)
            entrant.launch(partial(command, entrant.system, self.name, build=entrant.build, options=options), brokers)
            with entrant.turn():
                seconds = entrant.seconds_to_first_output()
                entrant.await_all()
            if not brokers:
                self.add(entrant.system, metrics.FIRST_OUTPUT, seconds)

        for _ in range(1 if self.workload.is_counted else 2):  # The second moves the watermark past the first.
            self.fill(2 if self.workload.is_counted else 2000)
        self.each(launch)

    def check(self) -> None:
        self.fill(min(CHECKED_PAYMENTS, self.options.backlog))
        self.each(Entrant.drain)
        self.each(Entrant.check_outputs)

    def warm_up_on_backlogs(self) -> None:
        """A JVM's compiler needs time more than records, so a quick rival gets more backlogs than a slow one."""
        turns: dict[Entrant, list[float]] = defaultdict(list)

        def is_cold(entrant: Entrant) -> bool:
            return sum(turns[entrant]) < self.options.warm_up if entrant.system in RIVALS else len(turns[entrant]) < 2

        def take_turn(entrant: Entrant) -> None:
            if records := entrant.unread:
                turns[entrant].append(records / entrant.drain()[0])

        while cold := list(filter(is_cold, self.entrants)):
            self.fill(self.options.backlog, cold)
            self.each(take_turn)

    def warm_up_live(self, seconds: float = 0) -> None:
        """Backlogs seldom run the code that sends and answers requests. All run at once, since each mostly waits."""
        has_rivals = any(entrant.system in RIVALS for entrant in self.entrants)

        def run(entrant: Entrant) -> None:
            with entrant.turn():
                entrant.latency(WARM_UP_RATE, seconds or (self.options.warm_up if has_rivals else 0.5))

        with ThreadPoolExecutor(len(self.entrants) + 1) as threads:
            runs = {entrant: threads.submit(run, entrant) for entrant in self.entrants}
        self.each(lambda entrant: runs[entrant].result())

    def backlog(self, entrant: Entrant) -> None:
        per_second, per_cpu_second = entrant.drain(through_checkpoint=entrant.system in (MILLRACE, ON_LIBRDKAFKA))
        self.add(entrant.system, metrics.PER_SECOND, per_second)
        self.add(entrant.system, metrics.PER_CPU_SECOND, per_cpu_second)

    def backlogs(self) -> None:
        for number in range(self.options.rounds):
            print(f"{self.title}: backlog {number + 1}", file=sys.stderr)
            self.fill(self.options.backlog)
            self.each(self.backlog, number)
        self.each(lambda entrant: self.add(entrant.system, metrics.PEAK_MEMORY, entrant.megabytes("VmHWM")))

    def latency(self, entrant: Entrant, rate: int, is_distant: bool) -> None:
        with entrant.turn():
            result = entrant.latency(rate, self.options.seconds, warm_up=0.3)
        for percentile in (50, 99):
            metric = metrics.latency_name(percentile, rate, is_distant)
            self.add(entrant.system, metric, result["latency_ms"][f"p{percentile}"])
        with self.plot_file(rate, is_distant).open("a") as file:
            print(json.dumps(result), file=file)

    def plot_file(self, rate: int, is_distant: bool) -> Path:
        return Path(self.options.build, f"bench/{'distant' if is_distant else self.name}-{rate}.jsonl")

    def latencies(self, is_distant: bool = False) -> None:
        for rate in RATES:
            print(f"{self.title}: {metrics.latency_name(50, rate, is_distant)}", file=sys.stderr)
            self.plot_file(rate, is_distant).unlink(missing_ok=True)
            for number in range(self.options.rounds):
                self.each(partial(self.latency, rate=rate, is_distant=is_distant), number)

    def ceiling(self, entrant: Entrant) -> None:
        """Climb or descend from a likely rate. A rate gets two tries, since one stall of the machine would fail it."""

        def holds(step: int) -> bool:
            results = (entrant.latency(int(CEILING_RATES[step]), self.options.seconds) for _ in range(2))
            return any(result["kept_rate"] and result["latency_ms"]["p99"] < 100 for result in results)

        step = 7 if entrant.system in RIVALS else 10
        with entrant.turn():
            if holds(step):
                while step + 1 < len(CEILING_RATES) and holds(step + 1):
                    step += 1
            else:
                step = next((lower for lower in reversed(range(step)) if holds(lower)), 0)
        self.add(entrant.system, metrics.CEILING, CEILING_RATES[step])

    def systems(self) -> list[str]:
        left_out = () if self.options.outclassed else self.workload.outclassed
        rivals = [name for name in self.options.rivals if name in self.workload.rivals and name not in left_out]
        return [FLOOR, *([RELAY] if self.options.relay else []), MILLRACE, *rivals]

    def run(self) -> None:
        """Each system starts once for all of these parts. With no live part, they share one input."""
        parts = set(self.options.parts) & set(self.workload.parts)
        is_live = bool(parts - {"backlog"})
        with self.stack:
            for system in self.systems() if parts else ():
                if is_live or system not in COPIERS or self.name == "transform":
                    self.enter(system, same_input=not is_live)
            self.start()
            self.check()
            if is_live:
                self.warm_up_live()
            self.warm_up_on_backlogs()
            if "backlog" in parts:
                self.backlogs()
            if "latency" in parts:
                self.latencies()
            if "ceiling" in parts:
                self.each(self.ceiling)

    def warm_up_broker(self) -> None:
        """Otherwise whoever went first would pay for the compiler of the broker's JVM."""
        with self.stack:
            for system in FLOOR, MILLRACE:  # Only the second has fetch sessions and read_committed.
                self.enter(system).launch(partial(command, system, self.name, build=self.options.build))
            self.warm_up_live(self.options.warm_up)

    def run_distant(self, brokers: str) -> None:
        with self.stack:
            for system in self.systems():
                self.enter(system, 2 if system == "spark" else 32)  # Spark's real-time mode needs a core for each.
            self.start(brokers)
            self.fill(self.options.backlog // 3)
            self.each(Entrant.drain)
            self.warm_up_live()
            self.latencies(is_distant=True)

    def run_secure(self, brokers: str, options: dict[str, str]) -> None:
        with self.stack:
            for system in MILLRACE, ON_LIBRDKAFKA:
                self.enter(system, same_input=True).codec = "lz4"
            self.start(brokers, {**options, "kafka.compression.type": "lz4"})
            self.check()
            self.warm_up_on_backlogs()
            self.backlogs()

    def run_idle(self) -> None:
        with self.stack:
            lone, clustered = self.enter(MILLRACE), self.enter(MILLRACE, 16)
            run = partial(millrace_command, self.options.build, self.workload.sql)
            lone.launch(run)
            clustered.launch(lambda route: [*run(route), f"--cluster={clustered.source}"])
            self.fill(1000)
            self.each(Entrant.await_all)
            time.sleep(3)  # The last checkpoint passes.
            seconds, before = 4 * self.options.seconds, [lone.cpu_seconds(), clustered.cpu_seconds()]
            time.sleep(seconds)
            for metric, entrant, cpu in zip(
                (metrics.IDLE, metrics.IDLE_CLUSTER), (lone, clustered), before, strict=True
            ):
                self.add(MILLRACE, metric, 100 * (entrant.cpu_seconds() - cpu) / seconds)

    def closing_delays_ms(self, partitions: int) -> dict[str, float]:
        """From a window's last payment to its result, when one partition gets all the payments."""
        with self.stack:
            entrant = self.enter(MILLRACE, partitions)
            entrant.launch(partial(millrace_command, self.options.build, CLOSING_WINDOWS, mode="append"))
            flags = "--key=one", "--every=200", "--timeout=1s"  # There is an output for each 100, to spare.
            delays: dict[str, float] = entrant.latency(1000, 5 * self.options.seconds, *flags, warm_up=2)["latency_ms"]
            return delays

    def run_empty_partitions(self) -> None:
        self.add(MILLRACE, metrics.WINDOW_DELAY, self.closing_delays_ms(8)["p99"] - self.closing_delays_ms(1)["p50"])


def run_in_process(options: argparse.Namespace, results: Metrics) -> None:
    """The two alternate, since one stall of the machine sets a round's p99.9."""
    for _ in range(options.rounds):
        printed = subprocess.run([options.build / "bench-engine", "hand-off"], stdout=subprocess.PIPE, text=True).stdout
        for system, value in zip((MILLRACE, metrics.HAND_OFF), re.findall(r"p99\.9 (\d+),", printed), strict=True):
            results.add("in process", system, metrics.IN_PROCESS, float(value))


def run_on_broker(options: argparse.Namespace, results: Metrics, directory: Path, stack: ExitStack) -> None:
    settings = {"log.segment.delete.delay.ms": 1000, **secure_listener.broker_settings(directory)}
    broker = Broker(directory, settings, {"DISTANT": "PLAINTEXT", secure_listener.NAME: secure_listener.PROTOCOL})
    [proxy_port] = free_ports(1)
    distant, secure = f"127.0.0.1:{proxy_port}", broker.address_of(secure_listener.NAME)
    advertised = f"PLAINTEXT://{broker.address},DISTANT://{distant},{secure_listener.NAME}://{secure}"
    broker.settings["advertised.listeners"] = advertised
    delay_proxy.start(proxy_port, broker.ports["DISTANT"], round_trip_seconds=0.010)
    stack.callback(broker.kill)
    broker.start()
    secure_listener.add_user(AdminClient({"bootstrap.servers": broker.address}))
    race = partial(Race, options, results, broker.address)
    race("transform").warm_up_broker()
    for name in options.queries:
        began = time.monotonic()
        race(name).run()
        print(f"{name}: took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if "secure" in options.parts:
        race("transform", "TLS, SCRAM and lz4").run_secure(secure, secure_listener.table_options(directory))
    if "idle" in options.parts:
        race("aggregate").run_idle()
    if "distant" in options.parts:
        race("transform").run_distant(distant)
    if "empty-partitions" in options.parts:
        race("aggregate").run_empty_partitions()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--build", type=Path, default="build/release", help="where millrace and bench/ were built")
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=[], help="who else takes part")
    parser.add_argument("--outclassed", action="store_true", help="Spark runs the window and the deduplication too")
    parser.add_argument("--relay", action="store_true", help="a bare librdkafka relay takes part too")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="what to measure")
    first_three = "the workloads of backlog, latency and ceiling"
    parser.add_argument("--queries", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), help=first_three)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each system")
    parser.add_argument("--seconds", type=float, default=1.5, help="how long each rate is timed in a turn")
    parser.add_argument("--backlog", type=int, default=300_000, help="records to catch up on in a turn")
    parser.add_argument("--warm-up", type=float, default=10, help="a rival's seconds live, and again on backlogs")
    parser.add_argument("--strict", action="store_true", help="exit with status 1 if a target is missed")
    parser.set_defaults(failures=[])
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    results = Metrics(options.build)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        if "in-process" in options.parts:
            run_in_process(options, results)
        if "deletions" in options.parts:
            deletions.measure(options.build, Path(directory), options.backlog, options.rounds, results)
        if set(options.parts) - {"in-process", "deletions"}:
            run_on_broker(options, results, Path(directory), stack)
    for workload in sorted(results.samples, key=lambda name: name not in MAIN_QUERIES):
        results.print_table(workload)
    all_met = results.print_targets()
    print("", *options.failures, sep="\n")
    return 1 if options.failures or (options.strict and not all_met) else 0


if __name__ == "__main__":
    sys.exit(main())
