"""What the jobs share: a session, a stream of one record to a batch, and a way to print a query's rows."""

import json
import os
import tempfile

from pyspark.sql import SparkSession

SCRATCH = tempfile.TemporaryDirectory()
PAYMENT = "card STRING, amount INT, ts TIMESTAMP"

spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.sql.shuffle.partitions", 2)
    .config("spark.sql.session.timeZone", "UTC")
    .config(
        "spark.sql.streaming.stateStore.providerClass",
        "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider",
    )
    .getOrCreate()
)
spark.sparkContext.setLogLevel("ERROR")


def directory():
    return tempfile.mkdtemp(dir=SCRATCH.name)


def at(minutes):
    return f"2024-01-01T{12 + minutes // 60}:{minutes % 60:02}:00Z"


def stream(schema, rows):
    path, names = directory(), [column.split()[0] for column in schema.split(", ")]
    for number, row in enumerate(rows):
        with open(f"{path}/{number:03}.json", "w") as file:
            print(json.dumps(dict(zip(names, row, strict=True))), file=file)
        os.utime(file.name, (1e9 + number, 1e9 + number))
    return spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).json(path)


def payments():
    rows = [("a", 5, 1), ("b", 7, 2), ("a", 11, 4), ("a", 2, 3), ("b", 1, 8), ("c", 9, 12), ("a", 4, 21), ("b", 3, 75)]
    return stream(PAYMENT, [(card, amount, at(minutes)) for card, amount, minutes in rows])


def print_sorted(rows):
    print(*sorted(map(str, rows)), sep="\n")


def run(frame, mode):
    query = frame.writeStream.format("memory").queryName("out").outputMode(mode).trigger(availableNow=True).start()
    query.awaitTermination()
    print_sorted(spark.sql("SELECT * FROM out").collect())


def show(*frames):
    for frame in frames:
        print(frame.columns, *sorted(str(tuple(row)) for row in frame.collect()))


def files(**texts):
    path = directory()
    for name, text in texts.items():
        with open(f"{path}/{name}", "w") as file:
            file.write(text)
    return path
