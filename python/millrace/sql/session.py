"""SparkSession."""

import inspect
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from millrace.conf import SparkConf
from millrace.errors import AnalysisException, Partial, unsupported
from millrace.sql import inference, results, tokens, types
from millrace.sql.column import Column, value_of
from millrace.sql.dataframe import DataFrame
from millrace.sql.readwriter import DataFrameReader
from millrace.sql.relation import Relation, own_name, schema_of
from millrace.sql.statements import (
    Needs,
    Statement,
    declare,
    literal,
    next_order,
    option_text,
    options_clause,
    reserve,
    string,
)
from millrace.sql.streaming.query import StreamingQueryManager
from millrace.sql.types import quoted_name
from millrace.sql.udf import UserDefinedFunction

SPARKS_SETTINGS = ("spark.sql.session.timeZone", "spark.sql.ansi.enabled")
OWN_PREFIX = "spark.millrace."


def local_zone() -> str:
    return os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2] or "UTC"


class RuntimeConfig(dict[str, Any]):
    def set(self, key: str, value: object) -> None:
        self[key] = option_text(value)

    def unset(self, key: str) -> None:
        self.pop(key, None)


class Builder(Partial):
    def __init__(self) -> None:
        self._settings: dict[str, object] = {}

    def __get__(self, instance: object, owner: type) -> "Builder":
        return Builder()

    def config(
        self,
        key: str | None = None,
        value: object = None,
        conf: SparkConf | None = None,
        *,
        map: Mapping[str, object] | None = None,
    ) -> "Builder":
        given: dict[str, object] = {key: value} if key else dict(conf.getAll() if conf else map or {})
        self._settings |= given
        return self.master(str(given["spark.master"])) if "spark.master" in given else self

    def appName(self, name: str) -> "Builder":
        return self

    def master(self, master: str) -> "Builder":
        """local[N] sets the number of workers."""
        count = re.fullmatch(r"local\[(\d+)\]", master)
        return self.config(OWN_PREFIX + "workers", count[1]) if count else self

    def getOrCreate(self) -> "SparkSession":
        session = SparkSession._active = SparkSession._active or SparkSession()
        for key, value in self._settings.items():
            session.conf.set(key, value)
        return session


class Registry(Partial):
    """spark.udf and spark.udtf."""

    def __init__(self, session: "SparkSession") -> None:
        self._session = session

    def register(self, name: str, f: Any, returnType: Any = None) -> UserDefinedFunction:
        function = f if isinstance(f, UserDefinedFunction) else UserDefinedFunction(f, returnType or "string")
        is_class = isinstance(function.func, type)
        parameters = list(inspect.signature(function.func.eval if is_class else function.func).parameters.values())
        if any(each.kind is each.VAR_POSITIONAL for each in parameters):
            unsupported("registering a function of *args", "Name each parameter, or call it on columns.")
        count = sum(each.default is each.empty for each in parameters) - is_class
        self._session._define("FUNCTION", name, function._definition(count))
        return function

    def registerJavaFunction(self, name: str, javaClassName: str, returnType: object = None) -> None:
        jars = self._session.conf.get("spark.jars", "").replace(",", ":")
        self._session._define("FUNCTION", name, f"AS {string(javaClassName)} USING JAR {string(jars)}")


class Context(Partial):
    _OTHERWISE = "There are no RDDs: use DataFrames."

    def setLogLevel(self, logLevel: str) -> None:
        pass


