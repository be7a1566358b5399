.PHONY: torture-cluster
torture-cluster: program ## hurts a cluster's processes and broker 100 times, and compares its output with one process's
	@scripts/setup test
	SHARING_FAULTS=100 $(PYTHON) -m pytest -q --timeout 0 tests/sharing/test_sharing_faults.py
