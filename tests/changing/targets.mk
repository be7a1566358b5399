.PHONY: changing-queries
changing-queries: $(BUILD)/millrace ## compares 100,000 random changing queries with SQLite; COMPARE='--first-seed 6250' varies it
	$(PYTHON) tests/changing/against_sqlite.py --program $< $(COMPARE)
