"""--cluster beside one process: latency, CPU time for each record, and the pause of a planned hand-over."""

import argparse
import json
import signal
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, Producer, TopicPartition
from entrant import Entrant, Failure
from kafka_broker import Broker, free_ports
from systems import MILLRACE, Route, millrace_command
from workloads import WORKLOADS, Workload

TASKS, ROUNDS = 2, 5
RATIO_MAX, PAUSE_MS_MAX = 2.5, 2000
LOOKUP_RATIO_MAX = 2
RULES_QUERY = """SELECT card, rule, count(*) AS n, sum(amount) AS total, max(id) AS id
                 FROM payments JOIN rules USING (country) WHERE amount > least GROUP BY card, rule"""
PROBE_KEYS, PROBE_SECONDS = 64, 0.002


def verdict(is_met: bool) -> str:
    return "met   " if is_met else "MISSED"


def spread(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}–{max(values):,.{digits}f})"


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise Failure("waited in vain")
        time.sleep(0.1)


class Member:
    """A process of the entrant's cluster. Its outputs say who wrote them."""

    def __init__(self, entrant: Entrant, directory: Path, *flags: str, tables: str = "") -> None:
        route = Route(entrant.brokers, entrant.source, entrant.sink, directory)
        query = entrant.workload.sql.replace("SELECT", f"SELECT '{directory.name}' AS writer,")
        self.port = free_ports(1)[0]
        flags = (*flags, f"--http={self.port}", f"--cluster={entrant.source}")
        *command, sql = millrace_command(entrant.build, query, route)
        with open(f"{directory}.log", "a") as log:
            self.process = subprocess.Popen([*command, tables + sql, *flags], stderr=log)
        entrant.resources.callback(self.stop)

    def task_count(self) -> int:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/status") as reply:
                return sum(task["here"] == "running" for task in json.load(reply)["cluster"]["tasks"])
        except (OSError, KeyError):
            return 0

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()


def enter(workload: Workload, build: Path, broker: Broker, stack: ExitStack, partitions: int = TASKS) -> Entrant:
    entrant = Entrant(MILLRACE, workload, build, broker.address)
    stack.enter_context(entrant.resources)
    entrant.create_topics(partitions, TASKS)
    return entrant


def launch(entrant: Entrant, *flags: str) -> None:
    entrant.launch(lambda route: [*millrace_command(entrant.build, entrant.workload.sql, route), *flags])


@contextmanager
def frozen(*processes: subprocess.Popen[bytes]) -> Iterator[None]:
    with ExitStack() as stack:
        for process in processes:
            process.send_signal(signal.SIGSTOP)
            stack.callback(process.send_signal, signal.SIGCONT)
        yield


def compare_latency(build: Path, broker: Broker, directory: Path) -> None:
    with ExitStack() as stack:
        lone, clustered = (enter(WORKLOADS["aggregate"], build, broker, stack) for _ in range(2))
        launch(lone)
        patient = "--set=cluster.sessionTimeout=1m"
        members = [Member(clustered, directory / f"latency-{number}", patient) for number in range(TASKS)]
        wait_for(lambda: all(member.task_count() == 1 for member in members))

        def measure(rate: int, seconds: int) -> list[dict[str, float]]:
            with frozen(*(member.process for member in members)):
                alone = lone.latency(rate, seconds)
            with frozen(lone.process):
                return [alone["latency_ms"], clustered.latency(rate, seconds)["latency_ms"]]

        measure(5000, 20)  # For the broker's compiler.
        for rate in 1000, 5000, 20_000:
            runs = [measure(rate, 2) for _ in range(2 * ROUNDS - 1)]
            ratios = [two["p50"] / one["p50"] for one, two in runs]
            print(f"{verdict(statistics.median(ratios) <= RATIO_MAX)} {rate:,}/s: median latency {spread(ratios, 2)}×")
            for side, name in enumerate(("one process", "a cluster of two")):
                p50, p99 = ([run[side][percentile] for run in runs] for percentile in ("p50", "p99"))
                print(f"       {name}: p50 {spread(p50, 2)} ms, p99 {spread(p99, 1)} ms")


