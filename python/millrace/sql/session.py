"""SparkSession."""

import inspect
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from millrace import engine
from millrace.conf import SparkConf
from millrace.context import SparkContext
from millrace.errors import AnalysisException, Partial, unsupported
from millrace.sql import inference, results, tokens, types
from millrace.sql.catalog import Catalog
from millrace.sql.column import Column, value_of
from millrace.sql.conf import OWN_PREFIX, RuntimeConfig
from millrace.sql.dataframe import DataFrame, without_zones
from millrace.sql.observation import Observed
from millrace.sql.readwriter import DataFrameReader
from millrace.sql.relation import Relation, description_of, own_name
from millrace.sql.statements import (
    Needs,
    Statement,
    declare,
    literal,
    next_order,
    options_clause,
    reserve,
    string,
)
from millrace.sql.streaming.query import StreamingQueryManager
from millrace.sql.types import quoted_name
from millrace.sql.udf import UserDefinedFunction

CREATE = re.compile(
    r"(?is)CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?(?P<kind>\w+)\s+(?:IF\s+NOT\s+EXISTS\s+)?(?P<quote>`?)(?P<name>\w+)"
)


@dataclass(frozen=True)
class TextView:
    """A view that SQL made. As in Spark, its names mean what they mean when it is read, and it keeps its columns."""

    statement: Statement
    columns: list[str]
    names: set[str]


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
        return self.config("spark.app.name", name)

    def master(self, master: str) -> "Builder":
        """local[N] sets the number of workers."""
        self._settings["spark.master"] = master
        count = re.fullmatch(r"local\[(\d+)\]", master)
        return self.config(OWN_PREFIX + "workers", count[1]) if count else self

    def enableHiveSupport(self) -> "Builder":
        """There is no metastore, so a query of one of its tables is refused."""
        return self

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
        jars = (self._session.conf.get("spark.jars", None) or "").replace(",", ":")
        self._session._define("FUNCTION", name, f"AS {string(javaClassName)} USING JAR {string(jars)}")


