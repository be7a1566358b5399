"""A merge into a Delta table. The engine evaluates every expression, so that each means what it does in Spark.

The target's columns that the expressions read are the key: rows that agree in them are changed alike. So the engine
lists the changes, each with its clause's number, its key and its new values, and the deltalake library applies them.
"""

import copy
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from millrace.errors import AnalysisException, Partial, PySparkException, unsupported
from millrace.host.lake.bucket import path_of
from millrace.host.lake.packages import require
from millrace.sql import functions, types
from millrace.sql.attributes import Attribute, Resolver
from millrace.sql.column import Column, named, value_of
from millrace.sql.dataframe import RANDOM, DataFrame, reference
from millrace.sql.relation import own_name
from millrace.sql.statements import Statement, options_clause
from millrace.sql.tokens import ROW_NUMBER, names_in, parts_of, tokens_of, without_frames
from millrace.sql.types import quoted_name

Value = TypeVar("Value")
Condition = str | Column
Assignments = Mapping[str, Condition]
MATCHED, NOT_MATCHED, NOT_IN_SOURCE = "matched", "not matched", "not matched by source"
AUTO_MERGE = "spark.databricks.delta.schema.autoMerge.enabled"
MERGEABLE = {"appendOnly", "invariants", "checkConstraints", "changeDataFeed", "timestampNtz"}
COMPUTED = {"delta.generationExpression": "generatedColumns", "delta.identity.start": "identityColumns"}


@dataclass(frozen=True)
class Clause:
    rows: str
    condition: Column
    values: dict[str, Column]  # By the name of the target's column. With none, it deletes the row.


def expression(given: Condition) -> Column:
    return functions.expr(given) if isinstance(given, str) else given


