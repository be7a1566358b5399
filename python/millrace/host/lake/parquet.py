"""A file or a directory of Parquet. Each file is a partition, whose position counts rows."""

import glob
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from millrace.host.lake import sites
from millrace.host.lake.columns import arrow, compute, require
from millrace.host.lake.sites import ADDED, BATCH_ROWS, FINISHED, LISTING_SECONDS, Event, Place, Rejection, sync
from millrace.host.site import Refusal

parquet = require("pyarrow.parquet")

NULL_NAME = "__HIVE_DEFAULT_PARTITION__"
READING, DONE = "open", "done"
UNFINISHED_SECONDS = 60
SAMPLE_BYTES = 8192
REPLACED = '"{}" has been replaced, and is not read again: give each new file a new name'
LOCAL_TIME, INSTANT = arrow.timestamp("us"), arrow.timestamp("us", "UTC")


def files_in(path: Path, enters: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """As in Spark, names that start with . or _ are passed over. `enters` judges directories with no = in theirs."""
    if not path.is_dir():
        return [path]
    found = []
    for directory, directories, names in os.walk(path):
        directories[:] = [
            name
            for name in directories
            if name[0] != "." and ("=" in name or (name[0] != "_" and enters(Path(directory, name))))
        ]
        found += [Path(directory, name) for name in names if name[0] not in "._"]
    return sorted(found)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def content_of(file: Path) -> str:
    """A hash of its size and its end, where the footer describes the rest."""
    with file.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - SAMPLE_BYTES, 0))
        return digest(b"%d " % size + stream.read(SAMPLE_BYTES))


