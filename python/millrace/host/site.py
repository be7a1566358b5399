"""A site is one use of a user's code in a plan. The simple kinds are here."""

import copy
import inspect
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from millrace.host import values
from millrace.host.channel import DONE, FATAL, HALTED, OUTAGE, RAISED, Channel
from millrace.sql import types


@dataclass
class Declaration:
    code: Any
    inputs: list[Any]  # StructTypes.
    result: Any  # A DataType.
    options: dict[str, str]  # By lower-case name.
    zone: str  # The session's.


class Refusal(Exception):
    """A whole message for the user, which needs no traceback."""

    status = RAISED


class Outage(Refusal):
    """A table's bucket does not answer. The engine makes the same call again."""

    status = OUTAGE


class Site:
    description: object = None

    def __init__(self, channel: Channel, declared: Declaration) -> None:
        self.channel = channel

    def answer(self, payload: Any) -> object:
        raise NotImplementedError

    def serve(self, number: int) -> None:
        """Answer the first request, and those after it that are for this site too."""
        requests, reply, answer = self.channel.requests, self.channel.replies.append, self.answer
        while requests and requests[0][1] == number:
            ticket, _, payload = requests.popleft()
            try:
                reply((ticket, DONE, answer(payload)))
            except Refusal as refusal:
                reply((ticket, refusal.status, (str(refusal), "")))
            except Exception as error:
                self.channel.raised(ticket, error)
            if monotonic() > self.channel.beat_due:
                self.channel.beat()

    def close(self) -> None:
        pass


def instance_of(code: Any) -> Any:
    return code() if isinstance(code, type) else copy.copy(code)


class Scalar(Site):
    def __init__(self, channel: Channel, declared: Declaration) -> None:
        super().__init__(channel, declared)
        self.function = declared.code.func if hasattr(declared.code, "returnType") else declared.code  # Under @udf.
        self.read = values.fields_reader(declared.inputs[0])
        self.write = values.writer(declared.result)

    def answer(self, payload: Any) -> object:
        result = self.function(*(self.read(payload) if self.read else payload))
        return None if result is None else self.write(result)


class Table(Site):
    """A generator, or a class whose `eval` is one."""

    def __init__(self, channel: Channel, declared: Declaration) -> None:
        super().__init__(channel, declared)
        if hasattr(declared.code, "terminate"):
            raise NotImplementedError("a stream never ends, so a table function cannot have terminate()")
        self.function = instance_of(declared.code).eval if hasattr(declared.code, "eval") else declared.code
        self.read = values.fields_reader(declared.inputs[0])
        self.write = values.row_writer(declared.result)

    def answer(self, payload: Any) -> object:
        rows: Iterable[Any] | None = self.function(*(self.read(payload) if self.read else payload))
        return [self.write(row) for row in rows or ()]


class Sink(Site):
    """A function of a row, or an object with `process`, and perhaps `open` and `close`. See udf/foreach_writer.c."""

    OPEN, PROCESS, CLOSE = range(3)

    def __init__(self, channel: Channel, declared: Declaration) -> None:
        super().__init__(channel, declared)
        self.writer: Any = instance_of(declared.code) if hasattr(declared.code, "process") else None
        self.process = self.writer.process if self.writer else declared.code
        kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        methods = self.process, getattr(self.writer, "open", None), getattr(self.writer, "close", None)
        if any(is_kind(method) for is_kind in kinds for method in methods):
            raise Refusal("it cannot be async or a generator, since calling one of those runs none of its code")
        self.read = values.row_reader(declared.inputs[0])
        self.wants_rows, self.is_open = True, False
        self.error: Exception | None = None
        self.description = int(hasattr(self.writer, "open")), int(hasattr(self.writer, "close"))

    def open(self, ids: list[int]) -> None:
        with suppress(Exception):  # The rows that it fails to close are about to come again.
            self.close()
        self.is_open, self.error = True, None
        if hasattr(self.writer, "open"):
            self.wants_rows = self.writer.open(*ids)
            if self.wants_rows is None:
                raise Refusal("open() must return True, or False to skip the rows until the next checkpoint")

    def commit(self) -> None:
        self.is_open = False
        if hasattr(self.writer, "close"):
            self.writer.close(None)

    def halt(self, number: int) -> None:
        """Give back the requests behind one that has raised, so that the rows keep their order."""
        requests = self.channel.requests
        self.channel.replies += [(ticket, HALTED, None) for ticket, site, _ in requests if site == number]
        others = [request for request in requests if request[1] != number]
        requests.clear()
        requests += others

    def serve(self, number: int) -> None:
        requests, reply = self.channel.requests, self.channel.replies.append
        while requests and requests[0][1] == number:
            ticket, _, (verb, value) = requests.popleft()
            try:
                if verb == self.PROCESS and self.wants_rows:
                    self.process(self.read(value))
                elif verb == self.OPEN:
                    self.open(value)
                elif verb == self.CLOSE:
                    self.commit()
                reply((ticket, DONE, None))
            except Refusal as refusal:
                reply((ticket, FATAL, (str(refusal), "")))
                self.halt(number)
            except Exception as error:
                self.error = error
                self.channel.raised(ticket, error)
                self.halt(number)
            if monotonic() > self.channel.beat_due:
                self.channel.beat()

    def close(self) -> None:
        if self.is_open and hasattr(self.writer, "close"):
            self.writer.close(self.error or RuntimeError("these rows were not committed, and will come again"))


def parse_struct(schema: Any) -> types.StructType:
    parsed = types.parse(schema)
    if not isinstance(parsed, types.StructType):
        raise TypeError(f'a schema must be a StructType, or a list of columns such as "n INT", not {schema!r}')
    return parsed
