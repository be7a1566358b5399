"""What follows groupBy."""

from typing import Any

from millrace.errors import Partial
from millrace.sql import steps, types
from millrace.sql.column import Column, call, columns_of, combine, flattened, joined, named
from millrace.sql.dataframe import DataFrame
from millrace.sql.statements import declare
from millrace.sql.tokens import without_frames
from millrace.sql.types import quoted_name
from millrace.sql.udf import definition, table_of

NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType, types.DecimalType)


def of_numbers(function: str) -> Any:
    def aggregate(self: "GroupedData", *cols: str) -> DataFrame:
        names = cols or [quoted_name(field.name) for field in self._frame.schema if isinstance(field.dataType, NUMBERS)]
        return self.agg([call(function, named(name)) for name in names])

    return aggregate


class GroupedData(Partial):
    _ALTERNATIVES = {
        "pivot": "Aggregate with sum(when(condition, value)) for each column.",
        "applyInPandas": "Use transformWithState, or the built-in aggregates.",
        "applyInPandasWithState": "Use transformWithState.",
        "transformWithStateInPandas": "Use transformWithState, whose processor gets Rows.",
    }

    def __init__(self, frame: DataFrame, keys: list[Column]) -> None:
        self._frame, self._keys, self._form = frame, keys, "{}"

    def _as(self, form: str) -> "GroupedData":
        self._form = form
        return self

    def agg(self, *exprs: Any) -> DataFrame:
        aggregates = flattened(exprs)
        if len(exprs) == 1 and isinstance(exprs[0], dict):
            aggregates = [call("avg" if how == "mean" else how, named(name)) for name, how in exprs[0].items()]
        grouping = combine(f"GROUP BY {self._form}", joined(self._keys)) if self._keys else Column("")
        return self._frame._derive(
            steps.selected(self._frame._relation, columns_of((self._keys + aggregates,)), grouping)
        )

    def count(self) -> DataFrame:
        return self.agg(Column("count(1)").alias("count"))

    sum, min, max, avg, mean = map(of_numbers, ("sum", "min", "max", "avg", "avg"))

    def _table_argument(self) -> Column:
        """A key that is computed becomes a column, as in Spark."""
        computed = [key for key in self._keys if key._names]
        frame = self._frame.withColumns({key._names[0]: key for key in computed}) if computed else self._frame
        keys = ", ".join(quoted_name(key._names[0]) if key._names else without_frames(key._sql) for key in self._keys)
        return combine("TABLE({}) PARTITION BY ({})", frame._query(), Column(keys))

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
        function = declare("FUNCTION", f"{type(statefulProcessor).__name__}_processor", text)
        called = call(function.name, *tables)
        return self._frame.sparkSession._frame(called._sql, called._needs | {function}, self._frame._streaming)
