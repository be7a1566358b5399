"""Finds out what a Delta table refuses, and why, by writing to an empty copy of it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from millrace.host.lake.columns import require
from millrace.host.lake.sites import Rejection, as_json
from millrace.host.site import Refusal

deltalake = require("deltalake")

CONSTRAINT = "delta.constraints."


@contextmanager
def empty_copy(table: Any) -> Iterator[Any]:
    """With its columns, partitions and constraints."""
    metadata = table.metadata()
    with TemporaryDirectory() as directory:
        copy = deltalake.DeltaTable.create(directory, table.schema(), partition_by=metadata.partition_columns)
        for key, condition in metadata.configuration.items():
            if key.startswith(CONSTRAINT):
                copy.alter.add_constraint({key.removeprefix(CONSTRAINT): condition})
        yield copy


def check_columns(table: Any, names: list[str], merges: bool) -> None:
    fields = {field.name: field for field in table.schema().fields}
    for name in names:
        if name not in fields and not merges:
            raise Refusal(f"""it has no column "{name}"; to add that, set 'mergeSchema' = 'true'""")
    for name, field in fields.items():
        if name not in names and not (merges and field.nullable):
            remedy = "; to leave it null, set 'mergeSchema' = 'true'" if field.nullable else ", which is NOT NULL"
            raise Refusal(f'the query gives nothing for its column "{name}"{remedy}')


def cause_in_rows(error: Exception) -> str | None:
    """If the values are to blame. The library's own message quotes them."""
    if "Invalid data found" in str(error):
        check = re.search(r"Failed checks:\n- (.*)", str(error))
        return f"the Delta table refuses the row: {check[1] if check else 'it fails a check'}"
    return "a value does not fit its column in the Delta table" if "Cast error" in str(error) else None


def sift(rows: Any, write: Callable[[Any], None], rejections: list[Rejection]) -> list[Any]:
    """Returns the batches that can be written. The other rows are found by halving."""
    try:
        write(rows)
    except Exception as error:
        if not (cause := cause_in_rows(error)):
            raise
        if half := len(rows) // 2:
            return sift(rows[:half], write, rejections) + sift(rows[half:], write, rejections)
        rejections.append((cause, as_json(rows)))
        return []
    return [rows]
