"""Finds the rows that a Delta table cannot take.

The library refuses a write as a whole, and does not say which rows were to blame. So the table's rules are read from
its metadata, and the library's own SQL engine selects the rows that break them. That engine reads only Delta tables, so
the values are staged in temporary ones.
"""

import json
import re
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

from millrace.host.lake.columns import arrow, compute, entries_of
from millrace.host.lake.packages import require
from millrace.host.site import Refusal

deltalake = require("deltalake")

CONSTRAINT = "delta.constraints."
NUMBER = "_millrace_row"
DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"  # Spark stores CHAR(n) and VARCHAR(n) as strings, with this metadata.
STRING_TYPE = re.compile(r"(?:^|[:<,])\s*(?:(?:var)?char\((\d+)\)|string)(?=[,>]|$)")
WRITABLE = {"appendOnly", "invariants", "checkConstraints", "generatedColumns", "changeDataFeed", "columnMapping"}
WRITABLE |= {"deletionVectors", "timestampNtz", "v2Checkpoint", "variantType", "variantType-preview"}

# Delta's types, as the SQL engine names them. A decimal's name has its precision, and is not here.
ENGINE_TYPES = {
    "boolean": "Boolean",
    "byte": "Int8",
    "short": "Int16",
    "integer": "Int32",
    "long": "Int64",
    "float": "Float32",
    "double": "Float64",
    "string": "Utf8",
    "binary": "Binary",
    "date": "Date32",
    "timestamp": 'Timestamp(Microsecond, Some("UTC"))',
    "timestamp_ntz": "Timestamp(Microsecond, None)",
}


def check_writable(table: Any) -> None:
    protocol, fields = table.protocol(), table.schema().fields
    features = set(protocol.writer_features or ()) - {"identityColumns"}
    if any("delta.identity.start" in field.metadata for field in fields):
        features.add("identityColumns")
    if unknown := features - WRITABLE:
        raise Refusal(f"it has the Delta feature {', '.join(sorted(unknown))}, which millrace cannot write")


def check_columns(table: Any, names: list[str], merges: bool) -> None:
    fields = {field.name: field for field in table.schema().fields}
    for name in names:
        if name not in fields and not merges:
            raise Refusal(f"""it has no column "{name}"; to add that, set 'mergeSchema' = 'true'""")
    for name, field in fields.items():
        if name not in names and not (merges and field.nullable):
            remedy = "; to leave it null, set 'mergeSchema' = 'true'" if field.nullable else ", which is NOT NULL"
            raise Refusal(f'the query gives nothing for its column "{name}"{remedy}')


def select(rows: Any, conditions: list[str], fields: list[Any] | None = None) -> list[list[int]]:
    """For each condition, the NUMBERs of the rows that meet it. The rows are first cast to `fields`, if given."""
    with TemporaryDirectory() as directory:
        if fields:
            deltalake.DeltaTable.create(
                directory, deltalake.Schema.from_json(json.dumps({"type": "struct", "fields": fields}))
            )
        deltalake.write_deltalake(directory, rows, mode="append", schema_mode="merge")
        engine = deltalake.QueryBuilder().register("staged", deltalake.DeltaTable(directory))
        answers = (engine.execute(f"SELECT {NUMBER} FROM staged WHERE {each}").read_all() for each in conditions)
        return [arrow.table(answer)[NUMBER].to_pylist() for answer in answers]


def nested(values: Any, numbers: Any, kind: Any, nullable: bool) -> Iterator[tuple[Any, Any, Any, bool]]:
    """The arguments, and then the same for each type within `kind`, which is a type as the table's schema has it."""
    yield values, numbers, kind, nullable
    values, numbers = values.drop_null(), numbers.filter(values.is_valid())
    if not len(values) or isinstance(kind, str):
        return
    if kind["type"] == "struct":
        for field in kind["fields"]:
            if field["name"] in values.type.names:
                yield from nested(values.field(field["name"]), numbers, field["type"], field["nullable"])
    elif kind["type"] == "array":
        numbers = numbers.take(compute.list_parent_indices(values))
        yield from nested(values.flatten(), numbers, kind["elementType"], kind["containsNull"])
    else:
        entries = entries_of(values)
        keys, items = entries.flatten().flatten()
        numbers = numbers.take(compute.list_parent_indices(entries))
        yield from nested(keys, numbers, kind["keyType"], False)
        yield from nested(items, numbers, kind["valueType"], kind["valueContainsNull"])


