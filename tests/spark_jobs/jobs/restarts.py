import os

from common import directory, files, show, spark

source, output = files(a='{"k": "a"}\n'), directory()
keys = spark.readStream.schema("k STRING").json(source)
spark.conf.set("spark.sql.streaming.checkpointLocation", directory())
for _ in range(2):
    query = keys.writeStream.format("json").queryName("copy").trigger(availableNow=True).start(output)
    query.awaitTermination()
show(spark.read.json(output))

query = keys.writeStream.format("memory").queryName("kept").start()
query.processAllAvailable()
kept = spark.table("kept").select("kept.k")
show(kept)
os.rename(files(b='{"k": "b"}\n') + "/b", f"{source}/b")
query.processAllAvailable()
show(kept)
query.stop()

keys.createOrReplaceTempView("keys")
print(spark.sql("SELECT * FROM keys").isStreaming, spark.sql("SELECT 1 AS keys").isStreaming)
