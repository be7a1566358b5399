"""The columns of JSON and CSV files, as Spark infers them: from their records, and from directories named k=v."""

import datetime as dt
import fnmatch
import glob
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from millrace.errors import AnalysisException
from millrace.host.lake import bucket, patterns, spark_log
from millrace.host.site import Refusal
from millrace.sql import types
from millrace.sql.inference import common, settled, struct_of, type_of

Options = Mapping[str, str]
NULL_NAME = "__HIVE_DEFAULT_PARTITION__"
DECIMAL_DIGITS = 38
REAL = re.compile(r"\s*[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[dDfF]?|NaN|Infinity)\s*|-?Inf")
ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].+)?")


def is_set(options: Options, name: str) -> bool:
    return options.get(name, "").lower() == "true"


def files_under(root: Path, options: Options) -> list[Path]:
    if not root.is_dir():
        return [root]
    found = []
    for each in sorted(root.iterdir()):
        is_hidden = each.name[0] in "._"
        if each.is_dir() and ("=" in each.name or (is_set(options, "recursivefilelookup") and not is_hidden)):
            found += files_under(each, options)
        elif each.is_file() and not is_hidden and fnmatch.fnmatchcase(each.name, options.get("pathglobfilter", "*")):
            found.append(each)
    return found


def listed(path: str, options: Options) -> dict[Path, dict[str, str]]:
    """Each file that the engine will read, with the values that its directories give."""
    with bucket.listed(patterns.fixed_part(bucket.path_of(path))):
        return files_with_values(path, options) if path else {}


def files_with_values(path: str, options: Options) -> dict[Path, dict[str, str]]:
    found, given = {}, bucket.path_of(path)
    for root in [given] if given.exists() else patterns.matches(given):
        if root.is_file() and glob.has_magic(path) and root.name[0] in "._":
            continue
        try:
            files = spark_log.keep_committed(root, files_under(root, options), False) if root.is_dir() else [root]
        except Refusal as refusal:
            raise AnalysisException(str(refusal)) from None
        for file in files:
            pairs = (name.split("=", 1) for name in file.parts[len(root.parts) : -1] if "=" in name)
            found[file] = {unquote(name): unquote(value) for name, value in pairs}
    return found


def records_of(file: Path, options: Options) -> Iterator[str]:
    """Each line, or under multiLine the whole file."""
    with file.open("rb") as stored:
        unpacked: Any = gzip.open(stored) if file.suffix == ".gz" else stored  # noqa: SIM115
        lines = io.TextIOWrapper(unpacked, options.get("encoding", "utf-8-sig"), errors="replace")
        yield from [lines.read()] if is_set(options, "multiline") else lines


def type_of_integer(number: int, narrowest: types.DataType) -> types.DataType:
    if -(2**63) <= number < 2**63:
        return narrowest if -(2**31) <= number < 2**31 else types.LongType()
    digits = len(str(abs(number)))
    return types.DecimalType(digits, 0) if digits <= DECIMAL_DIGITS else types.DoubleType()


def has_shape_of(pattern: str, text: str) -> bool:
    """Whether the text has digits, words and signs where a datetime pattern does. The engine checks their values."""

    def shape(part: re.Match[str]) -> str:
        found = part[0]
        if found[0] == "'":
            return re.escape(found[1:-1] or "'")
        if not found[0].isalpha():
            return {"[": "(?:", "]": ")?"}.get(found, re.escape(found))
        if found[0] in "XxZzVO":
            return r"[\w/:+-]+"
        if found[0] in "aEG" or found.startswith(("MMM", "LLL")):
            return "[A-Za-z]+"
        return "[0-9]+" if len(found) == 1 or found[0] == "S" else f"[0-9]{{{len(found)}}}"

    return bool(re.fullmatch(re.sub(r"'[^']*'|([A-Za-z])\1*|.", shape, pattern), text))


def type_of_time(text: str, options: Options) -> types.DataType | None:
    iso = None
    with suppress(ValueError):
        iso = dt.datetime.fromisoformat(text.replace("Z", "+00:00")) and ISO_TIME.fullmatch(text)
    if has_shape_of(options["dateformat"], text) if "dateformat" in options else iso and not iso[1]:
        return types.DateType()
    if has_shape_of(options["timestampformat"], text) if "timestampformat" in options else iso:
        return types.TimestampType()
    return None


def type_of_cell(text: str, options: Options) -> types.DataType:
    if text in ("", options.get("nullvalue")):
        return types.NullType()
    if re.fullmatch(r"[+-]?[0-9]{1,1000}", text):
        return type_of_integer(int(text), types.IntegerType())
    if REAL.fullmatch(text) or text in map(options.get, ("nanvalue", "positiveinf", "negativeinf")):
        return types.DoubleType()
    if text.lower() in ("true", "false"):
        return types.BooleanType()
    return type_of_time(text, options) or types.StringType()