def misfits(rows: Any, row_numbers: Any, schema: Any) -> Iterator[int]:
    """The numbers of the rows that have a value which its Delta type cannot hold."""
    for values, numbers, kind, nullable in nested(rows.to_struct_array(), row_numbers, schema, True):
        if not nullable:
            yield from numbers.filter(values.is_null()).to_pylist()
        if isinstance(kind, str) and values.null_count < len(values):
            target = ENGINE_TYPES.get(kind, kind.replace("decimal", "Decimal128"))
            present = arrow.table({NUMBER: numbers, "v": values}).drop_null()
            yield from select(present, [f"arrow_try_cast(v, '{target}') IS NULL"])[0]


def with_lengths(kind: Any, lengths: Iterator[str]) -> Any:
    """The type with each string in it, in order, as "varchar(LENGTH)". One with no limit stays as it is."""
    if isinstance(kind, str):
        return f"varchar({length})" if kind == "string" and (length := next(lengths, "")) else kind
    if kind["type"] == "struct":
        return kind | {"fields": [each | {"type": with_lengths(each["type"], lengths)} for each in kind["fields"]]}
    parts = ("elementType",) if kind["type"] == "array" else ("keyType", "valueType")
    return kind | {part: with_lengths(kind[part], lengths) for part in parts}


def limited_columns(table: Any) -> dict[str, Any]:
    """The types of the columns that hold a CHAR(n) or a VARCHAR(n), whose length the library does not check."""
    return {
        field["name"]: with_lengths(field["type"], iter(STRING_TYPE.findall(field["metadata"][DECLARED_TYPE])))
        for field in json.loads(table.schema().to_json())["fields"]
        if DECLARED_TYPE in field["metadata"]
    }


def too_long(column: Any, limited_type: Any) -> Iterator[int]:
    """The numbers of the rows that have too long a string. As in Delta's own check, spaces at its end count."""
    for values, numbers, kind, _ in nested(column, arrow.array(range(len(column)), arrow.int64()), limited_type, True):
        if isinstance(kind, str) and kind.startswith("varchar("):
            lengths = compute.utf8_length(values.cast(arrow.string()))
            yield from numbers.filter(compute.greater(lengths, int(kind.removeprefix("varchar(")[:-1]))).to_pylist()


def rows_too_long(table: Any, batches: list[Any]) -> dict[int, str]:
    """Why each row with too long a string is refused, by its number among all the batches' rows."""
    return {
        number: f"a string is too long for column `{name}` of the Delta table [EXCEED_LIMIT_LENGTH]"
        for name, kind in limited_columns(table).items()
        if batches and name in batches[0].schema.names
        for number in too_long(arrow.concat_arrays([batch[name] for batch in batches]), kind)
    }


def checks(table: Any, fields: list[Any]) -> Iterator[tuple[str, str]]:
    """The name and the condition of each check that a row must pass."""
    for key, condition in sorted(table.metadata().configuration.items()):
        if key.startswith(CONSTRAINT):
            yield f"check constraint `{key.removeprefix(CONSTRAINT)}`", condition
    for field in fields:
        name, metadata = field["name"], field["metadata"]
        if invariant := metadata.get("delta.invariants"):
            yield f"column invariant on `{name}`", json.loads(invariant)["expression"]["expression"]
        if formula := metadata.get("delta.generationExpression"):
            yield f"generated column `{name}`", f"`{name.replace('`', '``')}` IS NOT DISTINCT FROM ({formula})"


def without_metadata(part: dict[str, Any]) -> dict[str, Any]:
    return part | {"metadata": {}} if "nullable" in part else part


def refused_rows(table: Any, rows: Any) -> dict[int, str]:
    """Why the table refuses each row that it does, by the row's number. `rows` is a record batch."""
    schema = json.loads(table.schema().to_json())
    numbers = arrow.array(range(len(rows)), arrow.int64())
    unfit = misfits(rows, numbers, schema)
    causes = dict.fromkeys(unfit, "a value does not fit its column in the Delta table")
    rules = dict(checks(table, schema["fields"]))
    if rules and len(causes) < len(rows):
        fitting = rows.append_column(NUMBER, numbers).filter([number not in causes for number in range(len(rows))])
        unchecked = json.loads(table.schema().to_json(), object_hook=without_metadata)["fields"]
        failed = select(arrow.table(fitting), [f"({each}) IS NOT TRUE" for each in rules.values()], unchecked)
        for name, found in zip(rules, failed, strict=True):
            causes = dict.fromkeys(found, f"the Delta table refuses the row: {name}") | causes
    return causes
