"""The command line that runs a workload on each system. Every rival is set for latency, and keeps checkpoints."""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from workloads import COLUMNS, MERCHANT_COLUMNS, WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
MILLRACE, ON_LIBRDKAFKA = "millrace", "millrace on librdkafka"
COPIERS = FLOOR, RELAY = "floor", "relay"
RIVALS = ("streams", "flink", "spark")

LOGGER = "org.slf4j:slf4j-simple:1.7.36"
FLINK_PARTS = "clients connector-base connector-files csv json table-api-java-bridge table-planner-loader table-runtime"
ARTIFACTS = {
    "streams": ["org.apache.kafka:kafka-streams:4.2.1", "com.fasterxml.jackson.core:jackson-databind:2.19.2", LOGGER],
    "flink": [
        "org.apache.flink:flink-connector-kafka:5.0.0-2.2",
        *(f"org.apache.flink:flink-{part}:2.2.1" for part in FLINK_PARTS.split()),
        LOGGER,
    ],
    "spark": ["org.apache.spark:spark-sql_2.13:4.3.0", "org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0"],
}
OPENED_PACKAGES = ("java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar")


@dataclass(frozen=True)
class Route:
    brokers: str
    source: str
    sink: str
    directory: Path
    partitions: int = 2
    merchants: str = ""  # A second source.


def sources(workload: Workload, route: Route) -> list[tuple[str, str, str]]:
    """Each table's name, columns and topic."""
    second = [("merchants", MERCHANT_COLUMNS, route.merchants)] if workload.merchants else []
    return [("payments", workload.columns, route.source), *second]


@cache
def java(rival: str, build: Path) -> tuple[str, ...]:
    """Fetch and compile what the rival needs."""
    jars = subprocess.check_output([HERE.parent / "scripts/fetch-jars", *ARTIFACTS[rival]], text=True).strip()
    main, classes = f"{rival.title()}Runner", build / "bench/rivals"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, HERE / f"rivals/{main}.java"], check=True)
    opens = (f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES)
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    steady = "-XX:-UseDynamicNumberOfCompilerThreads"  # A thread that ends takes the count of its CPU time with it.
    return "java", "-Xmx3g", "-Duser.timezone=UTC", quiet, steady, *opens, "-cp", f"{classes}:{jars}", main


def millrace_command(
    build: Path,
    query: str,
    route: Route,
    mode: str = "update",
    delivery: str = "at-least-once",
    workload: Workload = WORKLOADS["transform"],
    options: Mapping[str, str] | None = None,
) -> list[str]:
    shared = {"kafka.bootstrap.servers": route.brokers, "format": "json", **(options or {})}
    kafka = "USING kafka OPTIONS (" + "".join(f"'{name}' = '{value}', " for name, value in shared.items())
    tables = "".join(
        f"CREATE TABLE {name} ({columns}) {kafka} 'subscribe' = '{topic}', 'startingOffsets' = 'earliest');\n"
        for name, columns, topic in sources(workload, route)
    )
    sql = f"""{tables}CREATE TABLE results {kafka} 'topic' = '{route.sink}', 'key' = '{workload.key}',
                  'outputMode' = '{mode}', 'delivery' = '{delivery}');
              INSERT INTO results {query}"""
    return [str(build / "millrace"), "run", "--checkpoint", str(route.directory), "-e", sql]


def flink_statements(workload: Workload, route: Route) -> list[str]:
    def connector(columns: str, topic: str) -> str:
        kind = "upsert-kafka" if "PRIMARY KEY" in columns else "kafka"
        return f"""'connector' = '{kind}', 'properties.bootstrap.servers' = '{route.brokers}', 'topic' = '{topic}',
            'value.format' = 'json', 'value.json.timestamp-format.standard' = 'ISO-8601'"""

    statements = [
        "SET execution.checkpointing.interval=1s",
        f"SET execution.checkpointing.dir={route.directory.as_uri()}",
        "SET execution.buffer-timeout.interval=1ms",
        *(f"SET {setting}" for setting in workload.flink_settings),
    ]
    for name, columns, topic in sources(workload, route):
        reading = "'key.format' = 'raw'" if "PRIMARY KEY" in columns else "'scan.startup.mode' = 'earliest-offset'"
        declared = re.sub(r"(PRIMARY KEY \(.*\))", r"\1 NOT ENFORCED", columns.replace("TIMESTAMP", "TIMESTAMP_LTZ(3)"))
        statements.append(
            f"CREATE TABLE {name} ({declared} {workload.flink_time}) WITH ({connector(columns, topic)}, {reading})"
        )
    key = f"'key.format' = '{'json' if re.search(r'KEY .*,', workload.flink_columns) else 'raw'}'"
    key += "" if "PRIMARY KEY" in workload.flink_columns else f", 'key.fields' = '{workload.key}'"
    return [
        *statements,
        f"""CREATE TABLE results ({workload.flink_columns}) WITH ({connector(workload.flink_columns, route.sink)},
            {key}, 'properties.linger.ms' = '0', 'properties.batch.size' = '262144')""",
        f"INSERT INTO results {workload.flink_sql or workload.sql}",
    ]


def command(system: str, name: str, route: Route, build: Path, options: Mapping[str, str] | None = None) -> list[str]:
    """`options` are for millrace's tables."""
    workload, ends = WORKLOADS[name], [route.brokers, route.source, route.sink]
    if system in COPIERS:
        return [str(build / "bench/kafka" / system), *ends, *([str(route.partitions)] if system == FLOOR else [])]
    if system in (MILLRACE, ON_LIBRDKAFKA):
        options = {**(options or {}), **({"client": "librdkafka"} if system == ON_LIBRDKAFKA else {})}
        return millrace_command(build, workload.sql, route, workload.mode, workload=workload, options=options)
    if system == "flink":
        return [*java(system, build), *flink_statements(workload, route)]
    return [*java(system, build), *ends, str(route.directory), name, COLUMNS, workload.sql]
