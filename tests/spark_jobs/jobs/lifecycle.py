from common import directory, payments, print_sorted, spark
from pyspark.errors import AnalysisException, StreamingQueryException
from pyspark.sql import functions as F

totals = payments().groupBy("card").sum("amount").writeStream.format("memory").queryName("totals")
query = (
    totals.outputMode("complete").option("checkpointLocation", directory()).trigger(processingTime="1 second").start()
)
query.processAllAvailable()
print(query.name, query.isActive, query.awaitTermination(1), sorted(query.status), query.exception())
print(sum(progress["numInputRows"] for progress in query.recentProgress), query.lastProgress["name"])
print_sorted(spark.table("totals").collect())
query.stop()
print(query.isActive, query.status["message"], spark.streams.active)

failing = payments().select(F.lit(1) / (F.col("amount") - 11)).writeStream.format("noop").start()
try:
    failing.awaitTermination()
except StreamingQueryException:
    print("DIVIDE_BY_ZERO" in str(failing.exception()), failing.isActive)
try:
    payments().select("no_such_column")
except AnalysisException as error:
    print("UNRESOLVED_COLUMN" in str(error))
