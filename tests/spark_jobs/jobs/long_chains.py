from functools import reduce

from common import show, spark
from pyspark.sql import functions as F

wide = one = spark.sql("SELECT 1 AS id")
for _ in range(120):
    wide = wide.withColumn("id", F.col("id") + 1)
show(wide, reduce(lambda a, b: a.union(b), [one] * 70).groupBy().count())
