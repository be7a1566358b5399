"""A Delta table. It is one partition, whose bookmark is ID/VERSION and whose position counts that version's rows."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from millrace.host.lake import bucket, sites, spark_log
from millrace.host.lake.columns import arrow
from millrace.host.lake.delta_files import Version, check_readable, mapping_mode, names_by_id
from millrace.host.lake.delta_rules import check_columns, check_writable, refused_rows, rows_too_long
from millrace.host.lake.packages import require
from millrace.host.lake.sites import ADDED, CAUGHT_UP, Place, Rejection, Saved, Step, as_json, sync
from millrace.host.site import Refusal

deltalake = require("deltalake")

SNAPSHOT = "all:"  # Before a version that stands for the whole table, and not only for what it added.


def commit_file(table: Path, version: int) -> Path:
    return table / "_delta_log" / f"{version:020}.json"


def actions(table: Path, version: int, kind: str) -> list[dict[str, Any]]:
    lines = map(json.loads, commit_file(table, version).read_bytes().splitlines())
    return [line[kind] for line in lines if kind in line and line[kind].get("dataChange")]


def open_table(path: Path, version: int | None = None) -> Any:
    """Gives None if there is none."""
    uri, options = bucket.delta_location(path)
    if unquote(name := str(path) if options else uri) != name:  # The library would write there, and read elsewhere.
        raise Refusal(f'"{name}" has an escape such as %20 in it, which deltalake cannot take in the path of a table')
    if not ((path / "_delta_log").is_dir() if options else deltalake.DeltaTable.is_deltatable(uri)):
        return None
    try:
        return deltalake.DeltaTable(uri, version=version, storage_options=options)
    except deltalake.exceptions.TableNotFoundError:
        return None
    except (deltalake.exceptions.DeltaError, deltalake.exceptions.DeltaProtocolError) as error:
        if bucket.is_outage(error):
            raise
        raise Refusal(f'"{path}" cannot be read: {error}') from None


class Source(sites.Source):
    checked_at: int | None

    def load(self, version: int | None = None) -> Any:
        if not (table := open_table(self.path, version)):
            raise Refusal(f'there is no Delta table in "{self.path}"')
        check_readable(table)
        return table

    def chosen(self) -> Any:
        return self.load(int(self.options["versionasof"]) if "versionasof" in self.options else None)

    def schema(self) -> Any:
        return arrow.schema(self.chosen().schema().to_arrow())

    def check_identity(self, identity: str) -> None:
        if self.load().metadata().id != identity:
            raise Refusal(
                f'"{self.path}" holds another table than the one that was being read; '
                "to read it from its start, use a new checkpoint or `millrace state DIR rewind`"
            )

    def resumed(self, saved: Saved, identity: str) -> Place | None:
        """The same table may be at any path, but another one is new only if its path is."""
        for name, bookmark, position in saved:
            known, _, version = bookmark.rpartition("/")
            if known == identity or bucket.path_of(name).resolve() == self.path.resolve():
                self.check_identity(known or identity)
                return version, position
        return None

    def log_changed_at(self, version: int) -> int | None:
        """A bucket has no time for a directory, so there the commit before that version stands for the log."""
        try:
            if bucket.is_remote(self.path):
                return commit_file(self.path, max(version - 1, 0)).stat().st_mtime_ns
            return commit_file(self.path, 0).parent.stat().st_ctime_ns
        except FileNotFoundError:
            return None

    def added_by(self, version: int) -> set[str]:
        if not commit_file(self.path, version).exists():
            raise Refusal(f"its log no longer has version {version}, so rows would be lost")
        if not actions(self.path, version, "remove"):
            return {unquote(add["path"]) for add in actions(self.path, version, "add")}
        if self.flag("skipChangeCommits"):
            return set()
        raise Refusal(f"version {version} changed or deleted rows; to pass over such, set 'skipChangeCommits' = 'true'")

    def batches(self, version: int, is_whole: bool) -> Iterator[Any]:
        paths = None if is_whole else self.added_by(version)
        if paths != set():
            table = self.load(version)
            if table.metadata().id != self.identity:
                self.check_identity(self.identity)
            yield from Version(table, self.path, self.names).batches(paths)

    def has_version(self, version: int, identity: str) -> bool:
        if not (is_there := commit_file(self.path, version).exists()):
            self.pause()
            is_there = commit_file(self.path, version).exists()
        if (changed_at := self.log_changed_at(version)) != self.checked_at:
            self.check_identity(identity)
            self.checked_at = changed_at
        return is_there

    def check_mapped_columns(self, table: Any) -> None:
        """Such a table's columns can be renamed, and one that was would otherwise be null from here on."""
        known = {field.name.lower() for field in table.schema().fields}
        lacking = [field.name for field in self.row_type if field.name.lower() not in known]
        if lacking and mapping_mode(table) != "none":
            raise Refusal(f'it has no column "{lacking[0]}", which may have been renamed or dropped')

    def read(self, saved: Saved) -> Iterator[Step]:
        self.checked_at, table = self.log_changed_at(0), self.chosen()
        self.check_mapped_columns(table)
        self.names = names_by_id(table)
        latest = table.version()
        identity = self.identity = table.metadata().id
        start = self.options.get("startingversion", "").lower() if self.streaming else ""
        first = str(latest + 1) if start == "latest" else start or f"{SNAPSHOT}{latest}"
        bookmark, position = self.resumed(saved, identity) or (first, 0)
        yield [(ADDED, 0, f"{identity}/{bookmark}", position, str(self.path))]
        version = int(bookmark.removeprefix(SNAPSHOT))
        if version > latest + 1:
            raise Refusal(f"it has only reached version {latest}, but reading was to go on from {version}")
        while version <= latest or self.follows:
            if version <= latest or (yield from self.insist(self.has_version, version, identity)):
                batches = partial(self.batches, version, bookmark.startswith(SNAPSHOT))
                yield from self.rows(0, (f"{identity}/{bookmark}", position), batches, self.path)
                version += 1
                bookmark, position = str(version), 0
            else:
                yield [(CAUGHT_UP, 0, f"{identity}/{bookmark}", position, None)]
        yield [(CAUGHT_UP, 0, f"{identity}/{bookmark}", position, None)]


