import datetime
import decimal

from common import payments, run
from pyspark.sql import functions as F
from pyspark.sql.types import DecimalType, IntegerType


@F.udf("STRUCT<day: DATE, later: TIMESTAMP, parts: ARRAY<INT>, named: MAP<STRING, BOOLEAN>>")
def describe(ts, amount):
    return ts.date(), ts + datetime.timedelta(hours=amount), [amount, None], {"odd": amount % 2 == 1}


double = F.udf(lambda amount: amount * 2 if amount > 2 else None, IntegerType())
third = F.udf(lambda amount: decimal.Decimal(amount) / 3, DecimalType(10, 2))
frame = payments().where(double("amount").isNotNull())
run(frame.select(describe("ts", "amount").alias("d"), double(double("amount")), third("amount").alias("t")), "append")
run(frame.groupBy(double("amount") > 10).agg(F.sum(double("amount"))), "update")
