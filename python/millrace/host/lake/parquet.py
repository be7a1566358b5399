"""A file or a directory of Parquet. Each file is a partition, whose position counts rows."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from millrace.host.lake import sites
from millrace.host.lake.columns import arrow, compute, require
from millrace.host.lake.sites import ADDED, BATCH_ROWS, FINISHED, LISTING_SECONDS, Event, Place, sync
from millrace.host.site import Refusal

parquet = require("pyarrow.parquet")

NULL_NAME = "__HIVE_DEFAULT_PARTITION__"
READING, DONE = "open", "done"
UNFINISHED_SECONDS = 60
LOCAL_TIME, INSTANT = arrow.timestamp("us"), arrow.timestamp("us", "UTC")


def files_in(path: Path) -> list[Path]:
    """As in Spark, names that start with . or _ are passed over."""
    if not path.is_dir():
        path.stat()
        return [path]
    found = []
    for directory, directories, names in os.walk(path):
        directories[:] = [name for name in directories if "=" in name and name[0] != "."]
        found += [Path(directory, name) for name in names if name[0] not in "._"]
    return sorted(found)


def open_file(path: Path) -> Any:
    try:
        return parquet.ParquetFile(path, coerce_int96_timestamp_unit="us")
    except arrow.ArrowInvalid:
        raise Refusal(f'"{path}" is not a whole Parquet file') from None


class Source(sites.Source):
    def directory_values(self, file: Path) -> dict[str, str | None]:
        pairs = (unquote(part).split("=", 1) for part in file.relative_to(self.path).parts[:-1])
        return {name: None if value == NULL_NAME else value for name, value in pairs}

    def schema(self) -> Any:
        files = files_in(self.path)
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
                return compute.assume_timezone(local, self.zone, ambiguous="earliest", nonexistent="latest")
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

    def read(self, saved: dict[str, Place]) -> Iterator[list[Event]]:
        known: dict[Path, int] = {}
        while True:
            fresh = [file for file in files_in(self.path) if file not in known and not self.is_being_written(file)]
            places = {file: saved.get(str(file), (READING, 0)) for file in fresh}
            known |= {file: len(known) + index for index, file in enumerate(fresh)}
            yield [(ADDED, known[file], *place, str(file)) for file, place in places.items()]
            for file, place in places.items():
                if place[0] != DONE:
                    yield from self.rows(known[file], place, self.batches(file), file)
                yield [(FINISHED, known[file], DONE, 0, None)]
            if not self.follows:
                return
            time.sleep(LISTING_SECONDS)


class Sink(sites.Sink):
    def highest(self, journal: str) -> int:
        numbers = (file.stem.rpartition("-")[2] for file in self.path.rglob(f"part-{journal}-*.parquet"))
        return max(map(int, filter(str.isdecimal, numbers)), default=0)

    def write(self, journal: str, number: int, overwrite: bool) -> None:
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
