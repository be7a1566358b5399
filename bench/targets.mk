# `make bench BENCH='--parts latency --rounds 1'` runs a part; BENCH=--help lists the options.
.PHONY: bench
bench: ## millrace beside a bare librdkafka relay, on a real broker (about 5 minutes)
	@scripts/setup build test
	@$(MAKE) --no-print-directory -j$(JOBS) all $(BUILD)/bench/relay $(BUILD)/bench/load
	python3 bench/beside_relay.py --build $(BUILD) $(BENCH)

$(BUILD)/bench/relay $(BUILD)/bench/load: %: %.c.o $(BUILD)/bench/clients.c.o
	$(CC) $(LDFLAGS) -o $@ $^ $(filter %rdkafka %rdkafka.so,$(LDLIBS))
