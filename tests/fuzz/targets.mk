# Each tests/fuzz/NAME_fuzz.c is a libFuzzer program, built by clang with ASan and UBSan in build/fuzz.
FUZZ_SECONDS ?= 600
FUZZERS      ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))

flags.fuzz := $(flags.asan) -O1 -fsanitize=fuzzer-no-link -Wno-unknown-warning-option -D__SANITIZE_ADDRESS__ # As gcc defines it.

.PHONY: fuzz fuzz-each fuzz-replays
fuzz: ## runs each fuzzer for FUZZ_SECONDS; FUZZERS=eval picks some
	@$(MAKE) -j$(JOBS) VARIANT=fuzz CC=clang CXX=clang++ fuzz-each

fuzz-each: $(FUZZERS:%=fuzz-run-%)

fuzz-run-%: $(BUILD)/%_fuzz
	@python3 tests/fuzz/seeds.py $* $(BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=120 -rss_limit_mb=4096 -verbosity=0 -print_final_stats=1 \
	    -artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$*

$(BUILD)/%_fuzz: $(BUILD)/tests/fuzz/%_fuzz.c.o $(BUILD)/tests/expressions/answer.c.o $(LIBRARY)
	$(CXX) $(LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

fuzz-replays: $(FUZZERS:%=$(BUILD)/%_replay)

$(BUILD)/%_replay: $(BUILD)/tests/fuzz/%_fuzz.c.o $(BUILD)/tests/fuzz/replay.c.o $(BUILD)/tests/expressions/answer.c.o $(LIBRARY)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS)
