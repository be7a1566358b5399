from common import directory, payments, run, spark
from pyspark.sql import functions as F

path = directory()
with open(f"{path}/cards.csv", "w") as file:
    file.write("card,country,cap\na,NL,10\nb,DE,5\n")
cards = spark.read.option("header", True).option("inferSchema", True).csv(path)
joined = payments().join(F.broadcast(cards), "card", "left")
run(joined.groupBy("country").agg(F.count_if(F.col("amount") > F.col("cap")).alias("over"), F.min("amount")), "update")
