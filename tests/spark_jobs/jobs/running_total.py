from common import spark
from pyspark.sql import functions as F
from pyspark.sql.window import Window

orders = spark.createDataFrame(
    [("ann", 1, 10.5), ("bob", 2, 20.0), ("ann", 3, 9.5), ("cy", 4, 3.0), ("bob", 5, None)], ["name", "day", "amount"]
)
so_far = Window.partitionBy("name").orderBy("day").rowsBetween(Window.unboundedPreceding, Window.currentRow)
orders.withColumn("running", F.sum("amount").over(so_far)).orderBy("name", "day").show()
totals = orders.groupBy("name").agg(F.sum("amount").alias("total"))
ranked = totals.select("*", F.rank().over(Window.orderBy(F.desc("total"))).alias("rank"))
ranked.orderBy(F.col("rank"), "name").show()
print(orders.count(), orders.na.fill(0).where(orders.day > 4).collect(), ranked.dtypes)