def signature_of(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Bookmark(NamedTuple):
    """So that a file is known again however its path is spelled, and is not taken for another."""

    state: str
    place: str = ""  # A hash of its real path.
    content: str = ""

    def __str__(self) -> str:
        return "-".join(self)


def open_file(path: Path) -> Any:
    try:
        return parquet.ParquetFile(path, coerce_int96_timestamp_unit="us")
    except arrow.ArrowInvalid:
        raise Refusal(f'"{path}" is not a whole Parquet file') from None


class Source(sites.Source):
    def enters(self, directory: Path) -> bool:
        if not self.flag("recursiveFileLookup"):
            self.warn(f"""directory "{directory}" is passed over: to read it, set 'recursiveFileLookup' = 'true'""")
        return self.flag("recursiveFileLookup")

    def files(self) -> list[Path]:
        if self.path.exists():
            return files_in(self.path, self.enters)
        if not glob.has_magic(str(self.path)):
            raise Refusal(f'there is no file or directory "{self.path}"')
        matches = [match for match in map(Path, glob.glob(str(self.path))) if match.name[0] != "_"]
        if not matches and not self.streaming:
            raise Refusal(f'no file matches "{self.path}"')
        return sorted(file for match in matches for file in files_in(match, self.enters))

    def directory_values(self, file: Path) -> dict[str, str | None]:
        fixed = list(takewhile(lambda part: not glob.has_magic(part), self.path.parts))
        pairs = (unquote(part).split("=", 1) for part in file.parts[len(fixed) : -1] if "=" in part)
        return {name: None if value == NULL_NAME else value for name, value in pairs}

    def schema(self) -> Any:
        files = self.files()
        if not files:
            raise Refusal("it has no file to take the columns from; list them in CREATE TABLE")
        open_file(files[0])
        fields, values = list(parquet.read_schema(files[0])), [self.directory_values(file) for file in files]
        for name in values[0]:
            texts = arrow.array([each.get(name) for each in values], arrow.string())
            for kind in (arrow.int32(), arrow.int64(), arrow.float64(), arrow.date32(), LOCAL_TIME, arrow.string()):
                with suppress(arrow.ArrowInvalid):
                    texts.cast(kind)
                    fields.append(arrow.field(name, INSTANT if kind == LOCAL_TIME else kind))
                    break
        return fields

    def constant(self, name: str, text: str | None) -> Any:
        """A time in a directory's name has no zone, and is in the session's."""
        value = arrow.scalar(text, arrow.string())
        if any(field.name.lower() == name.lower() and field.type == INSTANT for field in self.row_type):
            with suppress(arrow.ArrowInvalid):
                local = value.cast(LOCAL_TIME)
                zone = re.sub(r"^(UTC|GMT|UT|Z)(?=[+-]|$)", "", self.zone) or "UTC"  # Arrow takes only a bare offset.
                return compute.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
        return value

    def batches(self, file: Path) -> Iterator[Any]:
        constants = {name: self.constant(name, text) for name, text in self.directory_values(file).items()}
        for batch in open_file(file).iter_batches(BATCH_ROWS):
            extra = [arrow.repeat(value, len(batch)) for value in constants.values()]
            yield arrow.record_batch([*batch.columns, *extra], [*batch.schema.names, *constants])

    def is_being_written(self, file: Path) -> bool:
        try:
            open_file(file)
        except Refusal:
            return bool(self.follows) and time.time() - file.stat().st_mtime < UNFINISHED_SECONDS
        return False

    def take_up(self, file: Path, saved: dict[str, tuple[Bookmark, int]]) -> tuple[Bookmark, int]:
        """Where to start: as was saved for its place; or for its path, if it has moved and is still the same."""
        fresh = Bookmark(READING, digest(bytes(file.resolve())), content_of(file))
        old, position = saved.get(fresh.place) or saved.get(str(file)) or (fresh, 0)
        if old.content in ("", fresh.content):
            return fresh._replace(state=old.state), position
        if old.place != fresh.place:
            return fresh, 0
        self.warn(REPLACED.format(file))
        return old._replace(state=DONE), 0

    def read(self, saved: dict[str, Place]) -> Iterator[list[Event]]:
        earlier = {name: (Bookmark(*text.split("-")), position) for name, (text, position) in saved.items()}
        earlier |= {bookmark.place: (bookmark, position) for bookmark, position in earlier.values()}
        known: dict[Path, tuple[object, str]] = {}  # Its signature and its content.
        while True:
            added = []
            for file in self.files():
                with suppress(FileNotFoundError):  # It was removed a moment ago.
                    signature = signature_of(file)
                    if file not in known and not self.is_being_written(file):
                        bookmark, position = self.take_up(file, earlier)
                        added.append((len(known), file, bookmark, position))
                        known[file] = signature, bookmark.content
                    elif file in known and known[file][0] != signature:
                        known[file] = signature, known[file][1]
                        if content_of(file) != known[file][1]:
                            self.warn(REPLACED.format(file))
            yield [(ADDED, index, str(bookmark), position, str(file)) for index, file, bookmark, position in added]
            for index, file, bookmark, position in added:
                if bookmark.state != DONE:
                    yield from self.rows(index, (str(bookmark), position), self.batches(file), file)
                yield [(FINISHED, index, str(bookmark._replace(state=DONE)), 0, None)]
            if not self.follows:
                return
            time.sleep(LISTING_SECONDS)


class Sink(sites.Sink):
    def highest(self, journal: str) -> int:
        numbers = (file.stem.rpartition("-")[2] for file in self.path.rglob(f"part-{journal}-*.parquet"))
        return max(map(int, filter(str.isdecimal, numbers)), default=0)

    def write(self, journal: str, number: int, overwrite: bool) -> list[Rejection]:
        self.path.mkdir(parents=True, exist_ok=True)
        replaced = files_in(self.path) if overwrite else []
        for file in replaced:
            if not file.match("part-*.parquet"):
                raise Refusal(f'it cannot be overwritten, since no query wrote "{file}"')
        if not self.pending and not self.partition_columns():
            self.pending[""] = []
        for directory, batches in self.pending.items():
            target = Path(f"{self.path}{directory}", f"part-{journal}-{number:08}.parquet")
            if not target.exists():
                draft = target.with_name(f".{target.name}.tmp")
                draft.parent.mkdir(parents=True, exist_ok=True)
                table = arrow.Table.from_batches(batches, arrow.schema(self.row_type))
                compression = self.options.get("compression", "snappy").lower()
                parquet.write_table(table.drop_columns(self.partition_columns()), draft, compression=compression)
                sync(draft)
                draft.rename(target)
            sync(*target.parents[: directory.count("/") + 1])
        for file in replaced:
            file.unlink()
        return []
