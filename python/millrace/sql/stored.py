"""Rows that the job holds in a file, as a static frame: a batch, or a frame that has been persisted."""

import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from millrace.sql import results, types
from millrace.sql.attributes import Attribute
from millrace.sql.column import Column
from millrace.sql.relation import Relation, own_name
from millrace.sql.statements import Statement, options_clause

if TYPE_CHECKING:
    from millrace.sql.session import SparkSession


def in_file(
    session: "SparkSession",
    attributes: list[Attribute],
    kinds: list[types.DataType],
    path: Path,
    connector: str = "batches",
    **options: str,
) -> Relation:
    """The file names its columns c0, c1 and so on. It is removed once no frame or view needs it."""
    name, columns = own_name("rows"), ", ".join(f"c{number} {kind._sql()}" for number, kind in enumerate(kinds))
    given = options_clause({"path": path, **options})
    table = Statement(name, f"CREATE TABLE {name} ({columns}) USING {connector} {given}")
    weakref.finalize(table, path.unlink, missing_ok=True)
    return Relation(session, attributes, kinds, lambda _: Column(f"SELECT * FROM {name}", frozenset({table})))


def stored(
    session: "SparkSession", attributes: list[Attribute], kinds: list[types.DataType], lines: Iterable[str]
) -> Relation:
    """From lines of JSON."""
    path = session._new_file("rows")
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)
    return in_file(session, attributes, kinds, path, "json", **results.EXACT_TIMES)
