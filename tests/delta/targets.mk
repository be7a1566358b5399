# Delta's library runs only on the patch of Spark that it was built for, which is not the one in build/spark.
build/delta-spark/bin/pyspark: tests/delta/targets.mk
	python3 -m venv build/delta-spark
	build/delta-spark/bin/pip install -q --disable-pip-version-check pyspark==4.1.0 delta-spark==4.1.0
	touch $@

.PHONY: delta-with-spark
delta-with-spark: program build/delta-spark/bin/pyspark ## checks Delta in both directions against Delta's own Spark library
	@scripts/setup test
	@rm -rf build/delta
	MILLRACE_PYTHON=$(abspath $(PYTHON)) build/delta-spark/bin/python tests/delta/against_spark.py build/millrace build/delta