class SparkSession(Partial):
    builder = Builder()
    _active: "SparkSession | None" = None

    version, _jvm, _jsc = SparkContext.version, SparkContext._jvm, SparkContext._jsc

    def __new__(cls, sparkContext: SparkContext | None = None) -> "SparkSession":
        return sparkContext._session if sparkContext else super().__new__(cls)

    def __init__(self, sparkContext: SparkContext | None = None) -> None:
        if sparkContext:
            return
        self.conf, self.streams = RuntimeConfig(), StreamingQueryManager()
        self.sparkContext = self._sc = SparkContext._of(self)
        self._defined: frozenset[Statement] = frozenset()
        self._text_views: dict[str, TextView] = {}
        self._tables: dict[str, str] = {}  # The catalog's names, by their lower case.
        self._dropped: set[str] = set()
        self._observed: dict[str, Observed] = {}  # By marker.
        self._memory_sinks: dict[Path, list[str]] = {}
        self._directory = tempfile.TemporaryDirectory(prefix="millrace-")

    def _clone(self) -> "SparkSession":
        """For a batch. As in Spark, it starts with this session's views, and those that it adds are its own."""
        clone = object.__new__(SparkSession)
        vars(clone).update(vars(self))
        clone._text_views, clone._tables, clone._dropped = (
            dict(self._text_views),
            dict(self._tables),
            set(self._dropped),
        )
        return clone

    @classmethod
    def getActiveSession(cls) -> "SparkSession | None":
        return cls._active

    active = getActiveSession

    @property
    def udf(self) -> Registry:
        return Registry(self)

    udtf = udf

    @property
    def catalog(self) -> Catalog:
        return Catalog(self)

    def _flags(self, **defaults: str) -> list[str]:
        """As in Spark, a bad row fails its query, unless the job sets spark.millrace.errors.policy."""
        settings = {"errors.policy": "fail"} | defaults | self.conf._for_engine()
        workers = [f"--workers={settings.pop('workers')}"] if "workers" in settings else []
        return [*(f"--set={key}={value}" for key, value in settings.items()), *workers]

    def _define(self, kind: str, name: str, definition: str, needs: Needs = frozenset()) -> None:
        reserve(name)
        if kind == "VIEW":
            self._text_views.pop(name.lower(), None)
            self._list(name)
        self._defined |= {Statement(name.lower(), f"CREATE OR REPLACE {kind} {quoted_name(name)} {definition}"), *needs}

    def _list(self, name: str) -> None:
        self._tables[name.lower()] = name
        self._dropped.discard(name.lower())

    def _frame(self, source: str, needs: Needs = frozenset(), streaming: bool = False) -> DataFrame:
        return DataFrame(Relation.of(self, Column(source, needs)), streaming)

    def _new_path(self, prefix: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self._directory.name))

    def _new_file(self, prefix: str) -> Path:
        descriptor, path = tempfile.mkstemp(prefix=prefix, dir=self._directory.name)
        os.close(descriptor)
        return Path(path)

    def _add_memory_sink(self, name: str, frame: DataFrame, lines: list[str]) -> None:
        """Make a view of the lines, which a query goes on adding to."""
        path = self._new_path("memory") / "rows.json"
        path.touch()
        self._memory_sinks[path] = lines
        columns = ", ".join(f"c{n} {field.dataType._sql()}" for n, field in enumerate(frame.schema))
        options = options_clause({"path": path, **results.EXACT_TIMES})
        table = declare("TABLE", f"{name}_rows", f"({columns}) USING json {options}")
        self._frame(table.name, frozenset({table})).toDF(*frame.columns).createOrReplaceTempView(name)

    def _memory_sinks_in(self, sql: str) -> list[Path]:
        return [path for path in list(self._memory_sinks) if string(str(path)) in sql]

    def _save_memory_sinks(self, sql: str) -> None:
        """Those that the SQL declares, as they are now. A query that is reading one keeps the older file."""
        for path in self._memory_sinks_in(sql):
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
                file.writelines(line + "\n" for line in list(self._memory_sinks[path]))
            Path(file.name).replace(path)

    def _run(self, sql: str, *flags: str) -> str:
        self._save_memory_sinks(sql)
        return engine.run("run", sql, *self._flags(), *flags)

    def _renewed(self, names: set[str], within: frozenset[str] = frozenset()) -> list[Statement]:
        """Makes again each of these text views that reads, however indirectly, something that has been replaced."""
        statements: list[Statement] = []
        for name in sorted(names & self._text_views.keys() - within):
            view = self._text_views[name]
            below = self._renewed(view.names, within | {name})
            if below or any(each.name in view.names and view.statement < each for each in self._defined):
                listed, quoted = ", ".join(map(quoted_name, view.columns)), quoted_name(name)
                again = CREATE.sub(r"CREATE OR REPLACE VIEW \g<quote>\g<name>", view.statement.sql, count=1)
                same_columns = f"CREATE OR REPLACE VIEW {quoted} AS SELECT {listed} FROM {quoted}"
                statements += [*below, Statement(name, again), Statement(name, same_columns)]
        return statements

    def _create(self, kind: str, name: str, text: str) -> None:
        if name in self._dropped:
            text = CREATE.sub(r"CREATE OR REPLACE \g<kind> \g<quote>\g<name>", text, count=1)
        names = tokens.names_in(text) - {name}
        renewed = self._renewed(names)
        statement = Statement(name, text)
        defined = self._defined | {*renewed, statement}
        is_kept = bool(re.match(r"(?is)[\w\s]*IF\s+NOT\s+EXISTS", text)) and any(
            each.name == name for each in self._defined
        )
        columns = self._frame(quoted_name(name) if kind == "view" else "range(0)", defined).columns
        self._defined = defined
        if kind != "function":
            self._list(name)
        if kind == "view" and not is_kept:
            self._text_views[name] = TextView(statement, columns, names)

    def _placeholder(self, value: object) -> str:
        """What {name} stands for in sql()."""
        if not isinstance(value, DataFrame):
            return tokens.without_frames(value_of(value)._sql)
        name = f"frame_{next_order()}"
        value.createOrReplaceTempView(name)
        self._tables.pop(name, None)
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
        words = [token[0].strip("`").lower() for token in tokens.tokens_of(text)] if self._dropped else []
        for before, word in itertools.pairwise(words):
            if before in ("from", "join") and word in self._dropped and "with" not in words:
                raise AnalysisException(f'view "{word}" has been dropped', "TABLE_OR_VIEW_NOT_FOUND")
        setting = re.fullmatch(r"(?is)SET\s+([\w.]+)\s*=\s*(.*)", text)
        creates, merges = CREATE.match(text), re.match(r"(?i)MERGE\b", tokens.without_comments(text))
        if setting:
            self.conf.set(setting[1], setting[2].strip("'"))
        elif creates:
            self._create(creates["kind"].lower(), creates["name"].lower(), text)
        elif re.match(r"(?i)INSERT\b", text):
            unsupported("INSERT in spark.sql()", "Use write or writeStream, or run the SQL with `millrace run`.")
        elif merges:
            import_module("millrace.delta.statement").run_merge(self, text)
        if setting or creates or merges:
            return self.range(0)
        own = self._clone()
        text = tokens.with_paths_replaced(text, lambda form, path: own._placeholder(own.read.load(path, form)))
        name, renewed = own_name("query"), self._renewed(tokens.names_in(text))
        view = Statement(name, f"CREATE VIEW {name} AS {text}")  # It binds names as they are now.
        needs = own._defined | {*renewed, view}
        description = description_of(self, Column(f"SELECT * FROM {name}", needs))
        return DataFrame(Relation.of(self, Column(name, needs), description), "isStreaming" in description)

    def table(self, tableName: str) -> DataFrame:
        return self.sql(f"SELECT * FROM {tableName}").alias(tableName.strip("`"))

    def range(self, start: int, end: int | None = None, step: int = 1, numPartitions: object = None) -> DataFrame:
        bounds = (0, start) if end is None else (start, end)
        return self._frame(f"range({bounds[0]:d}, {bounds[1]:d}, {step:d})")

    def createDataFrame(self, data: Iterable[Any], schema: Any = None) -> DataFrame:
        local = set[int]()  # The positions of pandas' times without a zone, which are in the session's.
        if hasattr(data, "itertuples"):
            table: Any = data
            local = {n for n, kind in enumerate(table.dtypes) if kind.kind == "M" and not getattr(kind, "tz", None)}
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
        given = types.StructType()
        for number, each in enumerate(columns):
            given.add(each.name, without_zones(each.dataType) if number in local else each.dataType)
        listed = ", ".join(f"(0, CAST({literal(row, given)} AS {columns._sql()}))" for row in rows or [None])
        frame = self._frame(f"(SELECT r.* FROM VALUES {listed} AS t(unused, r) WHERE {bool(rows)})")
        return frame.toDF(*names, *columns.names[len(names) :]) if names else frame

    @property
    def read(self) -> DataFrameReader:
        return DataFrameReader(self, streaming=False)

    @property
    def readStream(self) -> DataFrameReader:
        return DataFrameReader(self, streaming=True)

    def stop(self) -> None:
        self.streams._finish()
        SparkSession._active = None

    def __enter__(self) -> "SparkSession":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