def compare_lookup(build: Path, broker: Broker, directory: Path) -> None:
    """Two clusters take turns. In one, a table of rules filters the payments and gives a part of the key."""
    with ExitStack() as stack:
        plain = enter(WORKLOADS["aggregate"], build, broker, stack)
        ruled = enter(replace(WORKLOADS["aggregate"], sql=RULES_QUERY), build, broker, stack)
        topic = f"{ruled.source}-rules"
        ruled.topic("create", topic, 1)
        ruled.topic("fill", topic, 1, "large", '{"rule":"large","country":"NL","least":1}', 0)
        rules = f"""CREATE TABLE rules (rule STRING, country STRING, least INT, PRIMARY KEY (rule)) USING kafka
                    OPTIONS ('kafka.bootstrap.servers' = '{broker.address}',
                             'subscribe' = '{topic}', 'format' = 'json');"""
        patient = "--set=cluster.sessionTimeout=1m"
        clusters = [
            [Member(entrant, directory / f"{name}-{number}", patient, tables=tables) for number in range(TASKS)]
            for entrant, name, tables in ((plain, "plain", ""), (ruled, "ruled", rules))
        ]
        wait_for(lambda: all(member.task_count() == 1 for members in clusters for member in members))

        def median_ms(entrant: Entrant, others: list[Member], rate: int, seconds: int) -> float:
            with frozen(*(member.process for member in others)):
                return float(entrant.latency(rate, seconds)["latency_ms"]["p50"])

        median_ms(plain, clusters[1], 5000, 10)  # For the broker's compiler.
        for rate in 1000, 5000:
            runs = [
                (median_ms(plain, clusters[1], rate, 2), median_ms(ruled, clusters[0], rate, 2)) for _ in range(ROUNDS)
            ]
            ratios = [with_lookup / without for without, with_lookup in runs]
            print(
                f"{verdict(statistics.median(ratios) <= LOOKUP_RATIO_MAX)} {rate:,}/s: a rules lookup makes the median "
                f"{spread(ratios, 2)}×, from {spread([run[0] for run in runs], 2)} ms "
                f"to {spread([run[1] for run in runs], 2)} ms"
            )


def measure_cost(build: Path, broker: Broker) -> None:
    """On a backlog, and idle. The process is frozen for less than its session."""
    for name in "transform", "aggregate":
        for tasks in 0, TASKS, 16:
            with ExitStack() as stack:
                entrant = enter(WORKLOADS[name], build, broker, stack, tasks or TASKS)
                launch(entrant, *([f"--cluster={entrant.source}", "--set=cluster.sessionTimeout=1m"] if tasks else []))
                entrant.fill(1000)
                entrant.await_outputs(1000)
                time.sleep(2)
                began = entrant.cpu_seconds()
                time.sleep(3)
                idle = (entrant.cpu_seconds() - began) / 3
                entrant.freeze()
                costs = [1e6 / entrant.catch_up(500_000)[1] for _ in range(ROUNDS)]
                print(
                    f"       {name}, {f'{tasks} tasks' if tasks else 'no cluster'}: {spread(costs, 2)} µs of CPU a "
                    f"record; idle, {idle:.1%} of a core; {entrant.megabytes('VmHWM'):.0f} MB"
                )


Sample = tuple[str, str, float]  # A key, who answered it, and after how many milliseconds.


