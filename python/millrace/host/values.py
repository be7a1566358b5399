"""Values between the wire (udf/host/wire.h) and the Python objects that PySpark would give and take."""

import datetime as dt
import operator
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from millrace.sql import types
from millrace.sql.row import row_class

Convert = Callable[[Any], Any]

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


def as_real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError(f"{type(value).__name__} is not a number")
    return float(value)


READERS: dict[type, Convert] = {
    types.DecimalType: Decimal,
    types.DateType: lambda days: dt.date.fromordinal(days + FIRST_DAY),
    types.TimestampType: local_time,
    types.TimestampNTZType: lambda micros: EPOCH + micros * MICROSECOND,
    types.DayTimeIntervalType: lambda micros: micros * MICROSECOND,
}
WRITERS: dict[type, Convert] = {
    types.NullType: lambda value: None,
    types.StringType: lambda value: value if type(value) is str else as_text(value),
    types.BinaryType: lambda value: bytes(memoryview(value)),
    types.BooleanType: as_boolean,
    types.FloatType: as_real,
    types.DoubleType: as_real,
    types.DecimalType: lambda value: str(Decimal(str(value))),
    types.DateType: lambda value: value.toordinal() - FIRST_DAY,
    types.TimestampType: lambda value: (value.astimezone() - UTC_EPOCH) // MICROSECOND,
    types.TimestampNTZType: lambda value: (value - EPOCH) // MICROSECOND,
    types.DayTimeIntervalType: lambda value: value // MICROSECOND,
}


def as_integer(value: Any) -> int:
    return value if type(value) is int else int(operator.index(value))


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


def fields_reader(schema: types.StructType) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    return each([reader(field.dataType) for field in schema])


def row_reader(schema: types.StructType) -> Convert:
    make, convert = row_class(tuple(schema.names))._of, fields_reader(schema)
    return (lambda values: make(convert(values))) if convert else make


def reader(kind: types.DataType) -> Convert | None:
    """For a value that is not null. None if the wire's form is already right."""
    if isinstance(kind, types.StructType):
        return row_reader(kind)
    if isinstance(kind, types.ArrayType):
        element = nullable(reader(kind.elementType))
        return lambda items: list(map(element, items))
    if isinstance(kind, types.MapType):
        key, value = nullable(reader(kind.keyType)), nullable(reader(kind.valueType))
        return lambda items: dict(zip(map(key, items[::2]), map(value, items[1::2]), strict=True))
    return READERS.get(type(kind))


def row_writer(schema: types.StructType) -> Convert:
    names, writers = schema.names, [writer(field.dataType) for field in schema]

    def write(row: Any) -> tuple[Any, ...]:
        if not isinstance(row, tuple | list):
            row = [(row if isinstance(row, Mapping) else vars(row)).get(name) for name in names]
        if len(row) != len(names):
            raise ValueError(f"a row has {len(row)} values, but its columns are {', '.join(names)}")
        return tuple([None if value is None else convert(value) for convert, value in zip(writers, row)])  # noqa: B905

    return write


def writer(kind: types.DataType) -> Convert:
    """For a value that is not null."""
    if isinstance(kind, types.StructType):
        return row_writer(kind)
    if isinstance(kind, types.ArrayType):
        element = nullable(writer(kind.elementType))
        return lambda items: list(map(element, items))
    if isinstance(kind, types.MapType):
        key, value = nullable(writer(kind.keyType)), nullable(writer(kind.valueType))
        return lambda entries: [part for pair in dict(entries).items() for part in (key(pair[0]), value(pair[1]))]
    return WRITERS.get(type(kind), as_integer)
