"""A running query: one engine process, and the threads that read what it says."""

import atexit
import datetime as dt
import functools
import inspect
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millrace import engine, log
from millrace.errors import Partial, PySparkException, StreamingQueryException
from millrace.sql.streaming.listener import (
    QueryIdleEvent,
    QueryProgressEvent,
    QueryStartedEvent,
    QueryTerminatedEvent,
    StreamingQueryListener,
)

if TYPE_CHECKING:
    from millrace.sql.observation import Observed

# It reads the engine's output. If it is a generator, the engine is told each time that it yields.
Consumer = Callable[[Iterable[str]], Iterator[None] | None]
IDLE_EVENT_SECONDS = 10
LAST_EVENTS_SECONDS = 10  # How long a job that is ending waits for its listeners.


class Progress(dict[str, Any]):
    """Read by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    @property
    def json(self) -> str:
        return json.dumps(self, default=str)

    @property
    def prettyJson(self) -> str:
        return json.dumps(self, default=str, indent=2)


@dataclass
class Launch:
    arguments: list[str]  # Of `millrace run`.
    consume: Consumer
    plan: str
    observed: "dict[Path, Observed]"
    is_replayable: bool  # Its sources lose nothing if it is restarted.


class StreamingQuery(Partial):
    def __init__(self, name: str | None, launch: Launch, manager: "StreamingQueryManager") -> None:
        self.name, self.id, self.runId = name, str(uuid.uuid4()), str(uuid.uuid4())
        self._command = [engine.program(), "run", log.AS_JSON, *launch.arguments]
        self._given, self._manager = launch, manager
        self._progress: deque[Progress] = deque(maxlen=100)
        self._busy_at, self._idle_reports = 0.0, 0
        self._log: deque[log.Message] = deque(maxlen=50)
        self._failure: StreamingQueryException | None = None
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._readers: list[threading.Thread] = []
        self._is_stopped = False

    def _launch(self, *flags: str) -> None:
        progress, theirs = os.pipe()
        command = [*self._command, *flags, f"--progress=/dev/fd/{theirs}"]
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command,
            stdin=pipe if inspect.isgeneratorfunction(self._given.consume) else None,
            stdout=pipe,
            stderr=pipe,
            pass_fds=[theirs],
            encoding="utf-8",
            errors="replace",
            env=engine.environment(),
        )
        os.close(theirs)
        jobs: list[tuple[Any, Any]] = [(self._read_output, process), (self._read_log, process.stderr)]
        jobs.append((self._read_progress, progress))
        self._process, self._readers = (
            process,
            [threading.Thread(target=job, args=[it], daemon=True) for job, it in jobs],
        )
        for reader in self._readers:
            reader.start()
        threading.Thread(target=self._watch, args=[process], daemon=True).start()

    def _read_output(self, process: Any) -> None:
        try:
            for _ in self._given.consume(process.stdout) or ():
                with suppress(BrokenPipeError):  # The engine's status says why it has gone.
                    os.write(process.stdin.fileno(), b"\n")
        except BaseException as error:
            self._fail(error)
        if process.stdin:
            process.stdin.close()
        deque(process.stdout, maxlen=0)

    def _fail(self, error: BaseException) -> None:
        """For what was raised on one of the query's threads."""
        condition = error.getCondition() if isinstance(error, PySparkException) else None
        self._failure = StreamingQueryException("".join(traceback.format_exception(error)), condition)
        self._failure.__cause__ = error
        sys.stderr.write(f"error: query {self.name or self.id} failed\n{self._failure}")
        self._process.terminate()

    def _read_log(self, lines: Iterable[str]) -> None:
        for message in log.messages_in(lines):
            self._log.append(message)
            if not message.text.startswith("note: read "):  # Spark prints no totals.
                sys.stderr.write(f"{message.text}\n")

    def _report_from(self, line: str) -> Progress:
        report: Progress = json.loads(line, object_hook=Progress)
        report.update(id=self.id, runId=self.runId, name=self.name, observedMetrics={})
        report["durationMs"] = {"triggerExecution": report["batchDuration"]}
        report["sink"] = report.pop("sinks", [report["sink"]])[0]
        report.setdefault("stateOperators", [])
        for source in report.setdefault("sources", []):
            rate = source["numInputRows"] * 1000 / max(report["batchDuration"], 1)
            source.update(inputRowsPerSecond=rate, processedRowsPerSecond=rate)
        try:
            for directory, observed in self._given.observed.items():
                if (metrics := observed.take(directory)) is not None:
                    report["observedMetrics"][observed.name] = metrics
        except PySparkException as error:
            self._fail(error)
        return report

    def _read_progress(self, descriptor: int) -> None:
        with open(descriptor) as lines:
            for report in map(self._report_from, lines):
                has_read = report["numInputRows"] or any(each["numInputRows"] for each in report["sources"])
                is_busy = has_read or report["sink"]["numOutputRows"] or report["observedMetrics"]
                self._idle_reports = 0 if is_busy else self._idle_reports + 1
                if is_busy or not self._progress:
                    self._progress.append(report)
                    self._manager._post("onQueryProgress", QueryProgressEvent(report))
                elif self._idle_reports % IDLE_EVENT_SECONDS == 0:
                    self._manager._post("onQueryIdle", QueryIdleEvent(self.id, self.runId, report["timestamp"]))
                if has_read:
                    self._busy_at = time.monotonic()

    def _reap(self) -> bool:
        status = self._process.wait()
        for reader in self._readers:
            reader.join()
        # SIGTERM ends it only if it has yet to read anything.
        if not self._failure and status not in (*engine.FINISHED, -signal.SIGTERM):
            self._failure = log.last_error(self._log).exception(StreamingQueryException)
        return not self._failure

    def _watch(self, process: subprocess.Popen[str]) -> None:
        process.wait()
        with self._lock:
            if process is self._process:
                self._reap()
                failure = self._failure
                ending = (str(failure), failure.getCondition()) if failure else (None, None)
                self._manager._post("onQueryTerminated", QueryTerminatedEvent(self.id, self.runId, *ending))
                with self._manager._some_ended:
                    self._ended.set()
                    self._manager._some_ended.notify_all()

    @property
    def isActive(self) -> bool:
        return not self._ended.is_set()

    @property
    def status(self) -> dict[str, Any]:
        is_busy = self.isActive and time.monotonic() - self._busy_at < 2
        message = "Processing new data" if is_busy else "Waiting for data to arrive" if self.isActive else "Stopped"
        if self._failure:
            message = f"Terminated with exception: {self._failure}"
        return {"message": message, "isDataAvailable": is_busy, "isTriggerActive": self.isActive}

    @property
    def recentProgress(self) -> list[Progress]:
        return list(self._progress)

    @property
    def lastProgress(self) -> Progress | None:
        return self._progress[-1] if self._progress else None

    def exception(self) -> StreamingQueryException | None:
        return self._failure

    def awaitTermination(self, timeout: float | None = None) -> bool | None:
        ended = self._ended.wait(timeout)
        if self._failure:
            raise self._failure
        return None if timeout is None else ended

    def stop(self) -> None:
        """It drains and checkpoints. The function of foreachBatch cannot wait for that."""
        self._is_stopped = True
        if threading.current_thread() in self._readers:
            self._process.terminate()
            return
        with self._lock:
            self._process.terminate()
        self._ended.wait()

    def explain(self, extended: bool = False) -> None:
        print(self._given.plan)

    def processAllAvailable(self) -> None:
        """It is stopped, run over what is there, and started again, all on one checkpoint."""
        if not self._given.is_replayable:  # A restart would lose rows, so this waits until none come.
            self._idle_reports = 0
            while self._idle_reports < 2 and not self.awaitTermination(0.05):
                pass
            return
        with self._lock:
            if "--available-now" not in self._command and self._process.poll() is None:
                self._process.terminate()
                if self._reap() and not self._is_stopped:
                    self._launch("--available-now")
                if self._reap() and not self._is_stopped:
                    self._launch()
                    return
        self.awaitTermination()


