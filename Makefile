# make [VARIANT=release|dev|asan|tsan] [all|unit]. `make help` lists the other targets.
VARIANT ?= release
BUILD   ?= build/$(VARIANT)
PREFIX  ?= /usr/local
MAKEFLAGS += --no-builtin-rules

LAYERS   := base expr sql state connectors rt engine

flags.release := -O2 -g -flto=auto
flags.dev     := -O0 -g -DMR_CHECKED
flags.asan    := -O1 -g1 -DMR_CHECKED -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
flags.tsan    := -O1 -g1 -DMR_CHECKED -fsanitize=thread
malloc.release := -Wl,--no-as-needed -ljemalloc -Wl,--as-needed

WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral -Wno-format-truncation \
            -Wno-missing-field-initializers -Wno-unused-parameter $(WERROR)
override CPPFLAGS += -I. -D_GNU_SOURCE
override CFLAGS   += -std=gnu17 $(WARNINGS) -Wmissing-prototypes -ffp-contract=off -pthread $(flags.$(VARIANT))
override CXXFLAGS += -std=c++17 $(WARNINGS) -pthread $(flags.$(VARIANT))
override LDFLAGS  += -pthread $(flags.$(VARIANT)) $(malloc.$(VARIANT))
override LDLIBS   += -lrdkafka -luring -lrocksdb -lsimdjson -lpcre2-8 -lcctz -lutf8proc -lxxhash -lcrypto -lcsv -lz -lm

sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cpp'))
objects = $(patsubst %,$(BUILD)/%.o,$(call sources,$(1)))
LIBRARY := $(BUILD)/libmillrace.a
UNITS   := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))

.PHONY: all unit clean
.SECONDARY:
all: $(BUILD)/millrace
unit: $(UNITS)

ifeq ($(BUILD),build/release)
all: build/millrace
build/millrace: $(BUILD)/millrace
	ln -f $< $@
endif

$(BUILD)/millrace: $(call objects,cli) $(LIBRARY)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(LIBRARY): $(call objects,$(LAYERS))
	@rm -f $@
	@gcc-ar rcsT $@ $^

$(BUILD)/unit/%: $(BUILD)/tests/unit/%.c.o $(BUILD)/tests/unit/main.c.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(shell pkg-config --libs check)

$(BUILD)/%.c.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	@echo "  CXX $<"
	@$(CXX) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf build

-include $(wildcard */targets.mk tests/*/targets.mk)
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
