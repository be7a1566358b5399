from common import run, stream
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType, StringType, StructField, StructType

schema = StructType([StructField("id", StringType()), StructField("prices", ArrayType(DoubleType()))])
lines = stream("value STRING", [['{"id": "it\'s ${x}", "prices": [1.5, 30]}'], ['{"id": "b", "prices": []}'], ["oops"]])
parsed = lines.select(F.from_json(F.col("value").cast("string"), schema).alias("order")).select("order.*")
prices = parsed.select("id", F.explode_outer(F.transform("prices", lambda price: price * 2)).alias("price"))
sized = prices.withColumn(
    "size", F.when(prices.price > 10, "large").when(prices["price"].isNull(), None).otherwise("small")
)
kept = sized.filter(F.col("id").isNotNull() & ~F.col("id").isin("x", "y")).withColumnRenamed("id", "order")
run(
    kept.select(F.to_json(F.struct("*")).alias("value"), F.upper("order"), F.concat_ws("-", "order", F.lit(1))),
    "append",
)
