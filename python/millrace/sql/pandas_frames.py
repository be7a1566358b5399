"""mapInPandas and applyInPandas. They take a static frame, such as a batch, and run at once in the job's process."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

from millrace.errors import unsupported
from millrace.host.batch import arrow_type
from millrace.host.site import parse_struct
from millrace.sql import functions, types
from millrace.sql.attributes import Attribute
from millrace.sql.column import Column
from millrace.sql.dataframe import DataFrame
from millrace.sql.stored import in_file
from millrace.sql.streaming.pandas_processors import Frames

ROWS_PER_FRAME = "spark.sql.execution.arrow.maxRecordsPerBatch"


def converter(frame: DataFrame, schema: Any) -> Frames:
    if frame.isStreaming:
        unsupported("a function of pandas frames on a stream", "Call it on each batch, in foreachBatch.")
    return Frames(parse_struct(schema), str(frame.sparkSession.conf.get("spark.sql.session.timeZone")))


def frame_of(given: DataFrame, schema: Any, results: Iterable[Any]) -> DataFrame:
    result, session, arrow = converter(given, schema), given.sparkSession, import_module("pyarrow")
    kinds = [field.dataType for field in result.schema]
    by_position = types.StructType([types.StructField(f"c{number}", kind) for number, kind in enumerate(kinds)])
    rows, path = arrow.array(result.rows(results), arrow_type(by_position, "UTC")), session._new_file("rows")
    import_module("pyarrow.parquet").write_table(arrow.table(rows.flatten(), by_position.names), path)
    return DataFrame(in_file(session, list(map(Attribute, result.schema.names)), kinds, path, "parquet"))._kept()


def mapped(frame: DataFrame, function: Callable[..., Any], schema: Any) -> DataFrame:
    given, rows = converter(frame, frame.schema), frame.collect()
    size = max(int(frame.sparkSession.conf.get(ROWS_PER_FRAME, None) or 10_000), 0) or len(rows) + 1
    return frame_of(frame, schema, function(given.of(rows[at : at + size]) for at in range(0, len(rows), size)))


def applied(frame: DataFrame, keys: list[Column], function: Callable[..., Any], schema: Any) -> DataFrame:
    given, key_schema = converter(frame, frame.schema), frame.select(keys or [functions.lit(0)]).schema
    groups = frame.groupBy(keys).agg(functions.collect_list(functions.struct("*"))).collect()
    takes_key = len(inspect.getfullargspec(function).args) == 2

    def results() -> Iterator[Any]:
        for *key, rows in filter(lambda group: group[-1], groups):
            cells = converter(frame, key_schema).key(key) if keys else ()
            yield function(*[cells] * takes_key, given.of(rows))

    return frame_of(frame, schema, results())
