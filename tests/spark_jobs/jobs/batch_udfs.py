from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from common import payments, run
from pyspark.sql.functions import arrow_udf, pandas_udf


@pandas_udf("double")
def share(amount: pd.Series, card: pd.Series) -> pd.Series:
    return amount / (card.str.len() + 1)


@pandas_udf("long")
def minute(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    for batch in batches:
        yield batch.dt.minute


@arrow_udf("string")
def upper(card: pa.Array) -> pa.Array:
    return pc.ascii_upper(card)


run(payments().select(share("amount", "card").alias("s"), minute("ts").alias("m"), upper("card").alias("u")), "append")
