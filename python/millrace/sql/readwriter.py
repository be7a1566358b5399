"""spark.read, spark.readStream and df.write."""

import re
import tempfile
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from millrace.errors import AnalysisException, Partial, unsupported
from millrace.host.lake.bucket import path_of
from millrace.sql import file_schemas, results, types
from millrace.sql.attributes import Attribute
from millrace.sql.column import Column, flattened
from millrace.sql.dataframe import DataFrame
from millrace.sql.options import FORMATS, for_engine, without_strays
from millrace.sql.paths import local_path
from millrace.sql.relation import Relation
from millrace.sql.statements import Statement, declare, option_text, options_clause, script, withdraw
from millrace.sql.stored import stored
from millrace.sql.tokens import INPUT_FILE
from millrace.sql.types import quoted_name

if TYPE_CHECKING:
    from millrace.sql.session import SparkSession

FILES = ("csv", "json", "text")
Self = TypeVar("Self", bound="Options")
PLACES = ("path", "subscribe", "subscribepattern", "assign", "streamname", "dbtable", "query")


class Options(Partial):
    _OTHERWISE = 'Use format("json"), "csv", "parquet", "delta", "jdbc" or "kafka".'

    def __init__(self) -> None:
        self._format = "parquet"
        self._options: dict[str, str] = {}

    def format(self: Self, source: str) -> Self:
        self._format = FORMATS.get(source.lower(), source.lower())
        return self

    def option(self: Self, key: str, value: object) -> Self:
        if value is not None:
            self._options[key.lower()] = option_text(value)
        return self

    def options(self: Self, **options: object) -> Self:
        for key, value in options.items():
            self.option(key, value)
        return self

    def _table_options(self, reading: bool = False) -> dict[str, str]:
        return for_engine(self._format, self._options, reading)


class DataFrameReader(Options):
    def __init__(self, session: "SparkSession", streaming: bool) -> None:
        super().__init__()
        self._session, self._streaming = session, streaming
        self._schema: Any = None

    def schema(self, schema: Any) -> "DataFrameReader":
        self._schema = types.parse(schema)
        return self

    def load(self, path: Any = None, format: str | None = None, schema: Any = None, **options: object) -> DataFrame:
        if isinstance(path, list):
            unsupported("a list of paths", "Give a directory or a pattern, or union() several frames.")
        self.format(format or self._format).options(path=path, **options)
        columns, given = types.parse(schema) if schema else self._schema, self._table_options(reading=True)
        if self._format in FILES:
            return self._files(columns, given)
        if self._format == "kafka" and not self._streaming:
            return self._topic_so_far(given)
        if self._format == "delta" and not columns:  # Or the table would be opened again to analyze each later step.
            columns = self._table(None, given).schema
            withdraw(*self._definition(None, given))
        return self._table(columns, given)

    def _definition(self, columns: Any, given: dict[str, str]) -> tuple[str, str]:
        place = next((given[key] for key in PLACES if key in given), "")
        name = f"{self._format}_{re.sub('[^0-9A-Za-z]+', '_', place)[-40:].strip('_')}_{zlib.crc32(place.encode()):08x}"
        listed = f"({columns.toDDL()})" if isinstance(columns, types.StructType) else ""
        return name, f"{listed} USING {quoted_name(self._format)} {options_clause(given)}"

    def _table(self, columns: Any, given: dict[str, str]) -> DataFrame:
        def attempt() -> DataFrame:
            name, definition = self._definition(columns, given)
            table = declare("TABLE", name, definition)
            try:
                return self._session._frame(self._from(table), frozenset({table}), self._streaming)
            except AnalysisException:
                withdraw(name, definition)
                raise

        return without_strays(self._format, given, attempt, reading=True)

    def _from(self, table: Statement) -> str:
        return f"{'STREAM ' * self._streaming}{table.name}"

    def _files(self, columns: Any, given: dict[str, str]) -> DataFrame:
        """A bad record gives nulls only if the job asks, by the mode or by a column for its text."""
        corrupt = given.pop("columnnameofcorruptrecord", "_corrupt_record")
        if self._format == "text":
            columns, corrupt = columns or types.parse("value STRING"), ""
        elif self._format == "json":
            given.setdefault("allowsinglequotes", "true")
        columns, partitions = file_schemas.columns_of(self._format, local_path(given.get("path", "")), columns, given)
        if partitions:
            given.setdefault("partitionby", ",".join(partitions))
        names, is_permissive = columns.names, False
        if corrupt:
            given.pop("inferschema", None)
            is_asked = "mode" in given or corrupt in names
            is_permissive = given.setdefault("mode", "PERMISSIVE").upper() == "PERMISSIVE" and is_asked
            if corrupt in names and columns[corrupt].dataType != types.StringType():
                raise AnalysisException(f'column "{corrupt}" must be a STRING', "INVALID_CORRUPT_RECORD_TYPE")
            columns = types.StructType([field for field in columns if field.name != corrupt])
            given |= {"columnnameofcorruptrecord": corrupt} if is_permissive else {}
        frame = self._table(columns, given)
        self._add_file_name(frame._relation, *self._definition(columns, given | {"pathcolumn": INPUT_FILE}))
        if frame.columns == names:
            return frame
        absent = Column("CAST(NULL AS STRING)").alias(corrupt)
        return frame.select([quoted_name(name) if name in frame.columns else absent for name in names])

    def _add_file_name(self, relation: Relation, name: str, definition: str) -> None:
        """As a hidden column. Only a query that uses it reads the table that has it."""

        def write(extra: list[Attribute]) -> Column:
            if not extra:
                return plain(extra)
            table = declare("TABLE", f"{name}_with_paths", definition)
            return Column(f"SELECT * FROM {self._from(table)}", frozenset({table}))

        plain, relation.write, relation.hidden = relation.write, write, [[Attribute(INPUT_FILE)]]

    def _topic_so_far(self, given: dict[str, str]) -> DataFrame:
        """The records that are there now, read as a stream that ends."""
        if given.pop("endingoffsets", "latest").lower() != "latest":
            unsupported("endingOffsets other than latest", "Filter the frame by its offset column.")
        given.setdefault("startingoffsets", "earliest")
        stream = DataFrameReader(self._session, streaming=True).format("kafka")._table(None, given)
        with tempfile.TemporaryDirectory(dir=self._session._directory.name) as checkpoint:
            flags = "--available-now", "--temporary", f"--checkpoint={checkpoint}"
            lines = self._session._run(stream._script(options=results.round_trip(stream.schema)), *flags).split("\n")[
                :-1
            ]
        return DataFrame(stored(self._session, stream._attributes, stream._relation.kinds, lines))

    def text(self, path: Any, **options: object) -> DataFrame:
        return self.load(path, "text", None, **options)

    def csv(self, path: Any, schema: Any = None, **options: object) -> DataFrame:
        return self.load(path, "csv", schema, **options)

    def json(self, path: Any, schema: Any = None, **options: object) -> DataFrame:
        return self.load(path, "json", schema, **options)

    def parquet(self, path: Any, **options: object) -> DataFrame:
        return self.load(path, "parquet", None, **options)

    def jdbc(
        self,
        url: str,
        table: str,
        *partitioning: object,
        properties: Mapping[str, object] | None = None,
        **more: object,
    ) -> DataFrame:
        """The table is read by one query, so how Spark would split it does not matter."""
        if more.get("predicates") or len(partitioning) > 4:
            unsupported("predicates", 'Use format("jdbc") with the option "query".')
        return self.load(None, "jdbc", None, **{**(properties or {}), "url": url, "dbtable": table})

    def table(self, tableName: str) -> DataFrame:
        return self._session.table(tableName)


