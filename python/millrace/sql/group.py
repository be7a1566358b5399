"""What follows groupBy."""

from typing import Any

from millrace.errors import Partial
from millrace.host.site import parse_struct
from millrace.sql import pandas_frames, steps, types
from millrace.sql.column import Column, call, columns_of, combine, flattened, joined, named
from millrace.sql.dataframe import DataFrame
from millrace.sql.statements import declare, literal
from millrace.sql.streaming.pandas_processors import Frames, GroupProcessor, PandasProcessor
from millrace.sql.tokens import names_in, without_frames
from millrace.sql.types import quoted_name
from millrace.sql.udf import definition, table_of

NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType, types.DecimalType)
TIME_MODES = {"NoTimeout": "none", "ProcessingTimeTimeout": "processingTime", "EventTimeTimeout": "eventTime"}


def of_numbers(function: str) -> Any:
    def aggregate(self: "GroupedData", *cols: str) -> DataFrame:
        names = cols or [quoted_name(field.name) for field in self._frame.schema if isinstance(field.dataType, NUMBERS)]
        return self.agg([call(function, named(name)) for name in names])

    return aggregate


class GroupedData(Partial):
    def __init__(self, frame: DataFrame, keys: list[Column]) -> None:
        self._frame, self._keys, self._form = frame, keys, "{}"
        self._pivot: tuple[str, list[Any]] | None = None

    def _as(self, form: str) -> "GroupedData":
        self._form = form
        return self

    def pivot(self, pivot_col: str, values: list[Any] | None = None) -> "GroupedData":
        if values is None:
            values = [row[0] for row in self._frame.select(named(pivot_col).alias("v")).distinct().sort("v").collect()]
        pivoted = GroupedData(self._frame, self._keys)
        pivoted._pivot = pivot_col, values
        return pivoted

    def _pivoted(self, column: str, values: list[Any], aggregates: list[Column]) -> DataFrame:
        """PIVOT groups by the columns that it does not read, so it is given no others than the keys."""
        keys, listed = self._frame.select(self._keys).columns, joined([each._item() for each in aggregates])
        read = [quoted_name(name) for name in self._frame.columns if name.lower() in names_in(listed._sql)]
        frame = self._frame.select(
            *(key.alias(f"key#{number}") for number, key in enumerate(self._keys)), named(column).alias("pivot#"), *read
        )
        clause = f"PIVOT ({without_frames(listed._sql)} FOR `pivot#` IN ({', '.join(map(literal, values))}))"
        pivoted = frame._reshaped(Column(clause, listed._needs))
        return pivoted.toDF(*keys, *pivoted.columns[len(keys) :])

    def agg(self, *exprs: Any) -> DataFrame:
        aggregates = flattened(exprs)
        if len(exprs) == 1 and isinstance(exprs[0], dict):
            aggregates = [call("avg" if how == "mean" else how, named(name)) for name, how in exprs[0].items()]
        if self._pivot:
            return self._pivoted(*self._pivot, aggregates)
        grouping = combine(f"GROUP BY {self._form}", joined(self._keys)) if self._keys else Column("")
        return self._frame._derive(
            steps.selected(self._frame._relation, columns_of((self._keys + aggregates,)), grouping)
        )

    def count(self) -> DataFrame:
        return self.agg(Column("count(1)").alias("count"))

    sum, min, max, avg, mean = map(of_numbers, ("sum", "min", "max", "avg", "avg"))

    def applyInPandas(self, func: Any, schema: Any) -> DataFrame:
        return pandas_frames.applied(self._frame, self._keys, func, schema)

    def _keyed(self) -> DataFrame:
        """A key that is computed becomes a column, as in Spark."""
        computed = [key for key in self._keys if key._names]
        return self._frame.withColumns({key._names[0]: key for key in computed}) if computed else self._frame

    def _table_argument(self) -> Column:
        keys = ", ".join(quoted_name(key._names[0]) if key._names else without_frames(key._sql) for key in self._keys)
        return combine("TABLE({}) PARTITION BY ({})", self._keyed()._query(), Column(keys))

    def transformWithState(
        self,
        statefulProcessor: object,
        outputStructType: Any,
        outputMode: str,
        timeMode: str,
        initialState: "GroupedData | None" = None,
        eventTimeColumnName: str = "",
    ) -> DataFrame:
        tables = [self._table_argument(), *([initialState._table_argument()] if initialState else [])]
        parameters = ", ".join(f"t{number} TABLE" for number in range(len(tables)))
        options: dict[str, object] = {"timeMode": timeMode, "eventTimeColumn": eventTimeColumnName or None}
        text = definition(statefulProcessor, parameters, table_of(outputStructType), options)
        users = statefulProcessor.processor if isinstance(statefulProcessor, PandasProcessor) else statefulProcessor
        function = declare("FUNCTION", f"{type(users).__name__}_processor", text)
        called = call(function.name, *tables)
        return self._frame.sparkSession._frame(called._sql, called._needs | {function}, self._frame._streaming)

    def _frames(self, schema: Any) -> Frames:
        return Frames(parse_struct(schema), str(self._frame.sparkSession.conf.get("spark.sql.session.timeZone")))

    def _key_schema(self) -> Any:
        return self._frame.select(self._keys).schema

    def transformWithStateInPandas(
        self,
        statefulProcessor: object,
        outputStructType: Any,
        outputMode: str,
        timeMode: str,
        initialState: "GroupedData | None" = None,
        eventTimeColumnName: str = "",
    ) -> DataFrame:
        schemas = self._key_schema(), self._keyed().schema, (initialState or self)._keyed().schema, outputStructType
        processor = PandasProcessor(statefulProcessor, *map(self._frames, schemas))
        return self.transformWithState(
            processor, outputStructType, outputMode, timeMode, initialState, eventTimeColumnName
        )

    def applyInPandasWithState(
        self, func: Any, outputStructType: Any, stateStructType: Any, outputMode: str, timeoutConf: str
    ) -> DataFrame:
        if timeoutConf not in TIME_MODES:
            raise ValueError(f"timeoutConf must be one of {', '.join(TIME_MODES)}")
        schemas = self._key_schema(), self._keyed().schema, outputStructType
        processor = GroupProcessor(func, parse_struct(stateStructType), timeoutConf, *map(self._frames, schemas))
        return self.transformWithState(processor, outputStructType, outputMode, TIME_MODES[timeoutConf])
