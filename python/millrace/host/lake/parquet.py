"""A file or a directory of Parquet. Each file is a partition, whose position counts rows."""

import glob
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from millrace.host.lake import bucket, int96, legacy_calendar, patterns, sites, spark_log
from millrace.host.lake.columns import arrow, compute
from millrace.host.lake.packages import require
from millrace.host.lake.sites import ADDED, BATCH_ROWS, FINISHED, Rejection, Saved, Step, sync
from millrace.host.site import Refusal
from millrace.host.values import parse_zone

parquet = require("pyarrow.parquet")

NULL_NAME = "__HIVE_DEFAULT_PARTITION__"
READING, DONE = "open", "done"
UNREAD = (False, 0)
UNFINISHED_SECONDS = 60
SAMPLE_BYTES = 8192
REPLACED = '"{}" has been replaced, and is read from its start'
LOCAL_TIME, INSTANT = arrow.timestamp("us"), arrow.timestamp("us", "UTC")


def entries_in(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except FileNotFoundError:  # It was removed a moment ago.
        return []


def files_in(path: Path, enters: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """As in Spark, names that start with . or _ are passed over. `enters` judges directories with no = in theirs."""
    if not path.is_dir():
        return [path]
    found = []
    with bucket.listed(path):
        for each in entries_in(path):
            if not each.is_dir():
                found += [each] if each.name[0] not in "._" else []
            elif each.name[0] != "." and ("=" in each.name or (each.name[0] != "_" and enters(each))):
                found += files_in(each, enters) if bucket.is_remote(each) or not each.is_symlink() else []
    return sorted(found)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def content_of(stream: BinaryIO) -> str:
    """A hash of the file's size and its end, where the footer describes the rest."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(size - SAMPLE_BYTES, 0))
    return digest(b"%d " % size + stream.read(SAMPLE_BYTES))


def signature_of(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Bookmark(NamedTuple):
    """Identifies a file, so that it is known again however its path is written, and is not taken for another."""

    state: str
    place: str = ""  # A hash of its real path.
    content: str = ""
    inode: str = ""  # A hash of that and its time of change, which a rename keeps.

    def __str__(self) -> str:
        return "-".join(self)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (arrow.ArrowException, OSError) as error:
        if bucket.is_outage(error):
            raise
        raise Refusal(f'"{path}" cannot be read as Parquet: {error}') from None


def schema_of(path: Path) -> Any:
    with explained(path), path.open("rb") as stream:
        return parquet.read_schema(stream)


class Progress:
    """How far each content has been read, under each path, place and inode that it is known to have had."""

    def __init__(self, saved: Saved) -> None:
        self.known: dict[str, dict[str, tuple[bool, int]]] = {}
        for name, text, position in saved:
            self.note(name, Bookmark(*text.split("-")), position)

    def note(self, name: str, bookmark: Bookmark, position: int) -> None:
        for key in filter(None, (name, bookmark.place, bookmark.inode)):
            contents = self.known.setdefault(key, {})
            contents[bookmark.content] = max((bookmark.state == DONE, position), contents.get(bookmark.content, UNREAD))

    def forget(self, *keys: str) -> None:
        for key in keys:
            self.known.pop(key, None)

    def of(self, name: str, bookmark: Bookmark) -> tuple[bool, int]:
        """Whether the file is done, and its position. One that was saved with no content is taken on trust."""
        keys = name, bookmark.place, bookmark.inode
        return max(self.known.get(key, {}).get(content, UNREAD) for key in keys for content in (bookmark.content, ""))

    def bookmark_of(self, file: Path) -> Bookmark:
        """An object that has not changed since it was last seen is not opened."""
        inode = digest(repr(signature_of(file)).encode())
        content = next(iter(self.known.get(inode, [""]))) if bucket.is_remote(file) else ""
        if not content:
            with file.open("rb") as stream:
                content = content_of(stream)
        return Bookmark(READING, digest(bytes(file.resolve())), content, inode)

    def is_replacement(self, bookmark: Bookmark) -> bool:
        return bookmark.content not in self.known.get(bookmark.place, [bookmark.content])


class Source(sites.Source):
    def enters(self, directory: Path) -> bool:
        if not self.flag("recursiveFileLookup"):
            self.warn(f"""directory "{directory}" is passed over: to read it, set 'recursiveFileLookup' = 'true'""")
        return self.flag("recursiveFileLookup")

    def files_at(self, path: Path) -> list[Path]:
        if (path / "_delta_log").is_dir():
            raise Refusal(f'"{path}" is a Delta table, whose directory keeps deleted rows; declare it USING delta')
        files = files_in(path, self.enters)
        return spark_log.keep_committed(path, files, not self.streaming) if path.is_dir() else files

    def files(self) -> list[Path]:
        with bucket.listed(patterns.fixed_part(self.path)):
            if self.path.exists():
                return self.files_at(self.path)
            if not glob.has_magic(str(self.path)):
                if self.streaming and bucket.is_remote(self.path):  # A bucket has no empty directories.
                    self.warn(f'there is no object at "{self.path}" yet')
                    return []
                raise Refusal(f'there is no file or directory "{self.path}"')
            matches = [match for match in patterns.matches(self.path) if match.name[0] != "_"]
            if not matches and not self.streaming:
                raise Refusal(f'no file matches "{self.path}"')
            return sorted(file for match in matches for file in self.files_at(match))

    def directory_values(self, file: Path) -> dict[str, str | None]:
        fixed = patterns.fixed_part(self.path).parts
        pairs = (unquote(part).split("=", 1) for part in file.parts[len(fixed) : -1] if "=" in part)
        return {name: None if value == NULL_NAME else value for name, value in pairs}

    def schema(self) -> Any:
        files = self.files()
        if not files:
            raise Refusal("it has no file to take the columns from; list them in CREATE TABLE")
        fields, values = list(schema_of(files[0])), [self.directory_values(file) for file in files]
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
                zone = arrow.timestamp("us", parse_zone(self.zone)).tz
                return compute.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
        return value

    def batches(self, file: Path, stream: BinaryIO) -> Iterator[Any]:
        constants = {name: self.constant(name, text) for name, text in self.directory_values(file).items()}
        with explained(file):
            stored = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
            is_legacy = legacy_calendar.is_used(stored.metadata.metadata or {})
            for batch in int96.mended(stored.iter_batches(BATCH_ROWS), stream):
                if is_legacy:
                    legacy_calendar.check(batch, self.row_type, file)
                extra = [arrow.repeat(value, len(batch)) for value in constants.values()]
                yield arrow.record_batch([*batch.columns, *extra], [*batch.schema.names, *constants])

    def is_being_written(self, file: Path) -> bool:
        if bucket.is_remote(file):
            return False
        try:
            schema_of(file)
        except Refusal:
            return bool(self.follows) and time.time() - file.stat().st_mtime < UNFINISHED_SECONDS
        return False

    def batches_if_intact(self, file: Path, bookmark: Bookmark) -> Iterator[Any]:
        with file.open("rb") as stream:
            if self.streaming and content_of(stream) != bookmark.content:
                raise FileNotFoundError(file)
            yield from self.batches(file, stream)

    def read_file(self, index: int, file: Path, bookmark: Bookmark, progress: Progress) -> Iterator[Step]:
        """A stream's file that has gone since it was listed stays unread, and is read if it is listed again."""
        done, position = progress.of(str(file), bookmark)
        if not done:
            with suppress(FileNotFoundError) if self.streaming else nullcontext():
                yield from self.rows(
                    index, (str(bookmark), position), lambda: self.batches_if_intact(file, bookmark), file
                )
                done = True
        if done:
            bookmark, position = bookmark._replace(state=DONE), 0
        else:
            self.warn(f'"{file}" was moved, removed or replaced before it was read')
        if self.streaming:
            progress.forget(str(file), bookmark.place)
            progress.note(str(file), bookmark, position)
        yield [(FINISHED, index, str(bookmark), position, None)]

    def find_new(self, signatures: dict[Path, object], progress: Progress) -> list[tuple[Path, Bookmark]]:
        found = {}
        for file in self.files():
            with suppress(FileNotFoundError):  # It was removed a moment ago.
                signature = signature_of(file)
                if signatures.get(file) != signature and not self.is_being_written(file):
                    found[file] = signature, progress.bookmark_of(file) if self.streaming else Bookmark(READING)
        signatures |= {file: signature for file, (signature, _) in found.items()}
        return [(file, bookmark) for file, (_, bookmark) in found.items()]

    def read(self, saved: Saved) -> Iterator[Step]:
        progress, count = Progress(saved), 0
        signatures: dict[Path, object] = {}
        while True:
            added: list[tuple[int, Path, Bookmark, int]] = []
            for file, bookmark in (yield from self.insist(self.find_new, signatures, progress)):
                done, position = progress.of(str(file), bookmark)
                if not done and progress.is_replacement(bookmark):
                    self.warn(REPLACED.format(file))
                added.append((count, file, bookmark._replace(state=DONE) if done else bookmark, position))
                count += 1
            yield [(ADDED, index, str(bookmark), position, str(file)) for index, file, bookmark, position in added]
            for index, file, bookmark, _ in added:
                yield from self.read_file(index, file, bookmark, progress)
            if not self.follows:
                return
            self.pause()


class Sink(sites.Sink):
    def prepare(self) -> list[int]:
        spark_log.check_absent(self.path)
        if (self.path / "_delta_log").is_dir():
            raise Refusal(
                f'"{self.path}" is a Delta table, whose readers would miss these rows; declare it USING delta'
            )
        return []

    def written(self) -> list[Path]:
        with bucket.listed(self.path):
            return files_in(self.path) if self.path.is_dir() else []

    def highest(self, sink_id: str) -> int:
        numbers = (file.stem.rpartition("-")[2] for file in self.written() if file.match(f"part-{sink_id}-*.parquet"))
        return max(map(int, filter(str.isdecimal, numbers)), default=0)

    def write_part(self, target: Path, batches: list[Any]) -> None:
        table = arrow.Table.from_batches(batches, arrow.schema(self.row_type)).drop_columns(self.partition_columns())
        compression = self.options.get("compression", "snappy").lower()
        if bucket.is_remote(target):
            whole = arrow.BufferOutputStream()
            parquet.write_table(table, whole, compression=compression)
            target.write_bytes(whole.getvalue())
            return
        hidden = target.with_name(f".{target.name}.tmp")
        hidden.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(table, hidden, compression=compression)
        sync(hidden)
        hidden.rename(target)

    def write(self, sink_id: str, numbers: range, overwrite: bool) -> list[Rejection]:
        is_local, name = not bucket.is_remote(self.path), f"part-{sink_id}-{numbers[0]:08}.parquet"
        if is_local:
            self.prepare()
            self.path.mkdir(parents=True, exist_ok=True)
        replaced = [file for file in self.written() if file.name != name] if overwrite else []
        for file in replaced:
            if not file.match("part-*.parquet"):
                raise Refusal(f'it cannot be overwritten, since no query wrote "{file}"')
        if not self.pending and not self.partition_columns():
            self.pending[""] = []

        self.parts = [self.path / f"{directory}/{name}".lstrip("/") for directory in self.pending]

        def publish(directory: str, target: Path) -> None:
            if not target.exists():
                self.write_part(target, self.pending[directory])
            if is_local:
                sync(*target.parents[: directory.count("/") + 1])

        with ThreadPoolExecutor(1 if is_local else bucket.UPLOAD_THREADS) as pool:
            list(pool.map(publish, self.pending, self.parts))
        for file in replaced:
            file.unlink()
        return []
