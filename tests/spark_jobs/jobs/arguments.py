import numpy as np
import pandas as pd
from common import show, spark
from pyspark import SparkConf
from pyspark.errors import ParseException, PythonException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.functions import col, lit
from pyspark.sql.utils import AnalysisException

t = spark.sql("SELECT 1 id, 'xax' s, 'x' c, array('a', 'b') tags, TIMESTAMP_NTZ '2024-01-01 10:00:00' ts")
values = [
    *(trim("s", "c") for trim in (F.trim, F.ltrim, F.rtrim, F.btrim)),
    F.convert_timezone(None, lit("Asia/Tokyo"), "ts"),
    F.try_to_date(lit("01/2024"), "MM/yyyy"),
    F.transform("tags", F.upper),
    F.transform("tags", f=lambda tag, n: F.concat(tag, n.cast("string"))),
    F.array_insert("tags", 1, "s"),
    F.mask(lit("Ab1"), digitChar=lit("#")),
    F.str_to_map(lit("a=1,b=2"), keyValueDelim=lit("=")),
    F.make_dt_interval(hours="id").cast("string"),
    F.coalesce(lit(None), "s"),
    F.overlay("s", "c", 2),
    F.locate("x", "s", pos=2),
    F.timestamp_add("HOUR", "id", "ts"),
    F.like("s", lit("x%")),
    F.ilike("s", lit("X!%"), lit("!")),
    F.rlike("s", "c"),
    F.bitwise_not("id"),
    F.create_map(col("id") > np.int64(1), lit(np.float64(2))),
    F.expr("id + 1 -- one more") * 2,
    F.expr("CASE WHEN id = 1 THEN s END"),
    F.expr("ts + INTERVAL 1 DAY"),
]
print(*t.select([value.alias(f"v{n}") for n, value in enumerate(values)]).first(), sep="\n")
show(
    t.select(F.expr("id+1 y"), F.expr("id AS `a``b`"), F.expr("s IS NULL n"), F.expr("posexplode(tags) AS (p, q)")),
    t.agg(F.mean("id"), F.listagg("s", "c").alias("l"), F.percentile("id", (0.5, 1.0)).alias("p")),
    t.agg({"id": "mean"}),
    t.orderBy(F.desc_nulls_last("s"), F.asc_nulls_last("c"), F.desc_nulls_first("id")).select("id"),
    spark.createDataFrame(pd.DataFrame({"n": [1, 2], "t": pd.to_datetime(["2024-01-01", None])})),
    spark.sql("SELECT 'stream' AS stream -- stream"),
    spark.sql("SELECT :a AS a, ':a' AS b, '1'::int AS c", args={"a": "it's"}),
    spark.sql("SELECT 1 - ? AS a, '?' AS b", args=[-1]),
    spark.sql("SELECT {c}, {n} AS n FROM {t}", t=t, c=t.s, n="x'"),
)
t.select("id", "tags").show(vertical=True)

spark.udf.register("twice", lambda n: n * 2, "int")
early = t.selectExpr("twice(id) AS a", "id")
spark.udf.register("twice", lambda n: n * 20, "int")
show(early.withColumn("b", F.expr("twice(id)")))

names = {}
exec(f"from {F.__name__} import *", names)
print([name for name in ("len", "any", "date", "random", "decimal", "chr", "sum", "to_json") if name in names])
print(issubclass(ParseException, AnalysisException), PythonException.__name__)
print(SparkSession.builder.config(conf=SparkConf().set("my.key", "1")).getOrCreate().conf.get("my.key"))