class WriterOptions(Options):
    def partitionBy(self: Self, *cols: str | list[str]) -> Self:
        names = [name for each in cols for name in ([each] if isinstance(each, str) else each)]
        return self.option("partitionBy", ",".join(names))

    def option(self: Self, key: str, value: object) -> Self:
        is_listed = key.lower() == "partitionby" and isinstance(value, list | tuple)
        return Options.option(self, key, ",".join(flattened((value,))) if is_listed else value)


class DataFrameWriter(WriterOptions):
    def __init__(self, frame: DataFrame) -> None:
        super().__init__()
        self._frame, self._mode = frame, "error"

    def mode(self, saveMode: str | None) -> "DataFrameWriter":
        self._mode = (saveMode or self._mode).lower()
        if self._mode not in ("append", "overwrite", "ignore", "error", "errorifexists", "default"):
            raise AnalysisException(f'unknown save mode "{saveMode}": use append, overwrite, ignore or error')
        return self

    def save(self, path: Any = None, format: str | None = None, mode: str | None = None, **options: object) -> None:
        self.format(format or self._format).mode(mode).options(path=path, **options)
        if self._frame.isStreaming:
            raise AnalysisException("a stream is written with writeStream")
        if self._format == "console":
            truncate = results.truncation(self._options.get("truncate", True))
            self._frame.show(int(self._options.get("numrows", 20)), truncate)
            return
        if self._mode not in ("append", "overwrite") and path_of(local_path(self._options.get("path", "\0"))).exists():
            if self._mode == "ignore":
                return
            raise AnalysisException(f'{self._options["path"]} exists: set mode("overwrite")', "PATH_ALREADY_EXISTS")
        must_be_new = self._format == "jdbc" and self._mode not in ("append", "overwrite")
        self._options.pop("checkpointlocation", None)
        given = self._table_options() | ({"errorIfExists": "true"} if must_be_new else {})
        sink = f"CREATE TABLE sink USING {quoted_name(self._format)}"
        query = self._frame._query()
        insert = f"INSERT {'OVERWRITE' if self._mode == 'overwrite' else 'INTO'} sink {query._sql}"
        try:
            run = self._frame.sparkSession._run
            without_strays(
                self._format, given, lambda: run(script(query._needs, f"{sink} {options_clause(given)}", insert))
            )
        except AnalysisException as error:
            if self._mode != "ignore" or error.getCondition() != "TABLE_OR_VIEW_ALREADY_EXISTS":
                raise

    def jdbc(
        self, url: str, table: str, mode: str | None = None, properties: Mapping[str, object] | None = None
    ) -> None:
        self.save(None, "jdbc", mode, **{**(properties or {}), "url": url, "dbtable": table})

    def csv(self, path: Any, mode: str | None = None, **options: object) -> None:
        self.save(path, "csv", mode, **options)

    def json(self, path: Any, mode: str | None = None, **options: object) -> None:
        self.save(path, "json", mode, **options)

    def parquet(self, path: Any, mode: str | None = None, **options: object) -> None:
        self.save(path, "parquet", mode, **options)