class StreamingQueryManager(Partial):
    def __init__(self) -> None:
        self._queries: list[StreamingQuery] = []
        self._some_ended = threading.Condition()
        self._listeners: list[StreamingQueryListener] = []
        self._events: queue.SimpleQueue[Callable[[], None]] | None = None

    def _start(self, name: str | None, launch: Launch) -> StreamingQuery:
        query = StreamingQuery(name, launch, self)
        now = dt.datetime.now(dt.timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._tell(self._listeners, "onQueryStarted", QueryStartedEvent(query.id, query.runId, name, now))
        with query._lock:  # Its threads may look for it among the active ones, or stop it, as soon as they run.
            self._queries.append(query)
            try:
                query._launch()
            except OSError:
                self._queries.remove(query)
                raise
        atexit.register(query.stop)
        return query

    @staticmethod
    def _tell(listeners: list[StreamingQueryListener], method: str, event: object) -> None:
        for listener in listeners:
            try:
                getattr(listener, method)(event)
            except Exception:  # As in Spark, a listener cannot fail a query.
                traceback.print_exc()

    def _post(self, method: str, event: object) -> None:
        if self._events:
            self._events.put(functools.partial(self._tell, self._listeners, method, event))

    def _finish(self) -> None:
        """Stops the queries, and lets the listeners hear of it."""
        for query in self.active:
            query.stop()
        if self._events:
            heard = threading.Event()
            self._events.put(heard.set)
            heard.wait(LAST_EVENTS_SECONDS)

    def addListener(self, listener: StreamingQueryListener) -> None:
        def deliver() -> None:
            while True:
                events.get()()

        self._listeners = [*self._listeners, listener]
        if not self._events:
            events = self._events = queue.SimpleQueue()
            threading.Thread(target=deliver, daemon=True).start()
            atexit.register(self._finish)

    def removeListener(self, listener: StreamingQueryListener) -> None:
        self._listeners = [each for each in self._listeners if each is not listener]

    @property
    def active(self) -> list[StreamingQuery]:
        return [query for query in self._queries if query.isActive]

    def get(self, id: str) -> StreamingQuery | None:
        return next((query for query in self.active if query.id == id), None)

    def resetTerminated(self) -> None:
        self._queries = self.active

    def awaitAnyTermination(self, timeout: float | None = None) -> bool | None:
        with self._some_ended:
            ended = self._some_ended.wait_for(lambda: any(each.awaitTermination(0) for each in self._queries), timeout)
        return None if timeout is None else ended