def csv_rows(file: Path, options: Options) -> Iterator[list[str]]:
    """Python's csv module takes no long separator, and applies an escape outside quotes too."""
    separator = re.escape(options.get("sep", options.get("delimiter", ",")).replace("\\t", "\t"))
    quote, escape = re.escape(options.get("quote", '"')), re.escape(options.get("escape", "\\"))
    escaped = f"{escape}(?:{quote}|{escape})" if escape else "(?!)"
    quoted = f"{quote}((?:{escaped}|.)*?){quote}" if quote else "((?!))"
    before, after = (r"[ \t]*?" * is_set(options, f"ignore{side}whitespace") for side in ("leading", "trailing"))
    field = re.compile(rf"{before.rstrip('?')}(?:{quoted}|([^\n]*?)){after}(?:({separator})|\n|\Z)", re.DOTALL)
    skipped = re.compile(rf"\s*?(\n|\Z)|{re.escape(options.get('comment', '')) or '(?!)'}.*\n?")
    for text in records_of(file, options):
        at = 0
        row: list[str] = []
        while row or at < len(text):
            found: Any = (not row and skipped.match(text, at)) or field.match(text, at)
            at = found.end()
            if found.re is field:
                row.append(found[2] if found[1] is None else re.sub(escaped, lambda pair: pair[0][-1], found[1]))
                if not found[3]:
                    yield row
                    row = []


def header_names(row: list[str], options: Options) -> list[str]:
    """Spark numbers a name that is empty or repeated."""
    counts = Counter(name.lower() for name in row)
    return [
        f"_c{number}"
        if name in ("", options.get("nullvalue"))
        else f"{name}{number}"
        if counts[name.lower()] > 1
        else name
        for number, name in enumerate(row)
    ]


def csv_schema(files: Iterable[Path], options: Options) -> Any:
    """The first file names the columns, and the others fill them by position."""
    names: list[str] = []
    seen: list[list[types.DataType]] = []
    has_header = is_set(options, "header")
    for file in files:
        for number, row in enumerate(csv_rows(file, options)):
            if not names:
                names = header_names(row if has_header else [""] * len(row), options)
                seen = [[] for _ in names]
            if not is_set(options, "inferschema"):
                return struct_of((name, types.StringType()) for name in names)
            for kinds, text in zip(seen, row if number or not has_header else [], strict=False):
                if (kind := type_of_cell(text, options)) not in kinds:
                    kinds.append(kind)
    return settled(struct_of(zip(names, map(common, seen), strict=True)), sort=False)


def type_of_json(value: Any) -> types.DataType:
    if isinstance(value, dict):
        return struct_of((name, type_of_json(each)) for name, each in value.items())
    if isinstance(value, list):
        return types.ArrayType(common(map(type_of_json, value)))
    return type_of_integer(value, types.LongType()) if type(value) is int else type_of(value)


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Malformed text ends them. The engine names it when it reads the file."""
    decoder, space, at = json.JSONDecoder(strict=False), re.compile(r"[\s,]*"), 0
    with suppress(ValueError):
        while (at := at + len(space.match(text, at)[0])) < len(text):  # type: ignore[index]
            value, at = decoder.raw_decode(text, at)
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def without_empty_structs(kind: types.DataType) -> Any:
    """Gives None for a type that has nothing else."""
    if isinstance(kind, types.ArrayType):
        element = without_empty_structs(kind.elementType)
        return None if element is None else types.ArrayType(element)
    if not isinstance(kind, types.StructType):
        return kind
    fields = [(field.name, kept) for field in kind if (kept := without_empty_structs(field.dataType)) is not None]
    return struct_of(fields) if fields else None


def json_schema(files: Iterable[Path], options: Options) -> Any:
    objects = (each for file in files for text in records_of(file, options) for each in json_objects(text))
    kind = without_empty_structs(common(map(type_of_json, objects)))
    return settled(kind, sort=True) if isinstance(kind, types.StructType) else struct_of(())


def type_of_partition(texts: Iterable[str]) -> types.DataType:
    kind = settled(common(type_of_cell(text, {"nullvalue": NULL_NAME}) for text in set(texts)), sort=False)
    return types.StringType() if isinstance(kind, types.BooleanType) else kind


def columns_of(form: str, path: str, given: Any, options: Options) -> tuple[Any, list[str]]:
    """The table's schema, and the names of its partition columns, which come last. `given` may be None."""
    files = listed(path, options)
    schema = given or (csv_schema if form == "csv" else json_schema)(files, options)
    if not schema.names:
        raise AnalysisException(f"there is no {form.upper()} record at {path}", "UNABLE_TO_INFER_SCHEMA")
    if is_set(options, "recursivefilelookup"):  # Spark then takes no column from a directory.
        return schema, []
    names = list(dict.fromkeys(name for values in files.values() for name in values))
    declared = {field.name.lower(): (field.name, field.dataType) for field in given or ()}
    partitions = [
        declared.get(name.lower()) or (name, type_of_partition(values.get(name, "") for values in files.values()))
        for name in names
    ]
    stored = [(field.name, field.dataType) for field in schema if field.name.lower() not in map(str.lower, names)]
    return struct_of(stored + partitions) if names else schema, names
