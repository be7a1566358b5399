from common import PAYMENT, at, run, stream

rows = [("a", 1, at(0)), ("a", 2, at(1)), ("b", 3, at(2)), ("c", 4, at(30)), ("c", 5, at(31)), ("d", 6, at(32))]
first = stream(PAYMENT, rows)
run(first.dropDuplicates(["card"]), "append")
run(first.withWatermark("ts", "5 minutes").dropDuplicatesWithinWatermark(["card"]), "append")
run(first.select("card").union(first.selectExpr("upper(card)")).distinct(), "append")
