"""DeltaTable, and the builder that creates one."""

import json
from typing import Any

from millrace.delta.merge import Assignments, Condition, DeltaMergeBuilder
from millrace.errors import AnalysisException, Partial
from millrace.host.lake.bucket import delta_location, path_of
from millrace.host.lake.packages import require
from millrace.sql import SparkSession, types
from millrace.sql.column import flattened
from millrace.sql.dataframe import DataFrame
from millrace.sql.paths import local_path

__all__ = ["DeltaMergeBuilder", "DeltaTable", "DeltaTableBuilder"]

NO_METASTORE = "There is no metastore: name the table by its path."


class DeltaTable(Partial):
    _OTHERWISE = "Use the deltalake package."

    def __init__(self, spark: SparkSession, path: str, alias: str = "") -> None:
        self._spark, self._path, self._alias = spark, path, alias

    @classmethod
    def isDeltaTable(cls, sparkSession: SparkSession, identifier: str) -> bool:
        return (path_of(local_path(identifier)) / "_delta_log").is_dir()

    @classmethod
    def forPath(cls, sparkSession: SparkSession, path: str) -> "DeltaTable":
        if not cls.isDeltaTable(sparkSession, path):
            raise AnalysisException(f"`{path}` is not a Delta table.", "DELTA_MISSING_DELTA_TABLE")
        return cls(sparkSession, local_path(path))

    @classmethod
    def forName(cls, sparkSession: SparkSession, tableOrViewName: str) -> "DeltaTable":
        raise AnalysisException(f'cannot open table "{tableOrViewName}". {NO_METASTORE}')

    @classmethod
    def create(cls, sparkSession: SparkSession | None = None) -> "DeltaTableBuilder":
        return DeltaTableBuilder(sparkSession or SparkSession.builder.getOrCreate(), may_exist=False)

    @classmethod
    def createIfNotExists(cls, sparkSession: SparkSession | None = None) -> "DeltaTableBuilder":
        return DeltaTableBuilder(sparkSession or SparkSession.builder.getOrCreate(), may_exist=True)

    def alias(self, aliasName: str) -> "DeltaTable":
        return DeltaTable(self._spark, self._path, aliasName)

    def toDF(self) -> DataFrame:
        frame = self._spark.read.format("delta").load(self._path)
        return frame.alias(self._alias) if self._alias else frame

    def merge(self, source: DataFrame, condition: Condition) -> DeltaMergeBuilder:
        return DeltaMergeBuilder(self._path, self._alias, source, condition)

    def _with_no_source(self) -> DeltaMergeBuilder:
        return self.merge(self._spark.sql("SELECT 1 AS `none#` WHERE false"), "false")

    def delete(self, condition: Condition | None = None) -> None:
        self._with_no_source().whenNotMatchedBySourceDelete(condition).execute()

    def update(self, condition: Condition | None = None, set: Assignments | None = None) -> None:
        self._with_no_source().whenNotMatchedBySourceUpdate(condition, set).execute()


class DeltaTableBuilder(Partial):
    _ALTERNATIVES = {"tableName": NO_METASTORE}
    _OTHERWISE = "Use the deltalake package."

    def __init__(self, spark: SparkSession, may_exist: bool) -> None:
        self._spark, self._may_exist = spark, may_exist
        self._path = ""
        self._fields: list[types.StructField] = []
        self._partitions: list[str] = []

    def location(self, location: str) -> "DeltaTableBuilder":
        self._path = location
        return self

    def addColumn(self, colName: str, dataType: str | types.DataType, nullable: bool = True) -> "DeltaTableBuilder":
        kind = types.parse(dataType) if isinstance(dataType, str) else dataType
        return self.addColumns([types.StructField(colName, kind, nullable)])

    def addColumns(self, cols: Any) -> "DeltaTableBuilder":
        self._fields += cols
        return self

    def partitionedBy(self, *cols: str | list[str]) -> "DeltaTableBuilder":
        self._partitions = flattened(cols)
        return self

    def execute(self) -> DeltaTable:
        if not self._path:
            raise AnalysisException(f"the table needs a location(). {NO_METASTORE}")
        if not (self._may_exist and DeltaTable.isDeltaTable(self._spark, self._path)):
            uri, options = delta_location(path_of(local_path(self._path)))
            deltalake = require("deltalake")
            schema = deltalake.Schema.from_json(json.dumps(types.StructType(self._fields).jsonValue()))
            deltalake.DeltaTable.create(uri, schema, partition_by=self._partitions, storage_options=options)
        return DeltaTable.forPath(self._spark, self._path)