@contextmanager
def probing(entrant: Entrant) -> Iterator[list[Sample]]:
    client = {"bootstrap.servers": entrant.brokers, "log_level": 0}
    producer, is_over = Producer({**client, "linger.ms": 0}), threading.Event()
    samples: list[Sample] = []
    sent: list[int] = []

    def send() -> None:
        while not is_over.wait(PROBE_SECONDS):
            sent.append(time.time_ns() // 1000)
            card = f"probe-{len(sent) % PROBE_KEYS}"
            producer.produce(entrant.source, json.dumps({"id": sent[-1], "card": card}), card)
            producer.poll(0)

    def read(consumer: Consumer) -> None:
        while not is_over.is_set() or len(samples) < len(sent):
            if message := consumer.poll(0.1):
                row = json.loads(message.value() or "")
                samples.append((row["card"], row["writer"], (time.time_ns() // 1000 - row["id"]) / 1000))

    with closing(Consumer({**client, "group.id": "probe", "enable.auto.commit": False})) as consumer:
        consumer.assign([TopicPartition(entrant.sink, number, OFFSET_END) for number in range(TASKS)])
        consumer.poll(1.5)
        threads = [threading.Thread(target=send), threading.Thread(target=read, args=(consumer,), daemon=True)]
        for thread in threads:
            thread.start()
        try:
            yield samples
        finally:
            is_over.set()
            for thread in threads:
                thread.join(30)
    if len(samples) != len(sent):
        raise Failure(f"{len(sent)} probes had {len(samples)} answers")


def worst_waits(samples: list[Sample]) -> tuple[float, float]:
    """Of the keys that changed hands, and of the others."""
    writers = defaultdict(set)
    for key, writer, _ in samples:
        writers[key].add(writer)
    moved = [ms for key, _, ms in samples if len(writers[key]) > 1]
    return max(moved, default=0), max(ms for key, _, ms in samples if len(writers[key]) == 1)


def entry_bytes(entrant: Entrant) -> float:
    with closing(Consumer({"bootstrap.servers": entrant.brokers, "group.id": "probe"})) as consumer:
        consumer.assign([TopicPartition(f"millrace-{entrant.source}-changelog", 0, OFFSET_BEGINNING)])
        return statistics.mean(len(each.key() or b"") + len(each) for each in consumer.consume(1000, 30))


def measure_hand_over(build: Path, broker: Broker, directory: Path, keys: int, padding: int) -> None:
    """Half of the keys move."""
    sql = "SELECT card, max(id) AS id, max(merchant) AS merchant FROM payments GROUP BY card"
    with ExitStack() as stack:
        entrant = enter(replace(WORKLOADS["aggregate"], sql=sql), build, broker, stack)
        first = Member(entrant, directory / f"first-{keys}")
        payload = '{"id":{{id}},"card":"card-{{id}}","merchant":"{{pad:' + str(padding) + '}}"}'
        entrant.topic("fill", entrant.source, 2 * keys, "card-{{id}}", payload, 0)
        entrant.await_outputs(2 * keys)
        time.sleep(10)
        waits: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for number in range(ROUNDS):
            with probing(entrant) as samples:
                time.sleep(5)
            waits["nothing happens"].append(worst_waits(samples))
            with probing(entrant) as samples:
                second = Member(entrant, directory / f"second-{keys}-{number}")
                wait_for(lambda second=second: second.task_count() == 1)  # type: ignore[misc]
                time.sleep(2)
            waits["a process joins, with no cache"].append(worst_waits(samples))
            with probing(entrant) as samples:
                time.sleep(1)
                second.stop()
                wait_for(lambda: first.task_count() == TASKS)
                time.sleep(2)
            waits["it leaves, to one that has a cache"].append(worst_waits(samples))
        style = "cooperative" if "cooperative" in (directory / f"first-{keys}.log").read_text() else "eager"
        print(f"       {keys * entry_bytes(entrant) / 1e6:.0f} MB move, in {keys:,} keys, with {style} rebalancing")
        for event, pairs in waits.items():
            moved, others = ([pair[side] for pair in pairs] for side in (0, 1))
            pause = f"moved keys {spread(moved, 0)} ms, " if any(moved) else ""
            mark = verdict(max(moved) < PAUSE_MS_MAX) if any(moved) else " " * 6
            print(f"{mark} longest wait when {event}: {pause}unmoved keys {spread(others, 0)} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parts = ["latency", "lookup", "cost", "hand-over"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        directory = Path(name)
        broker = Broker(directory / "broker")
        stack.callback(broker.kill)
        broker.start()
        if "latency" in options.parts:
            compare_latency(options.build, broker, directory)
        if "lookup" in options.parts:
            compare_lookup(options.build, broker, directory)
        if "cost" in options.parts:
            measure_cost(options.build, broker)
        if "hand-over" in options.parts:
            measure_hand_over(options.build, broker, directory, 100_000, 960)
            measure_hand_over(options.build, broker, directory, 1_000_000, 55)


if __name__ == "__main__":
    main()
