import datetime as dt
import os

from common import PAYMENT, at, directory, files, show, spark
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F


def lines(*rows):
    return "".join(f'{{"card": "{card}", "amount": {amount}, "ts": "{at(amount)}"}}\n' for card, amount in rows)


def drain(frame, function, mode="append", checkpoint=None):
    writer = frame.writeStream.foreachBatch(function).outputMode(mode).trigger(availableNow=True)
    writer.option("checkpointLocation", checkpoint or directory()).start().awaitTermination()


def display(batch, number):
    print(number, end=" ")
    show(batch)


def save(batch, number):
    marked = batch.withColumn("id", F.expr("uuid()")).persist()
    marked.write.mode("append").json(output)
    print(number, batch.isStreaming, batch.count(), marked.join(spark.read.json(output), "id").count())
    marked.unpersist()
    batch.createOrReplaceTempView("batch")
    show(batch.sparkSession.sql("SELECT card, max(ts) FROM batch GROUP BY card"))


def fail(batch, number):
    display(batch, number)
    raise ValueError("not today")


source, output, checkpoint = files(a=lines(("a", 1), ("b", 2), ("a", 3))), directory(), directory()
payments = spark.readStream.schema(PAYMENT).json(source)
drain(payments, save, checkpoint=checkpoint)

# The batch that failed comes again as it was, though more rows have arrived.
os.rename(files(b=lines(("c", 4))) + "/b", f"{source}/b")
try:
    drain(payments, fail, checkpoint=checkpoint)
except StreamingQueryException as error:
    print("not today" in str(error))
os.rename(files(c=lines(("a", 5))) + "/c", f"{source}/c")
drain(payments, display, checkpoint=checkpoint)

totals = payments.groupBy("card").agg(F.sum("amount").alias("total"))
drain(totals, display, "complete")
drain(totals.select(F.concat_ws("=", "card", "total").alias("text")), display, "update")
values = [F.lit(b"\x00\xff"), F.lit(float("nan")), F.lit(dt.date(2024, 1, 2)), F.expr("1.50"), F.lit(None)]
values += [F.expr("map(1, array(named_struct('t', TIMESTAMP '2024-01-02 03:04:05.678901')))"), F.lit("a\n\u2028")]
typed = payments.filter("amount = 1").select([value.alias(f"v{n}") for n, value in enumerate(values)])
drain(typed, lambda batch, _: show(batch.withColumn("v0", F.hex("v0"))))

# What JSON cannot hold stays as it is, in a batch and in a persisted frame.
odd = payments.filter("amount = 1").selectExpr(
    "to_variant_object(named_struct('day', date(ts), 'f', 1.5F, 'b', X'00')) AS v",
    "string(X'61FF') AS s",
    "map(array(1), map(X'FF', 2)) AS m",
    "INTERVAL '1 02' DAY TO HOUR AS i",
    "make_interval(1, 2, 0, 3) AS c",
    "rand() AS r",
)
described = "schema_of_variant(v)", "hex(s)", "hex(map_keys(m[array(1)])[0]) AS k", "string(i)", "string(c)"
drain(
    odd,
    lambda batch, _: show(*(each.selectExpr(*described) for each in (batch, batch.select("*", F.rand()).persist()))),
)

# In update mode, all that follows the aggregate sees each group once, as the batch left it.
names = spark.sql("SELECT * FROM VALUES ('a', 'x'), ('a', 'y'), ('b', 'z') AS names(card, name)")
payments.createOrReplaceTempView("payments")
drain(totals.filter("total < 5"), display, "update")
drain(totals.join(names, "card"), display, "update")
drain(totals.select(F.explode(F.array("total", F.lit(0)))).union(payments.select("amount")), display, "update")
drain(spark.sql("SELECT card, count(*) FROM payments GROUP BY ROLLUP (card)"), display, "update")

# In complete mode a batch is one whole table, even if that is empty or a union.
drain(totals.filter("total = 1"), display, "complete")
others = spark.readStream.schema(PAYMENT).json(files(a=lines(("z", 7))))
both = totals.union(others.agg(F.lit("others"), F.sum("amount")))
drain(both, display, "complete")
drain(both.orderBy(F.desc("total")).limit(2), display, "complete")
drain(totals.withColumn("now", F.current_timestamp()).withWatermark("now", "1 minute").drop("now"), display, "complete")
