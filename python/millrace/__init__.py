"""PySpark's streaming API on the millrace engine: import `millrace` where a job imports `pyspark`."""

from millrace.conf import SparkConf as SparkConf

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    if name == "Row":
        from millrace.sql.row import Row

        return Row
    raise AttributeError(f"millrace has no {name}: it has no RDDs or SparkContext, so use millrace.sql.SparkSession")
