.PHONY: differential-expressions
differential-expressions: $(BUILD)/answer spark ## compares 10,000 random expressions with Spark; COMPARE='--legacy --seed 2' varies it
	$(SPARK_PYTHON) tests/differential/expressions.py --program $< --cache build/spark-answers.jsonl $(COMPARE)
