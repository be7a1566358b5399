"""against_spark.py MILLRACE DIRECTORY: checks Delta in both directions against Delta's own Spark library.

Spark writes a table with each feature, and millrace must read the same rows. Then millrace adds rows. Either Spark
reads them, or millrace has refused the table by the feature's name. DIRECTORY/written keeps what Spark wrote.
"""

import io
import json
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from pyspark.sql import SparkSession

VERSION = "4.1.0"
JARS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "millrace" / f"delta-{VERSION}"
VECTORS = "'delta.enableDeletionVectors' = 'true'"
COLUMNS = "(id BIGINT, name STRING)"
ROWS = "INSERT INTO {} SELECT id, concat('n', id) FROM range(0, 6, 1, 1)"
NESTED = """(id BIGINT, `old name` STRING, gone INT, at TIMESTAMP, s STRUCT<a: INT, b: ARRAY<STRUCT<c: INT>>>,
             m MAP<STRING, STRUCT<d: DECIMAL(5, 2)>>, day DATE)"""
NESTED_STEPS = [
    """INSERT INTO {} SELECT id, concat('n', id), id, timestamp_seconds(id),
       IF(id = 1, NULL, struct(id, array(struct(id)))), map('k', struct(id / 4)),
       IF(id < 3, DATE'2026-01-31', NULL) FROM range(0, 5, 1, 1)""",
    "ALTER TABLE {} RENAME COLUMN `old name` TO name",
    "ALTER TABLE {} RENAME COLUMN s.a TO z",
    "ALTER TABLE {} RENAME COLUMN day TO date",
    "ALTER TABLE {} DROP COLUMN gone",
    "ALTER TABLE {} ADD COLUMN gone INT",
    "DELETE FROM {} WHERE id = 2",
]


def with_property(setting):
    return f"{COLUMNS} USING delta TBLPROPERTIES ({setting})", [ROWS, "DELETE FROM {} WHERE id = 1"]


def mapped(mode):
    properties = f"'delta.columnMapping.mode' = '{mode}', {VECTORS}"
    return f"{NESTED} USING delta PARTITIONED BY (day) TBLPROPERTIES ({properties})", NESTED_STEPS


# How each table is declared, what is then done to it, and the feature for which writing is refused.
TABLES = {
    "partitioned": (
        "(id BIGINT, name STRING, at TIMESTAMP) USING delta PARTITIONED BY (name, at)",
        ["INSERT INTO {} VALUES (1, 'a b%/+=é', TIMESTAMP'2026-01-31 08:00:00.5'), (2, NULL, NULL)"],
        None,
    ),
    "vectors": (*with_property(VECTORS), None),
    "mapped_by_name": (*mapped("name"), None),
    "mapped_by_id": (*mapped("id"), None),
    "change_feed": (*with_property("'delta.enableChangeDataFeed' = 'true'"), None),
    "v2_checkpoint": (*with_property("'delta.checkpointPolicy' = 'v2', 'delta.checkpointInterval' = '2'"), None),
    "row_tracking": (*with_property("'delta.enableRowTracking' = 'true'"), "rowTracking"),
    "commit_times": (*with_property("'delta.enableInCommitTimestamps' = 'true'"), "inCommitTimestamp"),
    "clustered": (f"{COLUMNS} USING delta CLUSTER BY (id)", [ROWS], "clustering"),
    "widened": (
        "(id INT, name STRING) USING delta TBLPROPERTIES ('delta.enableTypeWidening' = 'true')",
        [ROWS, "ALTER TABLE {} ALTER COLUMN id TYPE BIGINT", "INSERT INTO {} VALUES (5000000000, 'wide')"],
        "typeWidening",
    ),
}


def start_spark(directory):
    for name in ("delta-spark_4.1_2.13", "delta-storage"):
        if not (JARS / f"{name}-{VERSION}.jar").exists():
            artifact = f"-Dartifact=io.delta:{name}:{VERSION}"
            subprocess.run(["mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={JARS}"], check=True)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.extraClassPath": f"{JARS}/*",
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def millrace(path, query):
    sql = f"CREATE TABLE t USING delta OPTIONS ('path' = '{path}'); {query}"
    return subprocess.run([sys.argv[1], "run", "-e", sql], capture_output=True, text=True, check=False)


def rows_of_spark(spark, path):
    return sorted(row[0] for row in spark.sql(f"SELECT to_json(struct(*)) FROM delta.`{path}`").collect())


def find_fault(spark, path, refused_for):
    before, read = rows_of_spark(spark, path), millrace(path, "SELECT to_json(struct(*)) AS j FROM t")
    if sorted(json.loads(line)["j"] for line in read.stdout.splitlines()) != before:
        return f"millrace reads\n{read.stdout}{read.stderr}and Spark reads\n{before}"
    wrote = millrace(path, "INSERT INTO t SELECT * FROM t")
    if refused_for and (refused_for not in wrote.stderr or wrote.returncode != 1):
        return f"it was not refused for {refused_for}:\n{wrote.stderr}"
    if (after := rows_of_spark(spark, path)) != sorted(before * (1 if refused_for else 2)):
        return f"{wrote.stderr}Spark then reads\n{after}"
    return None


def merges_agree(directory):
    """The job runs in this process under Spark, and then in one of its own with its imports changed."""
    job = Path(__file__).with_name("merge_job.py")
    with redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(job))
    changed = job.read_text().replace("from pyspark", "from millrace").replace("from delta", "from millrace.delta")
    (directory / job.name).write_text(changed)
    environment = os.environ | {"MILLRACE": sys.argv[1], "PYTHONPATH": str(job.resolve().parents[2] / "python")}
    ours = subprocess.check_output([os.environ["MILLRACE_PYTHON"], directory / job.name], env=environment, text=True)
    print("merges: agree" if ours == printed.getvalue() else f"merges give\n{ours}and in Spark\n{printed.getvalue()}")
    return ours == printed.getvalue()


def main():
    directory = Path(sys.argv[2]).resolve()
    directory.mkdir(parents=True)
    spark, faults = start_spark(directory), 0
    for name, (declaration, steps, refused_for) in TABLES.items():
        path = directory / "shared" / name
        for step in (f"CREATE TABLE {{}} {declaration}", *steps):
            spark.sql(step.format(f"delta.`{path}`"))
        shutil.copytree(path, directory / "written" / name, ignore=shutil.ignore_patterns("*.crc"))
        fault = find_fault(spark, path, refused_for)
        print(f"{name}: {fault or 'agrees'}", flush=True)
        faults += bool(fault)
    sys.exit(not merges_agree(directory) or bool(faults))


if __name__ == "__main__":
    main()
