ANSWER := $(BUILD)/tests/expressions/answer.c.o

$(BUILD)/unit/expression_test $(BUILD)/unit/text_test: $(BUILD)/unit/%: \
		$(BUILD)/tests/unit/%.c.o $(BUILD)/tests/unit/main.c.o $(ANSWER) $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(shell pkg-config --libs check)

$(BUILD)/answer: $(BUILD)/tests/expressions/answer_main.c.o $(ANSWER) $(LIBRARY)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS)