def application_of(sink_id: str) -> str:
    return f"millrace-{sink_id}"


def last_published(table: Any, sink_id: str) -> int:
    return (table and table.transaction_version(application_of(sink_id))) or 0


def empty_copy(table: Any, directory: Path) -> Any:
    """The library writes to some tables that it cannot create, so the first commit is made here."""
    versions, metadata = table.protocol(), table.metadata()
    protocol = {
        "minReaderVersion": versions.min_reader_version,
        "minWriterVersion": versions.min_writer_version,
        "readerFeatures": versions.reader_features,
        "writerFeatures": versions.writer_features,
    }
    described = {
        "id": metadata.id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": table.schema().to_json(),
        "partitionColumns": metadata.partition_columns,
        "configuration": metadata.configuration,
    }
    commit_file(directory, 0).parent.mkdir()
    commit_file(directory, 0).write_text(f"{json.dumps({'protocol': protocol})}\n{json.dumps({'metaData': described})}")
    return deltalake.DeltaTable(directory)


def sync_from(table: Path, version: int) -> None:
    """The library syncs nothing, and a checkpoint is about to forget these rows."""
    while not bucket.is_remote(table) and commit_file(table, version).exists():
        files = [table / unquote(add["path"]) for add in actions(table, version, "add")]
        files.append(commit_file(table, version))
        sync(*files, *{file.parent for file in files}, table)
        version += 1


