"""spark.conf. A setting that changes results is passed to the engine, or refused unless it has Spark's default."""

import os
from typing import Any

from millrace.errors import PySparkException, unsupported
from millrace.sql.statements import option_text

OWN_PREFIX = "spark.millrace."
NO_DEFAULT: Any = object()


def under(prefix: str, defaults: dict[str, str]) -> dict[str, str]:
    return {prefix + name: value for name, value in defaults.items()}


HONOURED = under(
    "spark.sql.",
    {"ansi.enabled": "true", "jsonGenerator.ignoreNullFields": "true", "legacy.timeParserPolicy": "CORRECTED"},
)
FIXED = under(
    "spark.sql.",
    {
        "ansi.doubleQuotedIdentifiers": "false",
        "ansi.relationPrecedence": "false",
        "binaryOutputStyle": "",
        "caseSensitive": "false",
        "charAsVarchar": "false",
        "chunkBase64String.enabled": "true",
        "columnNameOfCorruptRecord": "_corrupt_record",
        "decimalOperations.allowPrecisionLoss": "true",
        "execution.pyspark.binaryAsBytes": "true",
        "function.concatBinaryAsString": "false",
        "function.eltOutputAsString": "false",
        "groupByAliases": "true",
        "groupByOrdinal": "true",
        "icu.caseMappings.enabled": "true",
        "lateralColumnAlias.enableImplicitResolution": "true",
        "mapKeyDedupPolicy": "EXCEPTION",
        "orderByOrdinal": "true",
        "parquet.binaryAsString": "false",
        "parquet.fieldId.read.enabled": "false",
        "parquet.inferTimestampNTZ.enabled": "true",
        "parquet.int96AsTimestamp": "true",
        "parquet.int96TimestampConversion": "false",
        "parquet.mergeSchema": "false",
        "parser.escapedStringLiterals": "false",
        "parser.quotedRegexColumnNames": "false",
        "pyspark.inferNestedDictAsStruct.enabled": "false",
        "readSideCharPadding": "true",
        "retainGroupColumns": "true",
        "sources.default": "parquet",
        "sources.partitionColumnTypeInference.enabled": "true",
        "sources.partitionOverwriteMode": "STATIC",
        "storeAssignmentPolicy": "ANSI",
        "streaming.multipleWatermarkPolicy": "min",
        "streaming.noDataMicroBatches.enabled": "true",
        "timestampType": "TIMESTAMP_LTZ",
        **{
            f"{form}.{kind}RebaseModeIn{way}": "CORRECTED"
            for form, kind in (("parquet", "datetime"), ("parquet", "int96"), ("avro", "datetime"))
            for way in ("Read", "Write")
        },
        # Every other legacy switch is off by default.
        "legacy.ctePrecedencePolicy": "CORRECTED",
        "legacy.sizeOfNull": "true",
    },
)
TUNING = under(
    "spark.sql.",
    {
        "adaptive.enabled": "true",
        "autoBroadcastJoinThreshold": "10485760b",
        "execution.arrow.pyspark.enabled": "false",
        "files.maxPartitionBytes": "134217728b",
        "shuffle.partitions": "200",
        "streaming.schemaInference": "false",
    },
)


def local_zone() -> str:
    return os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2] or "UTC"


class RuntimeConfig:
    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._honoured = HONOURED | {"spark.sql.session.timeZone": local_zone()}

    def set(self, key: str, value: object) -> None:
        text = option_text(value)
        only = FIXED.get(key, "false" if key.startswith("spark.sql.legacy.") and key not in HONOURED else text)
        # Under EXCEPTION, Spark either fails or gives what CORRECTED gives.
        if text.strip().lower() not in (only.strip().lower(), *(["exception"] if only == "CORRECTED" else [])):
            unsupported(f"{key} = {text}", "It would change results. Leave it at Spark's default.")
        self._given[key] = text

    def get(self, key: str, default: str | None = NO_DEFAULT) -> str | None:
        if default is not NO_DEFAULT:
            return self._given.get(key, default)
        known = TUNING | FIXED | self._honoured | self._given
        if key not in known and not key.startswith("spark.sql."):
            raise PySparkException(f'The SQL config "{key}" cannot be found.', "SQL_CONF_NOT_FOUND")
        return known.get(key) or self._given.get(key)

    @property
    def getAll(self) -> dict[str, str]:
        return dict(self._given)

    def unset(self, key: str) -> None:
        self._given.pop(key, None)

    def isModifiable(self, key: str) -> bool:
        return key in self._honoured or key in TUNING

    def _for_engine(self) -> dict[str, str]:
        settings = {key: self._given.get(key, default) for key, default in self._honoured.items()}
        if settings["spark.sql.legacy.timeParserPolicy"].upper() == "EXCEPTION":
            settings["spark.sql.legacy.timeParserPolicy"] = "CORRECTED"
        return settings | {
            key.removeprefix(OWN_PREFIX): value for key, value in self._given.items() if key.startswith(OWN_PREFIX)
        }
