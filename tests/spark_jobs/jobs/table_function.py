from common import run, spark, stream
from pyspark.sql.functions import lit, udtf


@udtf(returnType="word STRING, position INT")
class Words:
    def eval(self, text):
        for position, word in enumerate(text.split()):
            yield word, position


Words(lit("one at a time")).show()
spark.udtf.register("words", Words)
stream("id INT, text STRING", [(1, "to be"), (2, ""), (3, "or not")]).createOrReplaceTempView("lines")
run(spark.sql("SELECT id, word, position FROM lines, LATERAL words(text)"), "append")
