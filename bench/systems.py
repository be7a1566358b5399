"""The command line that runs a workload on each system. Every rival is set for latency, and keeps checkpoints."""

import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from workloads import COLUMNS, WORKLOADS

HERE = Path(__file__).resolve().parent
RELAY, MILLRACE = "relay", "millrace"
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


@cache
def java(rival: str, build: Path) -> tuple[str, ...]:
    """Fetch and compile what the rival needs."""
    jars = subprocess.check_output([HERE.parent / "scripts/fetch-jars", *ARTIFACTS[rival]], text=True).strip()
    main, classes = f"{rival.title()}Runner", build / "bench/rivals"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, HERE / f"rivals/{main}.java"], check=True)
    opens = (f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES)
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return "java", "-Xmx3g", "-Duser.timezone=UTC", quiet, *opens, "-cp", f"{classes}:{jars}", main


def millrace_command(
    build: Path, query: str, route: Route, mode: str = "update", delivery: str = "at-least-once"
) -> list[str]:
    kafka = f"USING kafka OPTIONS ('kafka.bootstrap.servers' = '{route.brokers}', 'format' = 'json'"
    sql = f"""CREATE TABLE payments ({COLUMNS})
              {kafka}, 'subscribe' = '{route.source}', 'startingOffsets' = 'earliest');
              CREATE TABLE results {kafka}, 'topic' = '{route.sink}', 'key' = 'card',
                  'outputMode' = '{mode}', 'delivery' = '{delivery}');
              INSERT INTO results {query}"""
    return [str(build / "millrace"), "run", "--checkpoint", str(route.directory), "-e", sql]


def flink_statements(name: str, route: Route) -> list[str]:
    workload = WORKLOADS[name]
    servers = f"'properties.bootstrap.servers' = '{route.brokers}'"
    updates = "PRIMARY KEY" in workload.flink_columns
    connector = "'upsert-kafka', 'key.format' = 'json'" if updates else "'kafka', 'key.format' = 'raw'"
    time = {"dedup": ", arrival AS PROCTIME()", "join": ", WATERMARK FOR ts AS ts - INTERVAL '5' SECOND"}
    return [
        "SET execution.checkpointing.interval=1s",
        f"SET execution.checkpointing.dir={route.directory.as_uri()}",
        "SET execution.buffer-timeout.interval=1ms",
        f"SET table.exec.state.ttl={'5s' if name == 'dedup' else 0}",
        f"""CREATE TABLE payments ({COLUMNS}_LTZ(3) {time.get(name, "")}) WITH (
            'connector' = 'kafka', {servers}, 'topic' = '{route.source}', 'scan.startup.mode' = 'earliest-offset',
            'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')""",
        f"""CREATE TABLE results ({workload.flink_columns}) WITH (
            'connector' = {connector} {"" if updates else ", 'key.fields' = 'card'"}, 'value.format' = 'json',
            {servers}, 'topic' = '{route.sink}', 'properties.linger.ms' = '0', 'properties.batch.size' = '262144')""",
        f"INSERT INTO results {workload.flink_sql or workload.sql}",
    ]


def command(system: str, name: str, route: Route, build: Path) -> list[str]:
    ends = [route.brokers, route.source, route.sink]
    if system == RELAY:
        return [str(build / "bench/kafka/relay"), *ends]
    if system == MILLRACE:
        return millrace_command(build, WORKLOADS[name].sql, route)
    if system == "flink":
        return [*java(system, build), *flink_statements(name, route)]
    return [*java(system, build), *ends, str(route.directory), name, COLUMNS, WORKLOADS[name].sql]
