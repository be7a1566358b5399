"""A frame is a FROM clause. Each transformation wraps it in a query, which the engine analyzes at once."""

import itertools
import json
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from millrace import engine
from millrace.errors import AnalysisException, Partial, unsupported
from millrace.sql import functions, results, types
from millrace.sql.column import Column, call, column_of, columns_of, combine, flattened, joined, named, value_of
from millrace.sql.row import Row
from millrace.sql.statements import Needs, options_clause, script, string
from millrace.sql.types import quoted_name

if TYPE_CHECKING:
    from millrace.sql.group import GroupedData
    from millrace.sql.readwriter import DataFrameWriter
    from millrace.sql.session import SparkSession
    from millrace.sql.streaming.writer import DataStreamWriter

JOINS = {"inner": "INNER", "cross": "CROSS", "left": "LEFT", "right": "RIGHT", "full": "FULL", "outer": "FULL"}
JOINS |= {"semi": "LEFT SEMI", "leftsemi": "LEFT SEMI", "anti": "LEFT ANTI", "leftanti": "LEFT ANTI"}
JOINS |= {f"{side}outer": JOINS[side] for side in ("left", "right", "full")}
STAR = Column("*")
_numbers = itertools.count()


class DataFrame(Partial):
    _ALTERNATIVES = {
        "rdd": "Use a udf, or collect().",
        "mapInPandas": "Use pandas_udf.",
        "mapInArrow": "Use arrow_udf.",
        "foreach": "Use writeStream.foreach, or collect().",
        "sample": "Use filter(rand() < fraction).",
    }

    def __init__(
        self, session: "SparkSession", source: str, needs: Needs, parents: tuple["DataFrame", ...] = ()
    ) -> None:
        self.sparkSession, self._source, self._needs = session, source, needs
        self._number = next(_numbers)
        self._lineage: frozenset[int] = frozenset({self._number}).union(*(each._lineage for each in parents))
        self._streaming: bool = any(each._streaming for each in parents)
        self._alias = ""
        self._sides: dict[int, str] = {}  # Of a join: how to qualify the columns of each frame that went into it.
        self._conditions: list[str] = []  # Filters on a join, which keep its sides' names in reach.

    def _query(self, items: Column = STAR, rest: Column = Column(""), head: str = "SELECT") -> str:  # noqa: B008
        source = f"{self._source} AS {self._alias}" if self._alias else self._source
        where = " WHERE " + " AND ".join(self._conditions) if self._conditions else ""
        return f"{head} {items._in(self._sides)} FROM {source}{where} {rest._in(self._sides)}"

    def _derive(self, source: str, needs: Needs = frozenset(), *others: "DataFrame", alias: str = "") -> "DataFrame":
        frame = DataFrame(
            self.sparkSession, source, self._needs.union(needs, *(each._needs for each in others)), (self, *others)
        )
        frame._alias = alias
        return frame

    def _analyzed(self) -> "DataFrame":
        assert self.schema is not None
        return self

    def _select(self, items: list[Column], rest: Column = Column(""), head: str = "SELECT") -> "DataFrame":  # noqa: B008
        listed = joined([each._item() for each in items])
        alias = self._alias if any(each._sql.startswith("*") for each in items) else ""
        return self._derive(
            f"({self._query(listed, rest, head)})", listed._needs | rest._needs, alias=alias
        )._analyzed()

    def _script(self, *last: str) -> str:
        return script(self._needs, *last)

    def _by_position(self, form: str = "{}") -> str:
        """Its query, with the columns named c0, c1 and so on."""
        names = [f"c{number}" for number in range(len(self.schema))]
        items = ", ".join(f"{form.format(name)} AS {name}" for name in names)
        return f"SELECT {items} FROM ({self._query()}) AS results({', '.join(names)})"

    def _lines(self, form: str = "{}", rest: str = "") -> list[str]:
        if self._streaming:
            raise AnalysisException("a query on a stream is run with writeStream.start()")
        sink = f"CREATE TABLE sink USING console {options_clause(results.EXACT_TIMES)}"
        sql = self._script(sink, f"INSERT INTO sink {self._by_position(form)} {rest}")
        return engine.run("run", sql, *self.sparkSession._flags()).split("\n")[:-1]

    @cached_property
    def schema(self) -> Any:
        printed = engine.run("check", self._script(self._query()), "--schema", *self.sparkSession._flags())
        return types.from_json(json.loads(printed))

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    @property
    def isStreaming(self) -> bool:
        return self._streaming

    def __repr__(self) -> str:
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, list | tuple):
            return self.select(*item)
        return Column(f"\ud800{self._number}\ud800" + named(self.columns[item] if isinstance(item, int) else item)._sql)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name != "schema" and name in self.columns:
            return self[quoted_name(name)]
        return super().__getattr__(name)

    def select(self, *cols: Any) -> "DataFrame":
        return self._select(columns_of(cols))

    def selectExpr(self, *expr: str) -> "DataFrame":
        return self._select([Column(text) for text in flattened(expr)])

    def filter(self, condition: Column | str) -> "DataFrame":
        test = combine("({})", Column(condition) if isinstance(condition, str) else condition)
        frame = self._derive(self._source, test._needs, alias=self._alias)
        frame._sides, frame._conditions = self._sides, [*self._conditions, test._in(self._sides)]
        return frame._analyzed()

    where = filter

    def _reshaped(self, change: Callable[[str], Column | None], added: list[Column]) -> "DataFrame":
        """`change` gives what takes a column's place, or None to drop it."""
        if len(set(map(str.lower, self.columns))) < len(self.columns):
            unsupported("changing a frame whose column names repeat", "First select() the columns of each side.")
        frame = self._select([each for each in map(change, self.columns) if each is not None] + added)
        frame._alias = self._alias
        return frame

    def withColumns(self, colsMap: Mapping[str, Column]) -> "DataFrame":
        given = {name.lower(): column.alias(name) for name, column in colsMap.items()}
        added = [column for name, column in given.items() if name not in map(str.lower, self.columns)]
        if len(added) == len(given):
            return self._select([STAR, *added])
        return self._reshaped(lambda name: given.get(name.lower(), Column(quoted_name(name))), added)

    def withColumn(self, colName: str, col: Column) -> "DataFrame":
        return self.withColumns({colName: col})

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> "DataFrame":
        renamed = {old.lower(): new for old, new in colsMap.items()}
        return self.toDF(*(renamed.get(name.lower(), name) for name in self.columns))

    def withColumnRenamed(self, existing: str, new: str) -> "DataFrame":
        return self.withColumnsRenamed({existing: new})

    def toDF(self, *cols: str) -> "DataFrame":
        return self._derive(f"(SELECT * FROM ({self._query()}) AS t({', '.join(map(quoted_name, cols))}))")._analyzed()

    def drop(self, *cols: Any) -> "DataFrame":
        known = set(map(str.lower, self.columns))
        names = {each.lower() for each in cols if isinstance(each, str)} & known
        columns = [each for each in cols if isinstance(each, Column)]
        frame = self._select([combine("* EXCEPT ({})", joined(columns))]) if columns else self
        kept = [(number, name) for number, name in enumerate(frame.columns) if name.lower() not in names]
        items = ", ".join(f"c{number} AS {quoted_name(name)}" for number, name in kept)
        return (
            frame._derive(f"(SELECT {items} FROM ({frame._by_position()}))", alias=self._alias)._analyzed()
            if names
            else frame
        )

    def alias(self, alias: str) -> "DataFrame":
        return self._derive(f"({self._query()})", alias=quoted_name(alias))

    def withWatermark(self, eventTime: str, delayThreshold: str) -> "DataFrame":
        delay = f"INTERVAL {string(delayThreshold)}"
        source = f"(SELECT * FROM ({self._query()}) WATERMARK {named(eventTime)._sql} DELAY OF {delay})"
        return self._derive(source, alias=self._alias)._analyzed()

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

    def _side(self, others: frozenset[int]) -> tuple[str, dict[int, str]]:
        """As one side of a join. A frame that went into both sides belongs to the side that it is."""
        if self._sides and not self._conditions:
            return f"({self._source})", self._sides
        alias = self._alias or f"side_{next(_numbers)}"
        return f"({self._query()}) AS {alias}", dict.fromkeys(self._lineage - others | {self._number}, f"{alias}.")

    def join(self, other: "DataFrame", on: Any = None, how: str = "inner") -> "DataFrame":
        kind = JOINS.get((how or "inner").lower().replace("_", ""))
        if not kind:
            raise AnalysisException(f"there is no join {how!r}: the kinds are {', '.join(JOINS)}")
        (left, left_sides), (right, right_sides) = self._side(other._lineage), other._side(self._lineage)
        keys, sides = flattened((on,)) if on is not None else [], {**right_sides, **left_sides}
        if keys and isinstance(keys[0], str):
            condition = Column(f"USING ({', '.join(map(quoted_name, keys))})")
        else:
            condition = combine("ON {}", joined(keys, " AND ")) if keys else Column("")
        frame = self._derive(f"{left} {kind} JOIN {right} {condition._in(sides)}", condition._needs, other)
        frame._sides = sides
        return frame._analyzed()

    def crossJoin(self, other: "DataFrame") -> "DataFrame":
        return self.join(other, how="cross")

    def _set_operation(self, operation: str, other: "DataFrame") -> "DataFrame":
        return self._derive(f"(({self._query()}) {operation} ({other._query()}))", frozenset(), other)._analyzed()

    def union(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("UNION ALL", other)

    unionAll = union

    def intersect(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("INTERSECT", other)

    def subtract(self, other: "DataFrame") -> "DataFrame":
        return self._set_operation("EXCEPT", other)

    def unionByName(self, other: "DataFrame", allowMissingColumns: bool = False) -> "DataFrame":
        names = list({name.lower(): name for name in self.columns + other.columns}.values())

        def aligned(frame: DataFrame) -> DataFrame:
            has = set(map(str.lower, frame.columns if allowMissingColumns else names))
            return frame.select(
                [quoted_name(name) if name.lower() in has else value_of(None).alias(name) for name in names]
            )

        return aligned(self).union(aligned(other))

    def distinct(self) -> "DataFrame":
        return self._select([STAR], head="SELECT DISTINCT")

    def _distinct_on(self, subset: list[str] | None, how: str) -> "DataFrame":
        keys = ", ".join(map(quoted_name, self.columns if subset is None else subset))
        return self._select([STAR], head=f"SELECT DISTINCT ON ({keys}) {how}")

    def dropDuplicates(self, subset: list[str] | None = None) -> "DataFrame":
        return self.distinct() if subset is None else self._distinct_on(subset, "")

    drop_duplicates = dropDuplicates

    def dropDuplicatesWithinWatermark(self, subset: list[str] | None = None) -> "DataFrame":
        return self._distinct_on(subset, "WITHIN WATERMARK")

    def orderBy(self, *cols: Any, ascending: Any = True) -> "DataFrame":
        keys = columns_of(cols)
        directions = ascending if isinstance(ascending, list) else [ascending] * len(keys)
        ordered = [(key if rises else key.desc())._key() for key, rises in zip(keys, directions, strict=True)]
        return self._select([STAR], combine("ORDER BY {}", joined(ordered)))

    sort = orderBy

    def limit(self, num: int) -> "DataFrame":
        return self._select([STAR], Column(f"LIMIT {num:d}"))

    def dropna(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> "DataFrame":
        names = flattened((subset,)) if subset else self.columns
        absent = [self._is_absent(name).cast("int") for name in names]
        allowed = len(names) - (thresh if thresh is not None else len(names) if how == "any" else 1)
        return self.filter(combine("({})", joined(absent, " + ")) <= allowed)

    def _is_absent(self, name: str) -> Column:
        column = Column(quoted_name(name))
        return column.isNull() | column.isNaN() if dict(self.dtypes)[name] in ("float", "double") else column.isNull()

    def fillna(self, value: Any, subset: Any = None) -> "DataFrame":
        def suits(kind: types.DataType) -> bool:
            numbers = (types.IntegralType, types.FloatType, types.DoubleType, types.DecimalType)
            return isinstance(kind, {bool: types.BooleanType, str: types.StringType}.get(type(value), numbers))

        names = flattened((subset,)) if subset else self.columns
        fills = (
            value if isinstance(value, dict) else {name: value for name in names if suits(self.schema[name].dataType)}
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
        return type("DataFrameNaFunctions", (Partial,), {"fill": self.fillna, "drop": self.dropna})()

    def transform(self, func: Callable[..., "DataFrame"], *args: Any, **kwargs: Any) -> "DataFrame":
        return func(self, *args, **kwargs)

    def cache(self, *ignored: object, **more: object) -> "DataFrame":
        """These change where Spark keeps rows, and never which."""
        return self

    persist = unpersist = repartition = coalesce = hint = cache

    def createOrReplaceTempView(self, name: str) -> None:
        self.sparkSession._define(f"VIEW {quoted_name(name)} AS {self._query()}", self)

    createTempView = createOrReplaceTempView

    def collect(self) -> list[Row]:
        return [results.row_from(line, self.schema) for line in self._lines()]

    def take(self, num: int) -> list[Row]:
        return [results.row_from(line, self.schema) for line in self._lines(rest=f"LIMIT {num:d}")]

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    def head(self, n: int | None = None) -> Any:
        return self.first() if n is None else self.take(n)

    def count(self) -> int:
        return int(self.agg(functions.expr("count(*)")).collect()[0][0])

    def isEmpty(self) -> bool:
        return not self.take(1)

    def toPandas(self) -> Any:
        return import_module("pandas").DataFrame.from_records(self.collect(), columns=self.columns)

    def show(self, n: int = 20, truncate: bool | int = True) -> None:
        lines = self._lines("CAST({} AS STRING)", f"LIMIT {n + 1:d}")
        print(results.table(self.columns, lines, n, results.truncation(truncate)))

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

    def explain(self, *ignored: object) -> None:
        print(engine.run("check", self._script(self._query()), *self.sparkSession._flags()))

    @property
    def write(self) -> "DataFrameWriter":
        from millrace.sql.readwriter import DataFrameWriter

        return DataFrameWriter(self)

    @property
    def writeStream(self) -> "DataStreamWriter":
        from millrace.sql.streaming.writer import DataStreamWriter

        return DataStreamWriter(self)
