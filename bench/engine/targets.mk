.PHONY: bench-engine
bench-engine: $(BUILD)/bench-engine ## Measure the stateful engine in process; PARTS="large over" picks parts
	$< $(PARTS)

$(BUILD)/bench-engine: $(call objects,bench/engine) $(LIBRARY)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS)
