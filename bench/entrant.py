"""One system running one workload between topics of its own, and the measurements that can be taken of it."""

import json
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from systems import RELAY, Route
from workloads import Row, Workload

PATIENCE_SECONDS = 120


class Failure(Exception):
    """The system stopped, lost outputs or gave wrong ones."""


class Entrant:
    """It stays frozen except during its turns, so that warm systems can alternate on the same cores."""

    def __init__(self, system: str, workload: Workload, build: Path, brokers: str) -> None:
        self.system, self.workload, self.build, self.brokers = system, workload, build, brokers
        self.source, self.sink = (f"bench-{uuid.uuid4().hex[:12]}" for _ in range(2))
        self.resources = ExitStack()
        self.log: Path | None = None

    def topic(self, *arguments: object) -> str:
        done = subprocess.run(
            [self.build / "bench/kafka/topic", self.brokers, *map(str, arguments)], stdout=subprocess.PIPE
        )
        if done.returncode:
            raise Failure(f"could not {arguments[0]} a topic")
        return done.stdout.decode()

    def create_topics(self, source_partitions: int, sink_partitions: int) -> None:
        for name, partitions in (self.source, source_partitions), (self.sink, sink_partitions):
            self.topic("create", name, partitions)
            self.resources.callback(self.topic, "delete", name)

    def launch(self, command: Callable[[Route], list[str]], brokers: str = "") -> None:
        directory = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.log = directory / "log"
        arguments = command(Route(brokers or self.brokers, self.source, self.sink, directory / "checkpoint"))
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
        return time.clock_gettime(~self.process.pid << 3 | 2)  # The clock that clock_getcpuclockid gives.

    def megabytes(self, measure: str) -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(measure)) / 1024

    def count(self, topic: str) -> int:
        return int(self.topic("await", topic, 0, PATIENCE_SECONDS))

    def fill(self, payments: int) -> None:
        self.topic("fill", self.source, payments, self.workload.card, self.workload.payload, self.workload.repeat_every)

    def await_outputs(self, total: int) -> None:
        count = int(self.topic("await", self.sink, total, PATIENCE_SECONDS))
        if count != total:
            raise Failure(f"it wrote {count} outputs, not {total}")

    def catch_up(self, payments: int) -> tuple[float, float]:
        """Return the records a second and a CPU-second on a backlog that was written while it was frozen."""
        inputs, outputs = self.count(self.source), self.count(self.sink)
        self.fill(payments)
        records = self.count(self.source) - inputs
        cpu, began = self.cpu_seconds(), time.monotonic()
        with self.turn():
            self.await_outputs(
                outputs + (records if self.system == RELAY else payments // self.workload.inputs_per_output)
            )
        return records / (time.monotonic() - began), records / (self.cpu_seconds() - cpu)

    def rows(self, topic: str) -> list[Row]:
        lines = self.topic("print", topic, self.count(topic)).splitlines()
        rows: list[Row] = json.loads(f"[{','.join(lines)}]", parse_float=Decimal)
        return rows

    def check_outputs(self) -> None:
        if self.system != RELAY and not self.workload.check(self.rows(self.source), self.rows(self.sink)):
            raise Failure("its outputs are wrong")

    def latency(self, rate: int, seconds: float, *flags: str, warm_up: float = 0.5) -> dict[str, Any]:
        """Return the JSON of `millrace bench`, once the system has caught up. Call during a turn."""
        every = 1 if self.system == RELAY else self.workload.inputs_per_output
        options = {"brokers": self.brokers, "input": self.source, "output": self.sink, "name": self.system}
        options |= {"key": self.workload.card, "payload": self.workload.payload, "every": str(every)}
        options |= {"rate": str(rate), "warm-up": f"{warm_up}s", "duration": f"{seconds}s", "timeout": "60s"}
        listed = [f"--{name}={value}" for name, value in options.items()]
        done = subprocess.run([self.build / "millrace", "bench", "--json", *listed, *flags], capture_output=True)
        result: dict[str, Any] = json.loads(done.stdout or "{}")
        if done.returncode or result["missing"] or result["duplicates"]:
            raise Failure(done.stderr.decode() or f"{result['missing']} missing, {result['duplicates']} duplicates")
        return result
