from common import payments, run
from pyspark.sql import functions as F

windows = payments().withWatermark("ts", "2 minutes").groupBy(F.window("ts", "10 minutes", "5 minutes"), "card")
run(windows.agg(F.sum("amount").alias("total"), F.avg("amount"), F.max("ts")), "append")
