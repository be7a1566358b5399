from common import payments
from pyspark.sql.functions import window

counts = payments().groupBy(window("ts", "5 minutes")).count().orderBy("window")
query = counts.writeStream.outputMode("complete").format("console").option("truncate", False)
query.trigger(availableNow=True).start().awaitTermination()
