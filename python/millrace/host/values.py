"""Values between the wire (host/marshal.h) and the Python objects that PySpark would give and take."""

import datetime as dt
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from millrace.sql import types
from millrace.sql.row import row_class

Convert = Callable[[Any], Any]
Leaves = dict[type, Convert]  # For the types that hold no others.

EPOCH = dt.datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=dt.UTC)
FIRST_DAY = EPOCH.toordinal()
MICROSECOND = dt.timedelta(microseconds=1)


def local_time(micros: int) -> dt.datetime:
    return dt.datetime.fromtimestamp(micros // 1_000_000).replace(microsecond=micros % 1_000_000)


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value.decode() if isinstance(value, bytes | bytearray) else str.__str__(f"{value}")


def as_boolean(value: object) -> bool:
    if value not in (True, False):
        raise TypeError(f"{type(value).__name__} is not a BOOLEAN")
    return bool(value)


def as_micros(value: Any) -> int:
    time: dt.datetime = (
        value if type(value) is dt.datetime or not hasattr(value, "to_pydatetime") else value.to_pydatetime()
    )
    return (time.astimezone() - UTC_EPOCH) // MICROSECOND


def as_real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError(f"{type(value).__name__} is not a number")
    return float(value)


READERS: Leaves = {
    types.DecimalType: Decimal,
    types.DateType: lambda days: dt.date.fromordinal(days + FIRST_DAY),
    types.TimestampType: local_time,
    types.TimestampNTZType: lambda micros: EPOCH + micros * MICROSECOND,
    types.DayTimeIntervalType: lambda micros: micros * MICROSECOND,
}
WRITERS: Leaves = {
    types.NullType: lambda value: None,
    types.StringType: lambda value: value if type(value) is str else as_text(value),
    types.BinaryType: lambda value: bytes(memoryview(value)),
    types.BooleanType: as_boolean,
    types.FloatType: as_real,
    types.DoubleType: as_real,
    types.DecimalType: lambda value: str(Decimal(str(value))),
    types.DateType: lambda value: value.toordinal() - FIRST_DAY,
    types.TimestampType: as_micros,
    types.TimestampNTZType: lambda value: (value - EPOCH) // MICROSECOND,
    types.DayTimeIntervalType: lambda value: value // MICROSECOND,
}


def parse_zone(name: str) -> dt.tzinfo:
    """The session's time zone, from the name that the engine gives it."""
    if offset := re.search(r"[+-]\d\d:\d\d(:\d\d)?$|^Z$", name):
        return dt.timezone(dt.datetime.strptime(offset[0], "%z").utcoffset() or dt.timedelta())
    return dt.UTC if name in ("UTC", "UT", "GMT") else ZoneInfo(name)


def in_zone(name: str) -> tuple[Leaves, Leaves]:
    """Readers and writers for which a time that names no zone is in that one."""
    zone = parse_zone(name)

    def read(micros: int) -> dt.datetime:
        return (UTC_EPOCH + micros * MICROSECOND).astimezone(zone).replace(tzinfo=None)

    def write(time: dt.datetime) -> int:
        return (time.replace(tzinfo=time.tzinfo or zone) - UTC_EPOCH) // MICROSECOND

    return READERS | {types.TimestampType: read}, WRITERS | {types.TimestampType: write}


def as_integer(value: Any) -> int:
    return value if type(value) is int else int(operator.index(value))


def as_items(value: Any) -> Any:
    """Python would iterate over a string's characters, and over a mapping's keys alone."""
    if type(value) is not list and isinstance(value, str | Mapping):
        raise TypeError(f"{type(value).__name__} is not an ARRAY")
    return value


def each(converters: Sequence[Convert | None]) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    """For a tuple. None if nothing in it changes."""
    needed = [(index, convert) for index, convert in enumerate(converters) if convert]

    def convert_each(values: Sequence[Any]) -> Sequence[Any]:
        changed = list(values)
        for index, convert in needed:
            if changed[index] is not None:
                changed[index] = convert(changed[index])
        return changed

    return convert_each if needed else None


def nullable(convert: Convert | None) -> Convert:
    return (lambda value: None if value is None else convert(value)) if convert else lambda value: value


def fields_reader(
    schema: types.StructType, leaves: Leaves = READERS
) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    return each([reader(field.dataType, leaves) for field in schema])


def row_reader(schema: types.StructType, leaves: Leaves = READERS) -> Convert:
    make, convert = row_class(tuple(schema.names))._of, fields_reader(schema, leaves)
    return (lambda values: make(convert(values))) if convert else make


def reader(kind: types.DataType, leaves: Leaves = READERS) -> Convert | None:
    """For a value that is not null. None if the wire's form is already right."""
    if isinstance(kind, types.StructType):
        return row_reader(kind, leaves)
    if isinstance(kind, types.ArrayType):
        element = nullable(reader(kind.elementType, leaves))
        return lambda items: list(map(element, items))
    if isinstance(kind, types.MapType):
        key, value = nullable(reader(kind.keyType, leaves)), nullable(reader(kind.valueType, leaves))
        return lambda items: dict(zip(map(key, items[::2]), map(value, items[1::2]), strict=True))
    return leaves.get(type(kind))


def row_writer(schema: types.StructType, leaves: Leaves = WRITERS) -> Convert:
    names, writers = schema.names, [writer(field.dataType, leaves) for field in schema]

    def write(row: Any) -> tuple[Any, ...]:
        if not isinstance(row, tuple | list):
            row = [(row if isinstance(row, Mapping) else vars(row)).get(name) for name in names]
        if len(row) != len(names):
            raise ValueError(f"a row has {len(row)} values, but its columns are {', '.join(names)}")
        return tuple([None if value is None else convert(value) for convert, value in zip(writers, row)])  # noqa: B905

    return write


def named_row_writer(schema: types.StructType) -> Convert:
    """For a processor's results, where a Row's names count and its order does not."""
    names, write = schema.names, row_writer(schema)
    is_flat = "struct<" not in schema.simpleString()[1:]

    def write_named(row: Any) -> Any:
        fields = getattr(row, "__fields__", None)
        return write(row if fields is None or (is_flat and fields == names) else row.asDict(True))

    return write_named


def writer(kind: types.DataType, leaves: Leaves = WRITERS) -> Convert:
    """For a value that is not null."""
    if isinstance(kind, types.StructType):
        return row_writer(kind, leaves)
    if isinstance(kind, types.ArrayType):
        element = nullable(writer(kind.elementType, leaves))
        return lambda items: list(map(element, as_items(items)))
    if isinstance(kind, types.MapType):
        key, value = nullable(writer(kind.keyType, leaves)), nullable(writer(kind.valueType, leaves))
        return lambda entries: [part for pair in dict(entries).items() for part in (key(pair[0]), value(pair[1]))]
    return leaves.get(type(kind), as_integer)
