from common import payments, run, spark

payments().withWatermark("ts", "2 minutes").createOrReplaceTempView("payments")
spark.udf.register("shout", lambda text: text.upper() + "!")
query = """SELECT shout(card) AS card, session_window.start, session_window.end, count(*) AS n
           FROM payments GROUP BY card, session_window(ts, '5 minutes')"""
run(spark.sql(query), "append")
