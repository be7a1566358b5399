"""What the two formats share. The engine calls a site's methods by name."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from millrace.host.channel import Channel
from millrace.host.lake import bucket
from millrace.host.lake.columns import (
    Misfit,
    arrow,
    compute,
    conform_fields,
    from_buffers,
    sql_type,
    stored_type,
    to_buffers,
)
from millrace.host.site import Declaration, Outage, Refusal, Site
from millrace.sql import types

ADDED, ROWS, BAD, FINISHED, CAUGHT_UP, WARNING, END = range(7)
BATCH_ROWS = 4096
LISTING_SECONDS, BUCKET_LISTING_SECONDS = 0.05, 1

Event = tuple[int, int, str, int, Any]  # kind, partition, bookmark, position, detail
Place = tuple[str, int]
Saved = Iterable[tuple[str, str, int]]  # Each partition's name, bookmark and position.
Rejection = tuple[str, str]  # The cause, and the row as JSON.
Step = list[Event] | Exception  # What a reader yields. An exception tells of an outage, after which it can go on.
Result = TypeVar("Result")


class Table(Site):
    def __init__(self, channel: Channel, declared: Declaration) -> None:
        super().__init__(channel, declared)
        self.options = declared.options
        self.path = bucket.path_of(self.options["path"])
        self.row_type = stored_type(declared.inputs[0])

    def answer(self, payload: Any) -> object:
        try:
            return getattr(self, payload[0])(*payload[1:])
        except Exception as error:
            if bucket.is_outage(error):
                raise Outage(str(error)) from None
            if isinstance(error, OSError) and bucket.is_remote(self.path):
                raise Refusal(str(error)) from None
            raise

    def use_bucket(self, *access: str) -> None:
        bucket.use(*access)

    def flag(self, name: str) -> bool:
        return self.options.get(name.lower(), "").lower() == "true"


class Source(Table):
    def __init__(self, channel: Channel, declared: Declaration) -> None:
        super().__init__(channel, declared)
        self.zone = declared.zone
        self.streaming = 0
        self.warned: set[str] = set()
        self.warnings: list[Event] = []  # That are yet to be sent.

    def warn(self, text: str) -> None:
        if text not in self.warned:
            self.warned.add(text)
            self.warnings.append((WARNING, 0, "", 0, text))

    def schema(self) -> Any:
        raise NotImplementedError

    def read(self, saved: Saved) -> Iterator[Step]:
        """The first list only adds partitions. A list that says CAUGHT_UP was made after it was asked for."""
        raise NotImplementedError

    def describe(self) -> str:
        return sql_type(arrow.struct(self.schema()))

    def start(self, streaming: int, follows: int, saved: Saved) -> list[Event]:
        self.streaming, self.follows = streaming, follows
        self.events = self.read(saved)
        return self.next()

    def next(self) -> list[Event]:
        events = next(self.events, [(END, 0, "", 0, None)])
        if isinstance(events, Exception):
            raise events
        warnings, self.warnings = self.warnings, []
        return warnings + events

    def pause(self) -> None:
        time.sleep(BUCKET_LISTING_SECONDS if bucket.is_remote(self.path) else LISTING_SECONDS)

    def insist(self, action: Callable[..., Result], *arguments: Any) -> Generator[Step, None, Result]:
        while True:
            try:
                return action(*arguments)
            except Exception as error:
                if not bucket.is_outage(error):
                    raise
                yield error

    def convert(self, partition: int, bookmark: str, position: int, rows: Any) -> Iterator[Event]:
        """Rows that do not fit are found by halving."""
        try:
            yield ROWS, partition, bookmark, position, to_buffers(conform_fields(rows, self.row_type))
        except Misfit as misfit:
            half = len(rows) // 2
            if half:
                yield from self.convert(partition, bookmark, position, rows[:half])
                yield from self.convert(partition, bookmark, position + half, rows[half:])
            else:
                yield BAD, partition, bookmark, position, (str(misfit), as_json(rows))

    def rows(self, partition: int, place: Place, batches: Callable[[], Iterable[Any]], path: Path) -> Iterator[Step]:
        """Pass over the rows that the place counts. After an outage the batches are asked for again."""
        bookmark, skipped = place
        while True:
            position = 0
            try:
                for batch in batches():
                    self.check_columns(batch, path)
                    if position + len(batch) > skipped:
                        rest = batch.slice(skipped - position).to_struct_array()
                        yield list(self.convert(partition, bookmark, skipped, rest))
                        skipped = position + len(batch)
                    position += len(batch)
            except Exception as error:
                if not bucket.is_outage(error):
                    raise
                yield error
            else:
                return

    def check_columns(self, batch: Any, path: Path) -> None:
        if {field.name.lower() for field in self.row_type}.isdisjoint(map(str.lower, batch.schema.names)):
            raise Refusal(f"it has none of the declared columns, but: {', '.join(batch.schema.names)}")
        try:
            conform_fields(batch.slice(0, 0).to_struct_array(), self.row_type)
        except Misfit as misfit:
            raise Refusal(f'in "{path}", {misfit}') from None


class PartlyPublished(Exception):
    """Another run has published the first of the committables that are pending as one."""

    def __init__(self, up_to: int) -> None:
        self.up_to = up_to


class Sink(Table):
    def __init__(self, channel: Channel, declared: Declaration) -> None:
        super().__init__(channel, declared)
        self.pending: dict[str, list[Any]] = defaultdict(list)  # Record batches, by directory.
        self.parts: list[Path] = []  # Of the last write, if writing it again would give them the same names.

    def start(self, replaces_rows: int) -> list[int]:
        self.replaces_schema = bool(replaces_rows) and self.flag("overwriteSchema")
        return self.prepare()

    def prepare(self) -> list[int]:
        """Refuse a query that the table cannot take. Returns the indexes of the columns that must not be null."""
        return []

    def write(self, sink_id: str, numbers: range, overwrite: bool) -> list[Rejection]:
        """Publish what is pending, unless those committables have been; or else take out the rows that prevent it."""
        raise NotImplementedError

    def highest(self, sink_id: str) -> int:
        """The number of the last committable that has been published, or 0."""
        raise NotImplementedError

    def last_parts(self) -> list[str]:
        return list(map(str, self.parts))

    def partition_columns(self) -> list[str]:
        names = {field.name.lower(): field.name for field in self.row_type}
        return [names[name.strip(" `").lower()] for name in self.options.get("partitionby", "").split(",") if name]

    def begin(self, schema: str) -> str:
        """Take the schema of the committable that follows, and give it in SQL."""
        self.row_type = stored_type(types.from_json(json.loads(schema)))
        return sql_type(self.row_type, "VOID")

    def add(self, directories: Any, rows: Any) -> None:
        batch = arrow.RecordBatch.from_struct_array(from_buffers(rows, self.row_type))
        places = from_buffers(directories, arrow.string())
        order = compute.sort_indices(places)
        batch, start = batch.take(order), 0
        runs = compute.run_end_encode(places.take(order))
        for directory, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            self.pending[directory].append(batch[start:end])
            start = end

    def commit(self, sink_id: str, first: int, number: int, overwrite: int) -> tuple[int, list[Rejection]]:
        """Of the committables from the first to that number. If any rows are rejected, the others are still pending."""
        try:
            found_up_to, rejections = 0, self.write(sink_id, range(first, number + 1), bool(overwrite))
        except PartlyPublished as found:
            found_up_to, rejections = found.up_to, []
        if not rejections:
            self.pending.clear()
        return found_up_to, rejections


def as_json(one_row: Any) -> str:
    """For the record of a rejected row."""
    try:
        return json.dumps(one_row.to_pylist()[0], default=str)
    except (ValueError, OverflowError):  # Python has no such time, or no such text.
        return str(one_row)


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
