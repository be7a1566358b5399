"""The host's end of the memory and the socket that it shares with its worker. See host/process.h."""

import marshal
import mmap
import os
import re
import traceback
from collections import deque
from time import monotonic
from typing import Any

MEMORY_FD = 3
FORMAT = 2  # Of marshal. It has no references, so equal values have equal bytes.
DONE, RAISED, ASKS, HALTED, FATAL, LOST, OUTAGE = range(7)
TRACEBACK_CHARACTERS = 370
BEAT_SECONDS = 0.1

Request = tuple[int, int, Any]  # ticket, site, payload


class Closed(BaseException):
    """The worker has ended."""


class Channel:
    def __init__(self) -> None:
        self.doorbell = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.memory = mmap.mmap(MEMORY_FD, 0)
        self.requests: deque[Request] = deque()
        self.replies: list[tuple[int, int, Any]] = []
        self.beat_due = 0.0

    def beat(self) -> None:
        """Say that a call has ended, so that a long batch is not taken for a hang."""
        self.beat_due = monotonic() + BEAT_SECONDS
        try:
            os.write(self.doorbell, bytes(8))
        except ConnectionError:
            raise Closed from None

    def receive(self) -> tuple[Request, ...]:
        rung = os.read(self.doorbell, 8)
        if not rung:
            raise Closed
        self.beat_due = monotonic() + BEAT_SECONDS
        if int.from_bytes(rung, "little") > len(self.memory):
            self.memory = mmap.mmap(MEMORY_FD, 0)
        requests: tuple[Request, ...] = marshal.loads(self.memory)
        return requests

    def exchange(self) -> tuple[Request, ...]:
        """Send the replies so far, and wait for the next requests."""
        message = marshal.dumps(self.replies, FORMAT)
        self.replies.clear()
        if len(message) > len(self.memory):
            os.ftruncate(MEMORY_FD, max(2 * len(message), os.fstat(MEMORY_FD).st_size))
            self.memory = mmap.mmap(MEMORY_FD, 0)
        self.memory[: len(message)] = message
        try:
            os.write(self.doorbell, len(message).to_bytes(8, "little"))
            return self.receive()
        except ConnectionError:
            raise Closed from None

    def raised(self, ticket: int, error: Exception) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not re.search("/millrace/host/|importlib", frame.filename)]
        summary = traceback.format_exception_only(error)[-1].strip()
        text = "".join(traceback.format_list(theirs)).rstrip()[-TRACEBACK_CHARACTERS + 20 :]
        status = FATAL if isinstance(error, ImportError) else RAISED  # A missing module is no record's fault.
        self.replies.append((ticket, status, (summary, f"Traceback:\n{text}" if text else "")))
