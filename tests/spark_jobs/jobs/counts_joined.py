from common import payments, run
from pyspark.sql import functions as F

marked = payments().withWatermark("ts", "2 minutes")


def counted(card):
    return marked.filter(F.col("card") == card).groupBy(F.window("ts", "5 minutes")).agg(F.count("*").alias(card))


run(counted("a").join(counted("b"), "window"), "append")
