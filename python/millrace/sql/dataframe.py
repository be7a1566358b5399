"""PySpark's DataFrame: its transformations as steps, and its actions."""

import random
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from millrace import engine
from millrace.errors import AnalysisException, Partial, unsupported
from millrace.sql import functions, results, steps, types
from millrace.sql.attributes import Attribute, Resolver, ambiguous, reference_to
from millrace.sql.collected import Collected
from millrace.sql.column import Column, call, column_of, columns_of, combine, flattened, joined, named, value_of
from millrace.sql.observation import Observation, Observed, marker_of
from millrace.sql.relation import NOTHING, Relation
from millrace.sql.row import Row
from millrace.sql.statements import next_order, options_clause, script, string
from millrace.sql.stored import in_file
from millrace.sql.tokens import ROW_NUMBER, as_expression, parts_of, tokens_of
from millrace.sql.types import quoted_name

if TYPE_CHECKING:
    from millrace.sql.group import GroupedData
    from millrace.sql.readwriter import DataFrameWriter
    from millrace.sql.streaming.writer import DataStreamWriter

JOINS = {"inner": "INNER", "cross": "CROSS", "left": "LEFT", "right": "RIGHT", "full": "FULL", "outer": "FULL"}
JOINS |= {"semi": "LEFT SEMI", "leftsemi": "LEFT SEMI", "anti": "LEFT ANTI", "leftanti": "LEFT ANTI"}
JOINS |= {f"{side}outer": JOINS[side] for side in ("left", "right", "full")}
RANDOM = ("uuid", "rand", "randn", "random", "randstr", "uniform", "shuffle", "aes_encrypt")
VOLATILE = re.compile(rf"(?i)\b({'|'.join(RANDOM)}|now|unix_timestamp|current_\w+)\b|LANGUAGE PYTHON|USING `?jdbc")


def reference(attribute: Attribute) -> Column:
    return reference_to([attribute], quoted_name(attribute.name))


def suits(value: Any, kind: types.DataType) -> bool:
    """Whether fillna and replace apply the value to a column of that type."""
    numbers = (types.IntegralType, types.FloatType, types.DoubleType, types.DecimalType)
    return isinstance(kind, {bool: types.BooleanType, str: types.StringType}.get(type(value), numbers))


def without_zones(kind: types.DataType) -> types.DataType:
    """With TIMESTAMP_NTZ for each TIMESTAMP. A cast between the two goes by the session's zone, as pandas' times do."""
    if isinstance(kind, types.StructType):
        return types.StructType([types.StructField(each.name, without_zones(each.dataType)) for each in kind])
    if isinstance(kind, types.ArrayType):
        return types.ArrayType(without_zones(kind.elementType))
    if isinstance(kind, types.MapType):
        return types.MapType(without_zones(kind.keyType), without_zones(kind.valueType))
    return types.TimestampNTZType() if isinstance(kind, types.TimestampType) else kind


