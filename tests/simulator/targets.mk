SEEDS      ?= 10000
FIRST_SEED ?= 1
FAULTS     ?= 200

.PHONY: simulate torture
simulate: program ## runs the engine through simulated faults, for SEEDS seeds from FIRST_SEED
	@$(MAKE) $(BUILD)/simulator
	$(BUILD)/simulator $(FIRST_SEED) $(SEEDS)

torture: program ## runs a pipeline on three real brokers through FAULTS faults
	@scripts/setup test
	TORTURE_FAULTS=$(FAULTS) $(PYTHON) -m pytest -qs --timeout 0 tests/torture

$(BUILD)/tests/simulator/disk.c.o: override CFLAGS += -fno-lto
$(BUILD)/simulator: $(patsubst %,$(BUILD)/%.o,$(wildcard tests/simulator/*.c)) $(LIBRARY)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS)
