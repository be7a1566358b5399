"""A job that changes Delta tables. against_spark.py runs it under both engines."""

import tempfile

from delta.tables import DeltaTable
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
SCRATCH = tempfile.TemporaryDirectory()
PATH = f"{SCRATCH.name}/accounts"


def rows(text):
    last = "named_struct('at', timestamp_seconds(total), 'l', array(op))"
    return spark.sql(f"SELECT *, {last} AS last FROM VALUES {text} AS rows(id, Name, total, op)")


def show():
    texts = table.toDF().selectExpr("id", "Name", "string(total)", "unix_seconds(last.at)", "last.l").collect()
    print(*sorted(str(tuple(row)) for row in texts), flush=True)


def upsert(batch, number):
    merge = table.alias("t").merge(batch.alias("s"), "t.id <=> s.id").whenMatchedDelete("s.op = 'd'")
    merge = merge.whenMatchedUpdate(
        F.col("t.total") > 1, {"total": "t.total + s.total / 2", "t.name": F.upper("s.name")}
    )
    merge.whenMatchedUpdateAll().whenNotMatchedInsertAll("op != 'd'").execute()


print(DeltaTable.isDeltaTable(spark, PATH))
builder = DeltaTable.createIfNotExists(spark).location(PATH).addColumn("id", "BIGINT").addColumn("Name", "STRING")
builder = builder.addColumn("total", "DECIMAL(6,2)").addColumn("last", "STRUCT<at: TIMESTAMP, l: ARRAY<STRING>>")
table = builder.partitionedBy("Name").execute()
upsert(rows("(1, 'a', 1, 'c'), (2, 'b', 2, 'c'), (2, 'b', 3, 'c'), (3, 'c', 3, 'c'), (NULL, 'n', 4, 'c')"), 0)
show()

changes = rows(
    "(1, 'x', 7, 'u'), (2, 'y', 1, 'u'), (3, '', 0, 'd'), (NULL, 'm', 2, 'u'), (4, 'z', 4, 'c'), (5, '', 0, 'd')"
)
changes.write.json(f"{SCRATCH.name}/changes")
stream = spark.readStream.schema(changes.schema).json(f"{SCRATCH.name}/changes")
stream.writeStream.foreachBatch(upsert).trigger(availableNow=True).start().awaitTermination()
show()

try:
    upsert(rows("(1, 'p', 1, 'u'), (1, 'q', 2, 'u')"), 0)
except Exception as error:
    print("DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE" in str(error))

source = rows("(4, '', 0, 'd'), (4, '', 1, 'd'), (1, '', 0, 'd'), (6, 'w', 6, 'c')")
merge = table.alias("t").merge(source, F.col("t.id") == source.id).whenMatchedDelete()
merge = merge.whenNotMatchedInsert(values={"id": "id * 10", "total": "total"})
merge.whenNotMatchedBySourceUpdate("total > 3", {"total": "-total"}).execute()
source.createOrReplaceTempView("source")
spark.sql(f"""MERGE INTO delta.`{PATH}` AS t USING (SELECT * FROM source WHERE id != 4) s ON t.id = s.id * 10 -- A note.
    WHEN MATCHED AND CASE WHEN s.op = 'c' THEN true END THEN UPDATE SET t.Name = concat(s.op, ','), total = s.total + 1
    WHEN NOT MATCHED THEN INSERT (id, Name) VALUES (s.id, coalesce(NULL, 'THEN'))
    WHEN NOT MATCHED BY SOURCE AND t.id IS NULL THEN DELETE""")
table.update(set={"id": F.lit(9)})
table.delete("total = 2.5")
show()

OTHER = f"{SCRATCH.name}/other"
for version in 0, 0, 2:
    spark.range(1).write.format("delta").mode("append").options(txnAppId="job", txnVersion=version).save(OTHER)
print(spark.sql(f"SELECT count(*) FROM delta.`{OTHER}`").first()[0])
spark.sql("SELECT 'a' AS s").write.format("delta").mode("overwrite").option("overwriteSchema", True).save(OTHER)
print(spark.read.format("delta").load(OTHER).collect())
