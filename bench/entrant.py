"""One system running one workload between topics of its own, and the measurements that can be taken of it."""

import json
import math
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from systems import COPIERS, RIVALS, Route
from workloads import Record, Workload

PATIENCE_SECONDS = 120
REST_SECONDS = 0.3
CHECKPOINT_SECONDS = 0.4  # Enough to write one.


class Failure(Exception):
    """The system stopped, lost outputs or gave wrong ones."""


class Entrant:
    """It stays frozen except during its turns, so that warm systems can alternate on the same cores."""

    def __init__(self, system: str, workload: Workload, build: Path, brokers: str) -> None:
        self.system, self.workload, self.build, self.brokers = system, workload, build, brokers
        self.source, self.merchants, self.sink = (f"bench-{uuid.uuid4().hex[:12]}" for _ in range(3))
        self.codec = "none"  # Of its input.
        self.readers = [self]  # All that share that input.
        self.unread = self.outputs = 0
        self.resources = ExitStack()
        self.log: Path | None = None

    def topic(self, *arguments: object) -> str:
        done = subprocess.run(
            [self.build / "bench/kafka/topic", self.brokers, *map(str, arguments)], stdout=subprocess.PIPE
        )
        if done.returncode:
            raise Failure(f"could not {arguments[0]} a topic")
        return done.stdout.decode()

    def create_topics(self, source_partitions: int, sink_partitions: int, input_of: "Entrant | None" = None) -> None:
        self.partitions = source_partitions
        topics = {self.sink: sink_partitions}
        if input_of:
            self.source, self.merchants, self.readers = input_of.source, input_of.merchants, input_of.readers
            self.readers.append(self)
        else:
            topics |= dict.fromkeys([self.source, *[self.merchants] * bool(self.workload.merchants)], source_partitions)
        for name, partitions in topics.items():
            self.topic("create", name, partitions)
            self.resources.callback(self.topic, "delete", name)

    def launch(self, command: Callable[[Route], list[str]], brokers: str = "") -> None:
        directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.log = directory / "log"
        ends = brokers or self.brokers, self.source, self.sink
        arguments = command(Route(*ends, directory / "checkpoint", self.partitions, self.merchants))
        self.launched = time.monotonic()
        with self.log.open("w") as log:
            self.process = self.resources.enter_context(subprocess.Popen(arguments, stdout=log, stderr=log))
        self.resources.callback(self.process.kill)

    def seconds_to_first_output(self) -> float:
        while self.process.poll() is None and time.monotonic() < self.launched + PATIENCE_SECONDS:
            if int(self.topic("await", self.sink, 1, 2)):
                return time.monotonic() - self.launched
        raise Failure("it gave no output")

    def complaint(self) -> str:
        lines = self.log.read_text().splitlines() if self.log else []
        return next((line[:400] for word in ("Exception", "error") for line in lines if word in line), "")

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGCONT)
        yield
        self.freeze()

    def cpu_seconds(self) -> float:
        """A JVM's compiler is left out, since a job that runs for days soon stops paying for it."""
        seconds = time.clock_gettime(~self.process.pid << 3 | 2)  # The clock that clock_getcpuclockid gives.
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir() if self.system in RIVALS else ():
            with suppress(OSError):
                if "CompilerThre" in (thread / "comm").read_text():
                    seconds -= int((thread / "schedstat").read_text().split()[0]) / 1e9
        return seconds

    def megabytes(self, measure: str) -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(measure)) / 1024

    def count(self, topic: str) -> int:
        return int(self.topic("await", topic, 0, PATIENCE_SECONDS))

    def fill(self, payments: int) -> None:
        workload = self.workload
        if workload.merchants:  # All at first, and then a change for each hundred payments.
            count = payments // 100 if self.count(self.source) else workload.merchants
            self.topic("fill", self.merchants, count, workload.merchant, workload.merchant_payload, 0)
        self.topic("fill", self.source, payments, workload.card, workload.payload, workload.repeat_every, self.codec)
        for reader in self.readers:
            reader.unread += payments

    def await_outputs(self, total: int) -> None:
        count = int(self.topic("await", self.sink, total, PATIENCE_SECONDS))
        if count != total:
            raise Failure(f"it wrote {count} outputs, not {total}")

    def clocks(self) -> tuple[float, float]:
        return time.monotonic(), self.cpu_seconds()

    def await_rest(self) -> tuple[float, float]:
        """Return the clocks after its last output, once it has written some and then neither written nor worked."""
        outputs = int(self.topic("await", self.sink, self.outputs + 1, PATIENCE_SECONDS))
        finished = self.clocks()
        while True:
            cpu = self.cpu_seconds()
            time.sleep(REST_SECONDS)
            if (count := self.count(self.sink)) > outputs:
                outputs, finished = count, self.clocks()
            elif self.cpu_seconds() < cpu + REST_SECONDS / 4 or time.monotonic() > finished[0] + 10 * REST_SECONDS:
                return finished

    def await_all(self) -> tuple[float, float]:
        """Return the clocks when it finished with the input that has been filled."""
        if self.system in COPIERS:
            self.await_outputs(self.count(self.source))
        elif self.workload.is_counted:
            self.await_outputs(self.outputs + self.unread // self.workload.inputs_per_output)
        finished = self.clocks() if self.system in COPIERS or self.workload.is_counted else self.await_rest()
        self.outputs, self.unread = self.count(self.sink), 0
        return finished

    def drain(self, through_checkpoint: bool = False) -> tuple[float, float]:
        """Return the records a second and a CPU-second on a backlog that was written while it was frozen.

        A quick system is done between two checkpoints. `through_checkpoint` counts the next one's CPU time too.
        """
        self.outputs = self.count(self.sink)
        records = self.unread * (1 + 1 / self.workload.repeat_every if self.workload.repeat_every else 1)
        began, cpu_before = self.clocks()
        with self.turn():
            finished, cpu = self.await_all()
            if through_checkpoint:
                time.sleep(max(began + math.ceil(finished - began) + CHECKPOINT_SECONDS - time.monotonic(), 0))
                cpu = self.cpu_seconds()
        return records / (finished - began), records / (cpu - cpu_before)

    def catch_up(self, payments: int) -> tuple[float, float]:
        self.unread = 0
        self.fill(payments)
        return self.drain()

    def records(self, topic: str) -> list[Record]:
        lines = [line.split("\t") for line in self.topic("print", topic, self.count(topic)).splitlines()]
        rows = json.loads(f"[{','.join(value or 'null' for _, value in lines)}]", parse_float=Decimal)
        return [(key, row) for (key, _), row in zip(lines, rows, strict=True)]

    def check_outputs(self) -> None:
        inputs = [self.source, self.merchants] if self.workload.merchants else [self.source]
        if self.system not in COPIERS and not self.workload.check(
            [row for topic in inputs for _, row in self.records(topic)], self.records(self.sink)
        ):
            raise Failure("its outputs are wrong")

    def latency(self, rate: int, seconds: float, *flags: str, warm_up: float = 0.5) -> dict[str, Any]:
        """Return the JSON of `millrace bench`, once the system has caught up. Call during a turn."""
        every = 1 if self.system in COPIERS else self.workload.inputs_per_output
        is_counted = self.system in COPIERS or self.workload.is_counted
        options = {"brokers": self.brokers, "input": self.source, "output": self.sink, "name": self.system}
        options |= {"key": self.workload.card, "payload": self.workload.payload, "every": str(every)}
        options |= {
            "rate": str(rate),
            "warm-up": f"{warm_up}s",
            "duration": f"{seconds}s",
        }
        options["timeout"] = "60s" if is_counted else "500ms"
        listed = [f"--{name}={value}" for name, value in options.items()]
        done = subprocess.run([self.build / "millrace", "bench", "--json", *listed, *flags], capture_output=True)
        result: dict[str, Any] = json.loads(done.stdout or "{}")
        if done.returncode or (result["missing"] or result["duplicates"] if is_counted else 0):
            raise Failure(done.stderr.decode() or f"{result['missing']} missing, {result['duplicates']} duplicates")
        if not is_counted:
            self.await_rest()
        return result
