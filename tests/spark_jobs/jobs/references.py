from common import show, spark
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F
from pyspark.sql.functions import col, lit

e = spark.sql("SELECT * FROM VALUES (1, 'cy', 10), (2, 'bo', 10), (3, 'al', 30) AS t(id, name, dept)")
d = spark.sql("SELECT * FROM VALUES (10, 'eng'), (20, 'ops') AS t(dept, name)")
one = spark.sql("SELECT 1 AS id")
using, on = e.join(d, "dept", "left"), e.join(d, e.dept == d.dept, "left")
aliased = e.alias("a").join(d.alias("b"), F.expr("a.dept = b.dept")).withColumn("z", lit(1))
sums = e.groupBy("dept").agg(F.sum("id"))
show(
    using.withColumn("z", lit(1)).filter(d.dept.isNull()),
    using.join(one, "id", "left").select(d.dept, one.id, e["*"]),
    e.alias("a").join(d.alias("b"), "dept", "full").select("dept", "a.dept", "b.*"),
    on.drop(d.dept).filter(d.dept.isNull()),
    on.select(e.id, e.name).filter(d.name.isNull()),
    on.filter(e.id > 0).join(one, e.id == one.id).select(e.name, F.upper(d.name), F.to_json(F.struct(d.name))),
    on.withColumnRenamed("id", "n").withColumn("n", -col("n")).drop("dept").select(d.name, "n"),
    e.withColumn("id", col("id") * 10).filter(e.id > 1),
    e.select("name").filter("id > 1 -- of a column that is gone"),
    aliased.select("a.name", "b.*").filter("a.id > 1 AND 'a.id' != ''"),
    aliased.selectExpr("to_json(struct(a.name, z)) AS j", "to_json(struct(b.*)) k", "transform(array(z), a -> a) l"),
    e.join(sums, e.dept == sums.dept).select("id", "sum(id)"),
    sums.filter(F.count("*") > 1),
    e.drop(col("nope"), one.id),
)
for ordered in (
    e.withColumn("id", -col("id")).orderBy(e.id),
    e.select("id").limit(5).orderBy("name"),
    on.orderBy(e.name).select(d.name),
    aliased.select("a.id").orderBy(F.desc("a.id")),
    sums.filter("dept > 0").orderBy(F.max("name"), "dept"),
):
    print(ordered.collect())
for wrong in (
    lambda: e.withColumn("id", col("id") * 10).select(e.id),
    lambda: e.select("name").select("id"),
    lambda: e.filter(d.name == "eng"),
    lambda: on.select("name"),
):
    try:
        print(wrong().columns)
    except AnalysisException as error:
        print(error.getCondition().split(".")[0])
