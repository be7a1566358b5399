"""Schemas from Python values and from files, where a job gives none."""

import csv
import datetime as dt
import functools
import glob
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from millrace.errors import AnalysisException
from millrace.sql import types

PLAIN: dict[type, types.DataType] = {
    type(None): types.NullType(),
    bool: types.BooleanType(),
    int: types.LongType(),
    float: types.DoubleType(),
    str: types.StringType(),
    bytes: types.BinaryType(),
    bytearray: types.BinaryType(),
    Decimal: types.DecimalType(38, 18),
    dt.date: types.DateType(),
    dt.datetime: types.TimestampType(),
    dt.timedelta: types.DayTimeIntervalType(),
}
WIDENINGS = (
    (types.IntegerType(), types.LongType(), types.DoubleType()),
    (types.DateType(), types.TimestampType()),
)


def merged(a: types.DataType, b: types.DataType) -> types.DataType:
    if a == b or isinstance(b, types.NullType):
        return a
    if isinstance(a, types.NullType):
        return b
    if isinstance(a, types.StructType) and isinstance(b, types.StructType):
        names = dict.fromkeys(a.names + b.names)
        return struct_of((name, common(side[name].dataType for side in (a, b) if name in side.names)) for name in names)
    if isinstance(a, types.ArrayType) and isinstance(b, types.ArrayType):
        return types.ArrayType(merged(a.elementType, b.elementType))
    if isinstance(a, types.MapType) and isinstance(b, types.MapType):
        return types.MapType(merged(a.keyType, b.keyType), merged(a.valueType, b.valueType))
    return next((max(a, b, key=order.index) for order in WIDENINGS if a in order and b in order), types.StringType())


def common(kinds: Iterable[types.DataType]) -> Any:
    return functools.reduce(merged, kinds, PLAIN[type(None)])


def struct_of(fields: Iterable[tuple[str, types.DataType]]) -> types.StructType:
    return types.StructType([types.StructField(name, kind) for name, kind in fields])


def type_of(value: Any, objects_are_structs: bool = False) -> types.DataType:
    inner = functools.partial(type_of, objects_are_structs=objects_are_structs)
    if isinstance(value, Mapping):
        if objects_are_structs:
            return struct_of((name, inner(each)) for name, each in value.items())
        return types.MapType(common(map(inner, value)), common(map(inner, value.values())))
    if isinstance(value, tuple):
        names = getattr(value, "__fields__", None) or getattr(value, "_fields", None)
        return struct_of(zip(names or (f"_{n}" for n in itertools.count(1)), map(inner, value), strict=False))
    if isinstance(value, list):
        return types.ArrayType(common(map(inner, value)))
    for kind in type(value).__mro__:
        if kind in PLAIN:
            return PLAIN[kind]
    raise TypeError(f"a {type(value).__name__} has no SQL type")


def settled(kind: types.DataType, sort: bool) -> Any:
    """What was only ever null is a string."""
    if isinstance(kind, types.StructType):
        fields = sorted(kind, key=lambda field: field.name) if sort else kind
        return struct_of((field.name, settled(field.dataType, sort)) for field in fields)
    if isinstance(kind, types.ArrayType):
        return types.ArrayType(settled(kind.elementType, sort))
    return types.StringType() if isinstance(kind, types.NullType) else kind


def lines_of(path: str, options: Mapping[str, str]) -> Iterator[Iterator[str]]:
    """For each file."""
    found = [
        each
        for match in map(Path, sorted(glob.glob(path)))
        for each in (sorted(match.iterdir()) if match.is_dir() else [match])
    ]
    files = [file for file in found if file.is_file() and file.name[0] not in "._"]
    if not files:
        raise AnalysisException(f"[UNABLE_TO_INFER_SCHEMA] there is no file at {path}")
    for file in files:
        with file.open(encoding=options.get("encoding", "utf-8-sig"), newline="") as lines:
            yield (line for line in lines if line.strip())


def type_of_cell(text: str) -> types.DataType:
    with suppress(ValueError):
        return types.IntegerType() if abs(int(text)) < 2**31 else types.LongType()
    for parse in float, dt.date.fromisoformat, dt.datetime.fromisoformat:
        with suppress(ValueError):
            return type_of(parse(text.replace("Z", "+00:00")))
    return type_of(None if not text else True if text.lower() in ("true", "false") else text)


def csv_schema(path: str, options: Mapping[str, str]) -> types.DataType:
    kinds: list[types.DataType] = []
    for lines in lines_of(path, options):
        rows = csv.reader(lines, delimiter=options.get("sep", options.get("delimiter", ",")))
        first = next(rows, [])
        has_header = options.get("header") == "true"
        names = first if has_header else [f"_c{number}" for number in range(len(first))]
        kinds.append(struct_of((name, types.NullType()) for name in names))
        if options.get("inferschema") == "true":
            cells = itertools.chain([] if has_header else [first], rows)
            kinds.append(common(struct_of(zip(names, map(type_of_cell, row), strict=False)) for row in cells))
    return settled(common(kinds), sort=False)  # type: ignore[no-any-return]


def file_schema(form: str, path: str, options: Mapping[str, str]) -> Any:
    if form == "csv":
        return csv_schema(path, options)
    records = (json.loads(line) for lines in lines_of(path, options) for line in lines)
    return settled(common(type_of(record, objects_are_structs=True) for record in records), sort=True)