class DataFrame(Partial):
    _ALTERNATIVES = {
        "mapInArrow": "Use arrow_udf.",
        "createOrReplaceGlobalTempView": "Use createOrReplaceTempView. A batch's views are in batch.sparkSession.",
    }

    def __init__(self, relation: Relation, streaming: bool = False) -> None:
        self.sparkSession, self._relation, self._streaming = relation.session, relation, streaming
        self._attributes = relation.attributes
        self._collected: list[str] | None = None

    def _derive(self, relation: Relation, *others: "DataFrame") -> "DataFrame":
        return DataFrame(relation, any(each._streaming for each in (self, *others)))

    def _query(self) -> Column:
        return self._relation.query(self.columns)

    def _by_position(self, form: str = "{}") -> Column:
        """Its query, with the columns named c0, c1 and so on."""
        return self._relation.query([f"c{number}" for number in range(len(self.columns))], form)

    def _script(self, form: str = "{}", rest: str = "", options: Mapping[str, str] = results.EXACT_TIMES) -> str:
        sink, query = f"CREATE TABLE sink USING console {options_clause(options)}", self._by_position(form)
        return script(query._needs, sink, f"INSERT INTO sink {query._sql} {rest}")

    def _lines_of(self, sql: str) -> list[str]:
        if self._streaming:
            raise AnalysisException("a query on a stream is run with writeStream.start()")
        return self.sparkSession._run(sql).split("\n")[:-1]

    def _lines(self, form: str = "{}", rest: str = "") -> list[str]:
        return self._lines_of(self._script(form, rest))

    def _as_strings(self, limit: int) -> list[str]:
        return self._lines("CAST({} AS STRING)", f"LIMIT {limit:d}")

    @cached_property
    def schema(self) -> Any:
        return types.StructType(list(map(types.StructField, self.columns, self._relation.kinds)))

    @property
    def columns(self) -> list[str]:
        return [each.name for each in self._attributes]

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    @property
    def isStreaming(self) -> bool:
        return self._streaming

    @property
    def _jdf(self) -> Any:
        """Older jobs reach a batch's session through it."""
        return SimpleNamespace(sparkSession=lambda: self.sparkSession)

    def __repr__(self) -> str:
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, list | tuple):
            return self.select(*item)
        if isinstance(item, int):
            return reference(self._attributes[item])
        found, fields = Resolver(self._attributes, [self._relation.using_keys]).find(named(item)._sql)
        if found and not fields and item.endswith("*"):
            return reference_to(found, "*")
        if len(found) > 1:
            raise ambiguous(item)
        if not found:
            self.select(item)  # It raises, unless the source has such a column that * leaves out.
            return named(item)
        return reference_to(
            found, ".".join("*" if part == "*" else quoted_name(part) for part in (found[0].name, *fields))
        )

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self.columns:
            return self[quoted_name(name)]
        return super().__getattr__(name)

    def select(self, *cols: Any) -> "DataFrame":
        columns = columns_of(cols)
        if self._streaming and any(ROW_NUMBER in each._sql for each in columns):
            raise AnalysisException(
                "monotonically_increasing_id() is not supported on a stream, as in Spark: use uuid()"
            )
        return self._derive(steps.selected(self._relation, columns))

    def selectExpr(self, *expr: str) -> "DataFrame":
        return self.select([Column(as_expression(text)) for text in flattened(expr)])

    def filter(self, condition: Column | str) -> "DataFrame":
        test = Column(as_expression(condition)) if isinstance(condition, str) else condition
        return self._derive(steps.filtered(self._relation, test))

    where = filter

    def withColumns(self, colsMap: Mapping[str, Column]) -> "DataFrame":
        given = {name.lower(): column.alias(name) for name, column in colsMap.items()}
        added = [column for name, column in given.items() if name not in map(str.lower, self.columns)]
        return self.select([given.get(each.name.lower(), reference(each)) for each in self._attributes] + added)

    def withColumn(self, colName: str, col: Column) -> "DataFrame":
        return self.withColumns({colName: col})

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> "DataFrame":
        names = {old.lower(): new for old, new in colsMap.items()}
        columns = [(reference(each), names.get(each.name.lower())) for each in self._attributes]
        return self.select([column if name is None else column.alias(name) for column, name in columns])

    def withColumnRenamed(self, existing: str, new: str) -> "DataFrame":
        return self.withColumnsRenamed({existing: new})

    def toDF(self, *cols: str) -> "DataFrame":
        if len(cols) != len(self._attributes):
            raise AnalysisException(f"toDF() names {len(cols)} columns, but the frame has {len(self._attributes)}")
        return self.select([reference(each).alias(name) for each, name in zip(self._attributes, cols, strict=True)])

    def drop(self, *cols: Any) -> "DataFrame":
        """What the frame does not have is passed over."""
        names, dropped = {each.lower() for each in cols if isinstance(each, str)}, list[Attribute]()
        resolver = Resolver(self._attributes, self._relation.hidden)
        for column in (each for each in cols if isinstance(each, Column)):
            try:
                dropped += resolver.whole(column)
            except AnalysisException as error:
                if error.getCondition() != "MISSING_ATTRIBUTES":
                    raise
        kept = [each for each in self._attributes if each not in dropped and each.name.lower() not in names]
        return self.select(list(map(reference, kept)))

    def alias(self, alias: str) -> "DataFrame":
        attributes = [Attribute(each.name, alias, each) for each in self._attributes]
        return self._derive(steps.renamed(self._relation, attributes))

    def withWatermark(self, eventTime: str, delayThreshold: str) -> "DataFrame":
        time = Resolver(self._attributes, []).bind(named(eventTime))
        clause = combine("WATERMARK {} DELAY OF INTERVAL {}", time, Column(string(delayThreshold)))
        return self._derive(steps.with_clause(self._relation, rest=clause))

    def groupBy(self, *cols: Any) -> "GroupedData":
        from millrace.sql.group import GroupedData

        return GroupedData(self, columns_of(cols))

    groupby = groupBy

    def rollup(self, *cols: Any) -> "GroupedData":
        return self.groupBy(*cols)._as("ROLLUP ({})")

    def cube(self, *cols: Any) -> "GroupedData":
        return self.groupBy(*cols)._as("CUBE ({})")

    def agg(self, *exprs: Any) -> "DataFrame":
        return self.groupBy().agg(*exprs)

    def join(self, other: "DataFrame", on: Any = None, how: str = "inner") -> "DataFrame":
        kind = JOINS.get((how or "inner").lower().replace("_", ""))
        if not kind:
            raise AnalysisException(f"there is no join {how!r}: the kinds are {', '.join(JOINS)}")
        keys = flattened((on,)) if on is not None else []
        using = keys if keys and isinstance(keys[0], str) else []
        condition = combine("ON {}", joined(keys, " AND ")) if keys and not using else NOTHING
        return self._derive(steps.join_of(self._relation, kind, other._relation, using, condition), other)

    def crossJoin(self, other: "DataFrame") -> "DataFrame":
        return self.join(other, how="cross")

    def _set_operation(self, operation: str, other: "DataFrame") -> "DataFrame":
        return self._derive(steps.combined(self._relation, operation, other._relation), other)

    def union(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("UNION ALL", other)

    unionAll = union

    def intersect(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("INTERSECT", other)

    def subtract(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("EXCEPT", other)

    def intersectAll(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("INTERSECT ALL", other)

    def exceptAll(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("EXCEPT ALL", other)

    def _reshaped(self, clause: Column) -> "DataFrame":
        source = combine("(SELECT * FROM ({}) {})", self._query(), clause)
        return self.sparkSession._frame(source._sql, source._needs, self._streaming)

    def unpivot(self, ids: Any, values: Any, variableColumnName: str, valueColumnName: str) -> "DataFrame":
        kept = columns_of((ids,))
        others = list(map(quoted_name, self.drop(*kept).columns))
        frame = self.select(kept + columns_of((others if values is None else values,)))
        value, variable, *names = map(quoted_name, (valueColumnName, variableColumnName, *frame.columns[len(kept) :]))
        return frame._reshaped(Column(f"UNPIVOT INCLUDE NULLS ({value} FOR {variable} IN ({', '.join(names)}))"))

    melt = unpivot

    def sample(self, withReplacement: Any = None, fraction: Any = None, seed: int | None = None) -> "DataFrame":
        if isinstance(withReplacement, float):
            withReplacement, fraction, seed = False, withReplacement, seed if fraction is None else fraction
        if withReplacement:
            unsupported("sampling with replacement", "Sample without it.")
        if fraction is None or not 0 <= fraction <= 1:
            raise ValueError("sample() needs a fraction from 0 to 1")
        # As in Spark, the frame has the same rows each time that it is run.
        return self.filter(call("rand", value_of(random.getrandbits(31) if seed is None else seed)) < fraction)

    def unionByName(self, other: "DataFrame", allowMissingColumns: bool = False) -> "DataFrame":
        names = list({name.lower(): name for name in self.columns + other.columns}.values())

        def aligned(frame: DataFrame) -> DataFrame:
            has = set(map(str.lower, frame.columns if allowMissingColumns else names))
            return frame.select(
                [quoted_name(name) if name.lower() in has else value_of(None).alias(name) for name in names]
            )

        return aligned(self).union(aligned(other))

    def distinct(self) -> "DataFrame":
        relation = replace(self._relation, hidden=[], is_grouped=False)  # One more column would keep more rows.
        return self._derive(steps.with_clause(relation, head="SELECT DISTINCT"))

    def _distinct_on(self, subset: list[str] | None, how: str) -> "DataFrame":
        resolver, keys = Resolver(self._attributes, []), list[str]()
        for name in dict.fromkeys(self.columns) if subset is None else subset:
            keys += list(map(resolver.bound, resolver.find(quoted_name(name))[0])) or [quoted_name(name)]
        return self._derive(steps.with_clause(self._relation, head=f"SELECT DISTINCT ON ({', '.join(keys)}) {how}"))

    def dropDuplicates(self, subset: list[str] | None = None) -> "DataFrame":
        return self.distinct() if subset is None else self._distinct_on(subset, "")

    drop_duplicates = dropDuplicates

    def dropDuplicatesWithinWatermark(self, subset: list[str] | None = None) -> "DataFrame":
        return self._distinct_on(subset, "WITHIN WATERMARK")

    def orderBy(self, *cols: Any, ascending: Any = True) -> "DataFrame":
        keys = columns_of(cols)
        directions = ascending if isinstance(ascending, list) else [ascending] * len(keys)
        ordered = [key if rises else key.desc() for key, rises in zip(keys, directions, strict=True)]
        return self._derive(steps.ordered(self._relation, ordered))

    sort = sortWithinPartitions = orderBy

    def limit(self, num: int) -> "DataFrame":
        return self._derive(steps.with_clause(self._relation, rest=Column(f"LIMIT {num:d}")))

    def dropna(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> "DataFrame":
        names = flattened((subset,)) if subset else self.columns
        absent = [self._is_absent(name).cast("int") for name in names]
        allowed = len(names) - (thresh if thresh is not None else len(names) if how == "any" else 1)
        return self.filter(combine("({})", joined(absent, " + ")) <= allowed)

    def _is_absent(self, name: str) -> Column:
        column = Column(quoted_name(name))
        return column.isNull() | column.isNaN() if dict(self.dtypes)[name] in ("float", "double") else column.isNull()

    def fillna(self, value: Any, subset: Any = None) -> "DataFrame":
        names = flattened((subset,)) if subset else self.columns
        fills = (
            value
            if isinstance(value, dict)
            else {name: value for name in names if suits(value, self.schema[name].dataType)}
        )
        filled = {
            name: call(
                "if",
                self._is_absent(name),
                value_of(fill).cast(self.schema[name].dataType),
                column_of(quoted_name(name)),
            )
            for name, fill in fills.items()
        }
        return self.withColumns(filled)

    @property
    def na(self) -> Any:
        return type(
            "DataFrameNaFunctions", (Partial,), {"fill": self.fillna, "drop": self.dropna, "replace": self.replace}
        )()

    def transform(self, func: Callable[..., "DataFrame"], *args: Any, **kwargs: Any) -> "DataFrame":
        return func(self, *args, **kwargs)

    def replace(self, to_replace: Any, value: Any = ..., subset: Any = None) -> "DataFrame":
        if not isinstance(to_replace, dict):
            if value is ...:
                raise TypeError("replace() needs a value, unless to_replace is a dict")
            olds = flattened((to_replace,))
            news = value if isinstance(value, list | tuple) else [value] * len(olds)
            to_replace = dict(zip(olds, news, strict=True))
        replaced = {}
        for name in flattened((subset,)) if subset else self.columns:
            column, kind = column_of(quoted_name(name)), self.select(quoted_name(name)).schema[0].dataType
            cases = [
                combine("WHEN {} THEN {}", column == old, value_of(new).cast(kind))
                for old, new in to_replace.items()
                if suits(old, kind)
            ]
            if cases:
                replaced[name] = combine("(CASE {} ELSE {} END)", joined(cases, " "), column)
        return self.withColumns(replaced)

    def observe(self, observation: "Observation | str", *exprs: Column) -> "DataFrame":
        metrics = self.agg(*exprs)
        if isinstance(observation, Observation):
            if self._streaming:
                raise AnalysisException("an Observation is for a static frame: give a stream's metrics a name")
            observation._metrics = metrics
        if not isinstance(observation, str) or not self._streaming:
            return self
        read = {part.lower() for each in exprs for token in tokens_of(each._sql) for part in parts_of(token[0])}
        columns = [reference(each) for each in self._attributes if each.name.lower() in read]
        marker = marker_of(next_order())
        self.sparkSession._observed[marker] = Observed(observation, self.select(columns or [self[0]]), list(exprs))
        return self.filter(f"{marker} IS NOT NULL")

    def _kept(self) -> "DataFrame":
        """A frame of the same columns, with the rows that this one gives now."""
        session, query = self.sparkSession, self._by_position()
        path = session._new_file("rows")
        sink = f"CREATE TABLE sink USING batches {options_clause({'path': path})}"
        session._run(script(query._needs, sink, f"INSERT INTO sink {query._sql}"))
        return DataFrame(in_file(session, self._attributes, self._relation.kinds, path))

    def cache(self, storageLevel: object = None, eager: bool = True) -> "DataFrame":
        """A static frame that might give other rows the next time is run now, and keeps those that it gave."""
        if not self._streaming and VOLATILE.search(self._script()):
            self._relation = self._kept()._relation
        return self

    persist = checkpoint = localCheckpoint = cache

    def hint(self, *ignored: object, **more: object) -> "DataFrame":
        """These change where Spark keeps rows, and never which."""
        return self

    unpersist = repartition = repartitionByRange = coalesce = hint

    def createOrReplaceTempView(self, name: str) -> None:
        query = self._query()
        self.sparkSession._define("VIEW", name, f"AS {query._sql}", query._needs)

    createTempView = registerTempTable = createOrReplaceTempView

    def collect(self) -> list[Row]:
        sql = self._script()
        lines = self._lines_of(sql) if self._collected is None else self._collected
        # Spark plans a frame's own collect() once, and that plan holds a memory sink's rows.
        if self.sparkSession._memory_sinks_in(sql):
            self._collected = lines
        return [results.row_from(line, self.schema) for line in lines]

    def take(self, num: int) -> list[Row]:
        return [results.row_from(line, self.schema) for line in self._lines(rest=f"LIMIT {num:d}")]

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    def head(self, n: int | None = None) -> Any:
        return self.first() if n is None else self.take(n)

    def tail(self, num: int) -> list[Row]:
        return self.collect()[-num:] if num else []

    def count(self) -> int:
        return int(self.agg(functions.expr("count(*)")).collect()[0][0])

    def isEmpty(self) -> bool:
        return not self.take(1)

    @property
    def rdd(self) -> Collected:
        return Collected(self.collect)

    def toJSON(self, use_unicode: bool = True) -> Collected:
        return self.select(functions.to_json(functions.struct("*"))).rdd.map(lambda row: row[0])

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Row]:
        return iter(self.collect())

    def foreach(self, f: Callable[[Row], object]) -> None:
        self.rdd.foreach(f)

    def foreachPartition(self, f: Callable[[Iterator[Row]], object]) -> None:
        self.rdd.foreachPartition(f)

    def toPandas(self) -> Any:
        columns = [
            reference(each) if without_zones(kind)._sql() == kind._sql() else reference(each).cast(without_zones(kind))
            for each, kind in zip(self._attributes, self._relation.kinds, strict=True)
        ]
        return import_module("pandas").DataFrame.from_records(self.select(columns).collect(), columns=self.columns)

    def mapInPandas(self, func: Any, schema: Any) -> "DataFrame":
        from millrace.sql import pandas_frames

        return pandas_frames.mapped(self, func, schema)

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        print(results.table(self.columns, self._as_strings(n + 1), n, results.truncation(truncate), vertical))

    def printSchema(self) -> None:
        def describe(name: str, kind: types.DataType, depth: int) -> None:
            shown = kind.simpleString() if isinstance(kind, types.DecimalType) else kind.typeName()
            print(f"{' |   ' * depth} |-- {name}: {shown} (nullable = true)")
            for field in getattr(kind, "fields", ()):
                describe(field.name, field.dataType, depth + 1)
            for part in ("element", "key", "value"):
                if hasattr(kind, f"{part}Type"):
                    describe(part, getattr(kind, f"{part}Type"), depth + 1)

        print("root")
        for field in self.schema:
            describe(field.name, field.dataType, 0)
        print()

    def explain(self, *ignored: object, **more: object) -> None:
        query = self._query()
        try:
            print(engine.run("check", script(query._needs, query._sql), *self.sparkSession._flags()))
        except AnalysisException:  # A sorted stream, say, has a plan only in complete mode.
            sink = "CREATE TABLE sink USING console OPTIONS ('outputMode' = 'complete')"
            sql = script(query._needs, sink, f"INSERT INTO sink {query._sql}")
            print(engine.run("check", sql, *self.sparkSession._flags()))

    @property
    def write(self) -> "DataFrameWriter":
        from millrace.sql.readwriter import DataFrameWriter

        return DataFrameWriter(self)

    @property
    def writeStream(self) -> "DataStreamWriter":
        from millrace.sql.streaming.writer import DataStreamWriter

        return DataStreamWriter(self)
