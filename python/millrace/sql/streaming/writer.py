"""df.writeStream."""

import itertools
import re
import uuid
from collections.abc import Iterable
from typing import Any

from millrace import engine
from millrace.errors import AnalysisException
from millrace.sql import results
from millrace.sql.dataframe import DataFrame
from millrace.sql.options import warn, without_strays
from millrace.sql.paths import local_path
from millrace.sql.readwriter import WriterOptions
from millrace.sql.statements import Needs, option_text, options_clause, script
from millrace.sql.streaming.batches import Batches, BatchFunction
from millrace.sql.streaming.query import Consumer, Launch, StreamingQuery
from millrace.sql.types import quoted_name
from millrace.sql.udf import pickled

RULE = "-" * 43
BATCH_LIMIT = re.compile(r"'max(files|bytes|offsets)pertrigger' = ", re.IGNORECASE)
SOCKET = re.compile(r"(?i)USING\s+`?socket\b")


class DataStreamWriter(WriterOptions):
    _ALTERNATIVES = {"toTable": 'There is no metastore: use format("delta").start(path).'}

    def __init__(self, frame: DataFrame) -> None:
        super().__init__()
        if not frame.isStreaming:
            raise AnalysisException("writeStream needs a streaming frame: use write", "WRITE_STREAM_NOT_ALLOWED")
        self._frame, self._mode, self._available_now = frame, "append", False
        self._name: str | None = None
        self._has_batches, self._is_one_batch = True, False
        self._interval = ""
        self._function: BatchFunction | None = None

    def format(self, source: str) -> "DataStreamWriter":
        """As in Spark, the last of format, foreach and foreachBatch chooses the sink."""
        if self._function:
            warn(
                f'format("{source}") comes after foreachBatch and replaces it, as in Spark: the function is not called'
            )
        self._function = None
        return super().format(source)

    def outputMode(self, outputMode: str) -> "DataStreamWriter":
        self._mode = outputMode.lower()
        return self

    def queryName(self, queryName: str) -> "DataStreamWriter":
        self._name = queryName
        return self

    def trigger(self, *, availableNow: bool = False, once: bool = False, **intervals: str) -> "DataStreamWriter":
        """Rows are processed as they come, whatever processingTime, continuous or realTime says."""
        if set(intervals) - {"processingTime", "continuous", "realTime"}:
            raise TypeError("the triggers are availableNow, once, processingTime, continuous and realTime")
        self._available_now, self._is_one_batch = availableNow or once, once
        self._interval = intervals.get("processingTime") or ""
        self._has_batches = not (intervals.get("continuous") or intervals.get("realTime"))
        return self

    def _takes_backlog_whole(self, needs: Needs) -> bool:
        """Whether Spark would read all that is there at the start as one batch, with no watermark."""
        is_limited = any(BATCH_LIMIT.search(each.sql) for each in needs if not each.is_step)
        return self._is_one_batch or (self._has_batches and not is_limited)

    def foreach(self, f: object) -> "DataStreamWriter":
        self._function = None
        return self.format("foreach").options(handler="handler", source=pickled(f))

    def foreachBatch(self, func: BatchFunction) -> "DataStreamWriter":
        self._function = func
        return self

    def _pace(self, needs: Needs) -> dict[str, str]:
        """The setting that makes checkpoints, and so batches, come as the trigger says."""
        if self._available_now and self._takes_backlog_whole(needs):
            return {"checkpoint.interval": "1 day"}
        interval = self._interval.lower().strip().removeprefix("interval ")
        return {"checkpoint.interval": interval} if re.search("[1-9]", interval) else {}

    def _console(self, options: dict[str, str]) -> tuple[Consumer, BatchFunction]:
        """What prints each row, and what prints each whole table."""
        limit, truncate = int(options.get("numrows", 20)), results.truncation(options.get("truncate", True))
        upserts = self._mode == "upsert"
        names, numbers = self._frame.columns + ["_op"] * upserts, itertools.count()

        def show(names: list[str], rows: list[str], number: int) -> None:
            print(f"{RULE}\nBatch: {number}\n{RULE}\n{results.table(names, rows, limit, truncate)}", flush=True)

        def show_rows(lines: Iterable[str]) -> None:
            for line in lines:
                show(names, [results.upsert_as_strings(line, len(names) - 1) if upserts else line], next(numbers))

        return show_rows, lambda table, number: show(table.columns, table._as_strings(limit + 1), number)

    def _memory(self, key: list[str]) -> tuple[Consumer, BatchFunction]:
        """What keeps each row, and what keeps each whole table."""
        if not self._name:
            raise AnalysisException("a memory sink needs a queryName")
        if self._mode == "upsert" and not key:
            raise AnalysisException('a memory sink in upsert mode needs option("key", …)')
        kept: list[str] = []
        self._frame.sparkSession._add_memory_sink(self._name, self._frame, kept)

        def keep_rows(lines: Iterable[str]) -> None:
            for line in lines:
                kept.append(line.rstrip("\n"))

        def keep_table(table: DataFrame, number: int) -> None:
            kept[:] = table._lines()

        return results.Upserts(kept, key).apply if self._mode == "upsert" else keep_rows, keep_table

    def _key_by_position(self, options: dict[str, str]) -> list[str]:
        columns = [name.lower() for name in self._frame.columns]
        names = [name.strip() for name in options.get("key", "").split(",") if name]
        for name in names:
            if name.lower() not in columns:
                raise AnalysisException(f'option "key" names "{name}", which is no column')
        return [f"c{columns.index(name.lower())}" for name in names]

    def start(
        self, path: Any = None, format: str | None = None, outputMode: str = "", queryName: str = "", **more: object
    ) -> StreamingQuery:
        if format:
            self.format(format)
        self.outputMode(outputMode or self._mode).options(path=path, **more)
        self._name = queryName or self._name
        if self._function:
            self._format = "batches"
        frame, options, connector = self._frame, self._table_options(), self._format
        session, query = frame.sparkSession, frame._query()
        directory = session._new_path("query")
        parent = session.conf.get("spark.sql.streaming.checkpointLocation", None) if connector != "memory" else None
        default = f"{parent}/{self._name or uuid.uuid4()}" if parent else str(directory / "checkpoint")
        is_temporary = not parent and "checkpointlocation" not in options
        checkpoint = options.pop("checkpointlocation", default)
        local_path(checkpoint)  # It raises here what the engine would report only once the query has started.
        key = self._key_by_position(options) if self._mode == "upsert" else []
        consume, take_table = self._memory(key) if connector == "memory" else self._console(options)
        is_shown = connector in ("console", "memory")
        function = take_table if is_shown and self._mode == "complete" else self._function
        settings = {"watermark.waitForBacklog": option_text(self._takes_backlog_whole(query._needs))}
        if function:
            if self._mode == "upsert":
                raise AnalysisException("foreachBatch cannot take a row back: use foreach in upsert mode")
            batches = Batches(frame, function, directory / "batch")
            connector, options, query, consume = "batches", batches.options, frame._by_position(), batches.consume
            settings |= self._pace(query._needs)
        elif is_shown:
            casts = connector == "console" and self._mode != "upsert"  # A cast would hide the result's key.
            query = frame._by_position("CAST({} AS STRING)" if casts else "{}")
            connector, options = "console", results.EXACT_TIMES | ({"key": ",".join(key)} if key else {})
        text = script(query._needs, query._sql)
        marked = [each for marker, each in session._observed.items() if marker in text]
        observed = {directory / f"observed{number}": each for number, each in enumerate(marked)}
        others = [each.statements(path) for path, each in observed.items()]

        def checked() -> tuple[str, str]:
            given = options_clause({**options, "outputMode": self._mode})
            sql = script(
                query._needs.union(*(needs for needs, _ in others)),
                f"CREATE TABLE sink USING {quoted_name(connector)} {given}",
                f"INSERT INTO sink {query._sql}",
                *(statements for _, statements in others),
            )
            return sql, engine.run("check", sql, *session._flags())

        sql, plan = without_strays(connector, options, checked)
        (directory / "query.sql").write_text(sql, encoding="utf-8")
        session._save_memory_sinks(sql)
        flags = session._flags(**settings)
        flags += [f"--checkpoint={checkpoint}", *(["--available-now"] if self._available_now else [])]
        flags += ["--temporary"] if is_temporary else []
        launch = Launch([str(directory / "query.sql"), *flags], consume, plan, observed, not SOCKET.search(sql))
        return session.streams._start(self._name, launch)