class SparkSession(Partial):
    builder = Builder()
    _active: "SparkSession | None" = None

    def __init__(self) -> None:
        self.conf = RuntimeConfig({"spark.sql.session.timeZone": local_zone()})
        self.streams, self.sparkContext = StreamingQueryManager(), Context()
        self.udf = self.udtf = Registry(self)
        self._defined: frozenset[Statement] = frozenset()
        self._directory = tempfile.TemporaryDirectory(prefix="millrace-")

    @classmethod
    def getActiveSession(cls) -> "SparkSession | None":
        return cls._active

    def _flags(self) -> list[str]:
        """As in Spark, a bad row fails its query, unless the job sets spark.millrace.errors.policy."""
        settings = {"errors.policy": "fail"} | {
            key.removeprefix(OWN_PREFIX): value
            for key, value in self.conf.items()
            if key in SPARKS_SETTINGS or key.startswith(OWN_PREFIX)
        }
        workers = [f"--workers={settings.pop('workers')}"] if "workers" in settings else []
        return [*(f"--set={key}={value}" for key, value in settings.items()), *workers]

    def _define(self, kind: str, name: str, definition: str, needs: Needs = frozenset()) -> None:
        reserve(name)
        self._defined |= {Statement(name.lower(), f"CREATE OR REPLACE {kind} {quoted_name(name)} {definition}"), *needs}

    def _frame(self, source: str, needs: Needs = frozenset(), streaming: bool = False) -> DataFrame:
        return DataFrame(Relation.of(self, Column(source, needs)), streaming)

    def _reads_a_stream(self, view: str, needs: Needs) -> bool:
        """The engine refuses STREAM before a view that reads none."""
        try:
            schema_of(self, Column(f"SELECT 1 FROM STREAM {view}", needs))
        except AnalysisException:
            return False
        return True

    def _new_path(self, prefix: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self._directory.name))

    def _show_memory_sinks(self, words: set[str]) -> None:
        """Make a view of what each memory sink among these names holds now."""
        for name, (frame, lines) in self.streams._in_memory.items():
            if name.lower() in words:
                path = self._new_path("memory") / "rows.json"
                path.write_text("".join(line + "\n" for line in list(lines)), encoding="utf-8")
                columns = ", ".join(f"c{n} {field.dataType._sql()}" for n, field in enumerate(frame.schema))
                options = options_clause({"path": path, **results.EXACT_TIMES})
                table = declare("TABLE", f"{name}_rows", f"({columns}) USING json {options}")
                self._frame(table.name, frozenset({table})).toDF(*frame.columns).createOrReplaceTempView(name)

    def _placeholder(self, value: object) -> str:
        """What {name} stands for in sql()."""
        if not isinstance(value, DataFrame):
            return tokens.without_frames(value_of(value)._sql)
        name = f"frame_{next_order()}"
        value.createOrReplaceTempView(name)
        return name

    def sql(
        self, sqlQuery: str, args: Mapping[str, object] | list[object] | None = None, **kwargs: object
    ) -> DataFrame:
        text = sqlQuery.format(**{k: self._placeholder(v) for k, v in kwargs.items()}) if kwargs else sqlQuery
        if args:
            named, positional = ({}, args) if isinstance(args, list) else (args, [])
            by_name = {name: f" {value_of(value)._sql} " for name, value in named.items()}
            text = tokens.substituted(text, by_name, (f" {value_of(value)._sql} " for value in positional))
        text = text.strip().rstrip(";")
        words = set(re.findall(r"\w+", text.lower()))
        self._show_memory_sinks(words)
        setting = re.fullmatch(r"(?is)SET\s+([\w.]+)\s*=\s*(.*)", text)
        creates = re.match(
            r"(?is)CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?\w+\s+(?:IF\s+NOT\s+EXISTS\s+)?`?(\w+)", text
        )
        if setting:
            self.conf.set(setting[1], setting[2].strip("'"))
        elif creates:
            defined = self._defined | {Statement(creates[1].lower(), text)}
            self._frame("range(0)", defined)
            self._defined = defined
        elif re.match(r"(?i)INSERT\b", text):
            unsupported("INSERT in spark.sql()", "Use write or writeStream, or run the SQL with `millrace run`.")
        if setting or creates:
            return self.range(0)
        name = own_name("query")
        needs = self._defined | {Statement(name, f"CREATE VIEW {name} AS {text}")}  # It binds names as they are now.
        return self._frame(name, needs, self._reads_a_stream(name, needs))

    def table(self, tableName: str) -> DataFrame:
        return self.sql(f"SELECT * FROM {tableName}").alias(tableName.strip("`"))

    def range(self, start: int, end: int | None = None, step: int = 1, numPartitions: object = None) -> DataFrame:
        bounds = (0, start) if end is None else (start, end)
        return self._frame(f"range({bounds[0]:d}, {bounds[1]:d}, {step:d})")

    def createDataFrame(self, data: Iterable[Any], schema: Any = None) -> DataFrame:
        if hasattr(data, "itertuples"):
            table: Any = data
            cells = table.astype(object)
            is_value = table.notna() | cells.map(lambda cell: isinstance(cell, float))  # NaN is one, and NaT is not.
            data, schema = cells.where(is_value, None).itertuples(index=False, name=None), schema or list(table.columns)
        rows = [dict(sorted(row.items())) if isinstance(row, dict) else row for row in data]
        names = list(schema) if isinstance(schema, list | tuple) else []
        columns: Any = types.parse(schema) if schema is not None and not names else None
        if columns is None:
            whole = (
                types.Row(**row) if isinstance(row, dict) else row if isinstance(row, tuple) else tuple(row)
                for row in rows
            )
            columns = inference.settled(inference.common(map(inference.type_of, whole)), sort=False)
        elif not isinstance(columns, types.StructType):
            columns, rows = types.StructType().add("value", columns), [(row,) for row in rows]
        listed = ", ".join(f"(0, CAST({literal(row, columns)} AS {columns._sql()}))" for row in rows or [None])
        frame = self._frame(f"(SELECT r.* FROM VALUES {listed} AS t(unused, r) WHERE {bool(rows)})")
        return frame.toDF(*names, *columns.names[len(names) :]) if names else frame

    @property
    def read(self) -> DataFrameReader:
        return DataFrameReader(self, streaming=False)

    @property
    def readStream(self) -> DataFrameReader:
        return DataFrameReader(self, streaming=True)

    def stop(self) -> None:
        for query in self.streams.active:
            query.stop()
        SparkSession._active = None

    def __enter__(self) -> "SparkSession":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