class Sink(sites.Sink):
    def existing(self) -> Any:
        return open_table(self.path)

    def highest(self, sink_id: str) -> int:
        return last_published(self.existing(), sink_id)

    def append(self, target: Any, batches: list[Any], mode: str = "append", properties: Any = None) -> None:
        """The target is a table, or None to create the sink's."""
        uri, options = bucket.delta_location(self.path)
        merges = target and self.flag("mergeSchema") and mapping_mode(target) == "none"
        deltalake.write_deltalake(
            target or uri,
            arrow.Table.from_batches(batches, arrow.schema(self.row_type)),
            partition_by=self.partition_columns() or None,
            mode=mode if target else "error",
            storage_options=None if target else options,
            schema_mode="overwrite" if self.replaces_schema and mode == "overwrite" else "merge" if merges else None,
            commit_properties=properties,
        )

    def check_fit(self, table: Any) -> None:
        check_writable(table)
        check_columns(table, [field.name for field in self.row_type], self.flag("mergeSchema"))
        if mapping_mode(table) != "none" and {field.name for field in table.schema().fields} != set(
            self.row_type.names
        ):
            raise Refusal("it has the Delta feature columnMapping, with which millrace cannot merge a schema")
        with TemporaryDirectory() as directory:  # Only the library knows which types it casts, so it is given no rows.
            try:
                self.append(empty_copy(table, Path(directory)), [])
            except deltalake.exceptions.DeltaError as error:
                raise Refusal(f"the query's columns do not fit it: {error}") from None

    def prepare(self) -> list[int]:
        if not (table := self.existing()):
            spark_log.check_absent(self.path)
            return []
        if self.replaces_schema:
            check_writable(table)
            return []
        self.check_fit(table)
        required = {field.name for field in table.schema().fields if not field.nullable}
        return [index for index, field in enumerate(self.row_type) if field.name in required]

    def pending_batches(self) -> list[Any]:
        return [batch for group in self.pending.values() for batch in group]

    def take_out(self, causes: dict[int, str]) -> list[Rejection]:
        """Rejects the pending rows that have those numbers."""
        rows = arrow.concat_batches(self.pending_batches())
        self.pending.clear()
        self.pending[""] = [rows.filter([number not in causes for number in range(len(rows))])]
        return [(causes[number], as_json(rows[number : number + 1])) for number in sorted(causes)]

    def take_out_refused(self, table: Any) -> list[Rejection]:
        self.check_fit(table)
        batches = self.pending_batches()
        return self.take_out(refused_rows(table, arrow.concat_batches(batches))) if batches else []

    def write(self, sink_id: str, numbers: range, overwrite: bool) -> list[Rejection]:
        """A write that loses to another's commit is made again, on the table as that commit left it."""
        transaction = deltalake.Transaction(application_of(sink_id), numbers[-1])
        given = self.options.get("txnappid")
        if given is not None:
            transaction = deltalake.Transaction(given, int(self.options["txnversion"]))
        properties = deltalake.CommitProperties(app_transactions=[transaction])
        table = self.existing()
        while (published := last_published(table, sink_id)) < numbers[-1]:
            if published in numbers:
                raise sites.PartlyPublished(published)
            known = table.transaction_version(given) if table and given is not None else None
            if known is not None and known >= transaction.version:
                break
            version = table.version() if table else -1
            if table:
                check_writable(table)
                if not self.replaces_schema and (causes := rows_too_long(table, self.pending_batches())):
                    return self.take_out(causes)
            try:
                self.append(table, self.pending_batches(), "overwrite" if overwrite else "append", properties)
            except Exception as error:  # For a value that it cannot cast, the library raises this base class itself.
                table = self.existing()
                is_conflict = version < 0 or isinstance(error, deltalake.exceptions.CommitFailedError)
                if table and is_conflict and table.version() > version:
                    continue
                if table and not bucket.is_outage(error) and (rejections := self.take_out_refused(table)):
                    return rejections
                raise
            sync_from(self.path, version + 1)
            break
        return []
