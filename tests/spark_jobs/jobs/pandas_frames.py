from common import payments, show
from pyspark.sql import functions as F


def spread(key, frame):
    return frame.assign(card=f"{key[0]}{key[1]}", amount=frame.amount - frame.amount.min(), late=frame.ts.max())


def large(frames):
    for frame in frames:
        yield frame[frame.amount > 4].assign(tags=lambda rows: [[card] for card in rows.card])[["tags", "ts"]]


def apply(batch, number):
    groups = batch.groupBy("card", F.col("amount") > 2)
    show(groups.applyInPandas(spread, "late TIMESTAMP, card STRING, amount BIGINT, ts TIMESTAMP").drop("ts"))
    show(batch.groupBy().applyInPandas(lambda frame: frame[["amount"]].nlargest(1, "amount"), "amount INT"))
    show(batch.mapInPandas(large, "tags ARRAY<STRING>, ts TIMESTAMP"))
    show(batch.filter("false").mapInPandas(large, "tags ARRAY<STRING>, ts TIMESTAMP"))
    print(batch.coalesce(1).sortWithinPartitions("ts").select("amount").tail(2))
    print(sorted(batch.select("card").distinct().rdd.flatMap(lambda row: row).collect()))


payments().writeStream.foreachBatch(apply).trigger(once=True).start().awaitTermination()
