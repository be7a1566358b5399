from common import at, run, stream
from pyspark.sql import functions as F

rows = [("view", 1, 0), ("view", 2, 1), ("click", 1, 3), ("view", 3, 12), ("click", 2, 14), ("click", 3, 15)]
rows += [("view", 4, 90), ("click", 4, 91), ("view", 5, 200), ("click", 5, 201)]
events = stream("kind STRING, ad INT, ts TIMESTAMP", [(kind, ad, at(minutes)) for kind, ad, minutes in rows])
views = events.where("kind = 'view'").selectExpr("ad AS viewed", "ts AS view_ts").withWatermark("view_ts", "1 minute")
clicks = events.where("kind = 'click'").select(F.col("ad").alias("clicked"), F.col("ts").alias("click_ts"))
condition = F.expr("viewed = clicked AND click_ts BETWEEN view_ts AND view_ts + INTERVAL 5 MINUTES")
joined = views.join(clicks.withWatermark("click_ts", "1 minute"), condition, "leftOuter").drop("click_ts")
run(joined.groupBy(F.window("view_ts", "10 minutes")).agg(F.count("*"), F.count("clicked")), "append")