def by_column(assignments: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, value in assignments:
        if name in values:
            raise AnalysisException(f'a clause sets column "{name}" twice')
        values[name] = value
    return values


def field_names(kind: types.DataType) -> list[str]:
    """At every depth."""
    if isinstance(kind, types.StructType):
        return [name for field in kind for name in (field.name.lower(), *field_names(field.dataType))]
    inner = (getattr(kind, part, None) for part in ("elementType", "keyType", "valueType"))
    return [name for each in inner if each for name in field_names(each)]


def is_random(column: Column) -> bool:
    """Whether it gives rows that are alike different results."""
    pairs = itertools.pairwise(token[0].lower() for token in tokens_of(column._sql))
    return ROW_NUMBER in column._sql or any(word in RANDOM and after == "(" for word, after in pairs)


def reads_all(column: Column) -> bool:
    """As hash(*) does."""
    words = [token[0].lower() for token in tokens_of(column._sql)]
    triples = zip(words, words[1:], words[2:], strict=False)
    return any(star == "*" and before in ("(", ",") and name != "count" for name, before, star in triples)


def is_comparable(kind: types.DataType) -> bool:
    if isinstance(kind, types.StructType):
        return all(is_comparable(field.dataType) for field in kind)
    return is_comparable(kind.elementType) if isinstance(kind, types.ArrayType) else not isinstance(kind, types.MapType)


def library_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class DeltaMergeBuilder(Partial):
    _OTHERWISE = "Use the deltalake package."

    def __init__(self, path: str, alias: str, source: DataFrame, on: Condition) -> None:
        if source.isStreaming:
            raise AnalysisException("a stream cannot be merged into a table: merge each batch, in foreachBatch")
        self._path, self._alias, self._source, self._on = path, alias, source, expression(on)
        self._schema: Any = types.from_json(json.loads(self._open().schema().to_json()))
        self._clauses: list[Clause] = []

    def _open(self) -> Any:
        from millrace.host.lake import delta, delta_files

        table = delta.open_table(path_of(self._path))
        features = {*(table.protocol().writer_features or ())} - MERGEABLE
        features |= {"columnMapping"} if delta_files.mapping_mode(table) != "none" else set()
        for mark, feature in COMPUTED.items():  # An older protocol has these, and no list of features.
            features |= {feature for field in table.schema().fields if mark in field.metadata}
        if features:
            unsupported(f"changing rows in a table with the Delta feature {min(features)}", "Use Spark for that.")
        return table

    def _column(self, given: str) -> str:
        """The target's name for a column that a clause assigns to."""
        for name in self._schema.names:
            if Attribute(name, self._alias).is_called(parts_of(named(given)._sql)):
                return str(name)
        raise AnalysisException(f'cannot set "{given}", which is not a whole column of the Delta table')

    def _with(self, rows: str, condition: Condition | None, values: Assignments | None) -> "DeltaMergeBuilder":
        assigned = by_column((self._column(name), expression(value)) for name, value in (values or {}).items())
        longer = copy.copy(self)
        clause = Clause(rows, value_of(True) if condition is None else expression(condition), assigned)
        longer._clauses = [*self._clauses, clause]
        return longer

    def _setting(self, rows: str, condition: Condition | None, values: Assignments | None) -> "DeltaMergeBuilder":
        if not values:
            raise ValueError("a clause that updates or inserts needs a dict of columns and their values")
        return self._with(rows, condition, values)

    def _all(self) -> Assignments:
        names = self._schema.names
        evolves = str(self._source.sparkSession.conf.get(AUTO_MERGE, "")).lower() == "true"
        if evolves and set(map(str.lower, self._source.columns)) != set(map(str.lower, names)):
            unsupported(f"{AUTO_MERGE} in a merge", "Give the source the table's columns.")
        return {quoted_name(name): self._source[quoted_name(name)] for name in names}

    def whenMatchedUpdate(
        self, condition: Condition | None = None, set: Assignments | None = None
    ) -> "DeltaMergeBuilder":
        return self._setting(MATCHED, condition, set)

    def whenMatchedUpdateAll(self, condition: Condition | None = None) -> "DeltaMergeBuilder":
        return self._with(MATCHED, condition, self._all())

    def whenMatchedDelete(self, condition: Condition | None = None) -> "DeltaMergeBuilder":
        return self._with(MATCHED, condition, None)

    def whenNotMatchedInsert(
        self, condition: Condition | None = None, values: Assignments | None = None
    ) -> "DeltaMergeBuilder":
        return self._setting(NOT_MATCHED, condition, values)

    def whenNotMatchedInsertAll(self, condition: Condition | None = None) -> "DeltaMergeBuilder":
        return self._with(NOT_MATCHED, condition, self._all())

    def whenNotMatchedBySourceUpdate(
        self, condition: Condition | None = None, set: Assignments | None = None
    ) -> "DeltaMergeBuilder":
        return self._setting(NOT_IN_SOURCE, condition, set)

    def whenNotMatchedBySourceDelete(self, condition: Condition | None = None) -> "DeltaMergeBuilder":
        return self._with(NOT_IN_SOURCE, condition, None)

    def _target(self, version: int) -> DataFrame:
        name, options = own_name("target"), options_clause({"path": self._path, "versionAsOf": version})
        table = Statement(name, f"CREATE TABLE {name} ({self._schema.toDDL()}) USING delta {options}")
        frame = self._source.sparkSession._frame(name, frozenset({table}))
        return frame.alias(self._alias) if self._alias else frame

    def _calls_python(self, column: Column) -> bool:
        names = names_in(column._sql)
        registered = (each for each in self._source.sparkSession._defined if each.name in names)
        return any("LANGUAGE PYTHON" in each.sql for each in (*column._needs, *registered))

    def _key_of(self, target: DataFrame) -> list[Attribute]:
        """It may have too many columns, which does no harm."""
        clauses = [clause for clause in self._clauses if clause.rows != NOT_MATCHED]
        columns = [self._on, *(each for clause in clauses for each in (clause.condition, *clause.values.values()))]
        resolver = Resolver(target._attributes, [])
        tokens = [
            token[0] for each in columns for token in tokens_of(each._sql) if token[0] == without_frames(token[0])
        ]
        read = {each for token in tokens if token != "*" for each in resolver.find(token)[0]}
        draws = any(map(is_random, columns))
        if draws or any(map(self._calls_python, columns)):  # Each row needs a call of its own.
            read |= {each for each in target._attributes if is_comparable(self._schema[each.name].dataType)}
        key = [each for each in target._attributes if each in read or any(map(reads_all, columns))]
        if draws and target.select(list(map(reference, key)) or [value_of(0)]).distinct().count() < target.count():
            unsupported("setting a random value in a Delta table that has duplicate rows", "Use Spark for that.")
        return key

    def _assigned(self, rows: DataFrame, clause: Clause) -> Iterator[Column]:
        """A value for each of the target's columns."""
        given = rows.select([value.alias(name) for name, value in clause.values.items()] or [value_of(0)]).schema
        for field in self._schema:
            names = field_names(given[field.name].dataType) if field.name in clause.values else []
            if names and names != field_names(field.dataType):  # A cast would match them by position.
                raise AnalysisException(f'the value for column "{field.name}" needs its fields, in the same order')
            yield clause.values.get(field.name, value_of(None)).cast(field.dataType)

    def _changes(self, target: DataFrame, key: list[Attribute]) -> DataFrame:
        """Its columns are `clause`, then k0, k1 and so on for the key, and v0, v1 and so on for the values."""
        source, on = self._source._kept(), self._on
        keys = list(map(reference, key))

        def keys_in(how: str) -> DataFrame:
            return target.join(source, on, how).select(keys or [value_of(0).alias("none##")]).distinct()

        kinds = {clause.rows for clause in self._clauses}
        rows = {NOT_IN_SOURCE: keys_in("anti")._kept()} if NOT_IN_SOURCE in kinds else {}
        if kinds - {NOT_IN_SOURCE}:
            found = keys_in("semi")._kept()
            rows |= {MATCHED: found.join(source, on), NOT_MATCHED: source.join(found, on, "anti")}
        parts = []
        for number, clause in enumerate(self._clauses):
            left, applies = rows[clause.rows], clause.condition.eqNullSafe(True)
            absent = [value_of(None).cast(self._schema[each.name].dataType) for each in key]
            columns = [value_of(number).alias("clause")]
            columns += [each.alias(f"k{n}") for n, each in enumerate(absent if clause.rows == NOT_MATCHED else keys)]
            columns += [each.alias(f"v{n}") for n, each in enumerate(self._assigned(left, clause))]
            parts.append(left.filter(applies).select(columns))
            rows[clause.rows] = left.filter(~applies)
        return reduce(DataFrame.union, parts)._kept()

    def _once_for_each_key(self, changes: DataFrame, key_count: int) -> DataFrame:
        numbers = [number for number, clause in enumerate(self._clauses) if clause.rows == MATCHED]
        if not numbers:
            return changes
        is_matched = named("clause").isin(numbers)
        counts = changes.filter(is_matched).groupBy([f"k{n}" for n in range(key_count)]).count()
        if counts.filter("count > 1").isEmpty():
            return changes
        if len(numbers) > 1 or self._clauses[numbers[0]].values:
            raise PySparkException(
                "several rows of the source would change one "
                "row of the Delta table. Keep one for each key first, as with dropDuplicates().",
                "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
            )
        deletes = changes.filter(is_matched).dropDuplicates(changes.columns[: 1 + key_count])
        return changes.filter(~is_matched).union(deletes)

    def _check_lengths(self, table: Any, changes: Any) -> None:
        from millrace.host.lake.delta_rules import limited_columns, too_long

        for name, kind in limited_columns(table).items():
            if list(too_long(changes[f"v{self._schema.names.index(name)}"].combine_chunks(), kind)):
                raise PySparkException(f'a string is too long for column "{name}"', "EXCEED_LIMIT_LENGTH")

    def _apply(self, table: Any, changes: Any, key: list[str]) -> None:
        """IS NOT DISTINCT FROM is slow, so it is only for a key with nulls, or a nested one, on which = fails."""
        inserting = [number for number, clause in enumerate(self._clauses) if clause.rows == NOT_MATCHED]
        compute = require("pyarrow.compute")
        replacing = changes.filter(~compute.field("clause").isin(inserting or [-1]))
        tests = [f"s.clause <> {number}" for number in inserting]
        for n, name in enumerate(key):
            column = replacing[f"k{n}"]
            equals = "IS NOT DISTINCT FROM" if column.null_count or column.type.num_fields else "="
            tests.append(f"(t.{library_name(name)} {equals} s.k{n})")
        merger = table.merge(changes, " AND ".join(tests) or "true", source_alias="s", target_alias="t")
        for number, clause in enumerate(self._clauses):
            chosen = f"s.clause = {number}"
            values = {library_name(name): f"s.v{self._schema.names.index(name)}" for name in clause.values}
            if clause.rows == NOT_MATCHED:
                merger = merger.when_not_matched_insert(values, chosen)
            else:
                merger = merger.when_matched_update(values, chosen) if values else merger.when_matched_delete(chosen)
        merger.execute()

    def execute(self) -> None:
        """It raises if another commit has changed the rows that it read."""
        from millrace.host.lake import delta

        if not self._clauses:
            raise AnalysisException("a merge needs at least one clause", "DELTA_MERGE_MISSING_WHEN")
        if any(map(is_random, [self._on, *(clause.condition for clause in self._clauses)])):
            raise AnalysisException("a condition cannot be random", "DELTA_NON_DETERMINISTIC_FUNCTION_NOT_SUPPORTED")
        table = self._open()
        version = table.version()
        target = self._target(version)
        key = self._key_of(target)
        changes = self._once_for_each_key(self._changes(target, key), len(key))
        if changes.isEmpty():
            return
        with TemporaryDirectory() as directory:
            changes.write.parquet(directory, "append")
            stored = require("pyarrow.parquet").read_table(directory)
        self._check_lengths(table, stored)
        self._apply(table, stored, [each.name for each in key])
        delta.sync_from(path_of(self._path), version + 1)
