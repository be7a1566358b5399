from common import payments, run
from pyspark.sql import functions as F

small = payments().withWatermark("ts", "2 minutes").groupBy(F.window("ts", "5 minutes"), "card").count()
run(small.groupBy(F.window(small.window, "30 minutes")).agg(F.sum("count"), F.count("*").alias("parts")), "append")
