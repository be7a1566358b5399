# `make help` lists the targets. VARIANT is release, dev, asan or tsan; RDKAFKA is librdkafka's prefix.
VARIANT ?= release
BUILD   ?= build/$(VARIANT)
PREFIX  ?= /usr/local
RDKAFKA ?= build/librdkafka
MAKEFLAGS += --no-builtin-rules --no-print-directory
JOBS    ?= $(shell nproc)

VENV         := build/venv
PYTHON       := $(VENV)/bin/python
SPARK_PYTHON ?= build/spark/bin/python

LAYERS   := base expr sql state host connectors rt cluster udf engine

flags.release := -O2 -g1 -flto=auto
flags.dev     := -O0 -g -DMR_CHECKED
# Under ASan, -O1 takes longer to compile than it saves in the tests. -Og gives false warnings of one kind.
flags.asan    := -Og -g1 -DMR_CHECKED -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
                 -Wno-maybe-uninitialized
flags.tsan    := -O1 -g1 -DMR_CHECKED -fsanitize=thread
# The sanitizer builds link some forty programs, which mold does several times faster. At a fixed address, they need not
# relocate megabytes of the sanitizers' tables at each start.
link.asan := -fuse-ld=mold -no-pie
link.tsan := -fuse-ld=mold -no-pie
link.release := -Wl,--no-as-needed -ljemalloc -Wl,--as-needed

# librdkafka is linked in, so the packages carry it. ThreadSanitizer can be told to ignore only a shared library.
# Its objects come from a newer assembler. When Debian 12's linker relaxes them, it turns a push into a call.
FETCHED     := $(filter build/librdkafka/sha256,$(RDKAFKA)/sha256)
KAFKA_NEEDS := -Wl,--no-relax -lsasl2 -lssl -lcrypto -lcurl -lzstd -llz4 -lz -lm
KAFKA       := $(if $(filter tsan,$(VARIANT)),$(abspath $(BUILD))/librdkafka.so,$(RDKAFKA)/lib/librdkafka.a)
KAFKA_LIBS  := $(KAFKA) $(KAFKA_NEEDS)

WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral -Wno-format-truncation \
            -Wno-missing-field-initializers -Wno-unused-parameter $(WERROR)
# Only what include/millrace.h declares is exported, by the library and, for users' shared objects, by the program.
VISIBILITY := -fPIC -fvisibility=hidden
override CPPFLAGS += -I. -isystem $(RDKAFKA)/include -D_GNU_SOURCE
override CFLAGS   += -std=gnu17 $(WARNINGS) -Wmissing-prototypes -ffp-contract=off -pthread $(VISIBILITY) $(flags.$(VARIANT))
override CXXFLAGS += -std=c++17 $(WARNINGS) -pthread $(VISIBILITY) $(flags.$(VARIANT))
override LDFLAGS  += -pthread $(flags.$(VARIANT)) $(link.$(VARIANT))
# Linked statically, Protobuf's parser adds far less work to each start. Debian's archive cannot go into a library.
PROTOBUF := -l:libprotobuf.a
$(BUILD)/libmillrace.so: PROTOBUF := -lprotobuf
override LDLIBS   += $(KAFKA_LIBS) -lisal -lsnappy -luring -lrocksdb -lpcre2-8 -lcctz -lutf8proc -lxxhash -lcrypto -lcurl $(PROTOBUF) -lz -lm
# base/fiber.c has its own switch for x86-64.
override LDLIBS   += $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),,-l:libboost_context.a)

sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cpp'))
objects = $(patsubst %,$(BUILD)/%.o,$(call sources,$(1)))
LIBRARY := $(BUILD)/libmillrace.a
UNITS   := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))

.PHONY: all library unit program demo test test-builds test-matrix test-long lint format docs-functions differential-queries spark clean help
.SECONDARY:
all: $(BUILD)/millrace ## builds build/millrace
unit: $(UNITS)

program:
	@scripts/setup build
	@$(MAKE) -j$(JOBS) all

demo: program ## installs what is missing, builds, and runs the demo
	@build/millrace demo

# Linking the release library optimises the whole engine once more, so only the full matrix installs that one.
test test-builds: export SHARED_LIBRARY := build/$(if $(MILLRACE_FULL_MATRIX),release,asan)/libmillrace.so
test-builds: program
	@scripts/setup test
	@$(MAKE) -j$(JOBS) VARIANT=asan all library unit build/asan/simulator fuzz-replays
	@$(MAKE) -j$(JOBS) VARIANT=tsan all unit
	@DPKG_DEB_COMPRESSOR_LEVEL=1 $(MAKE) -s deb wheel DIST=build/test-packages

test: test-builds ## installs what is missing, and runs every test, under the sanitizers too; PYTEST='-k name' picks some
	PYTHONDONTWRITEBYTECODE= MILLRACE_VARIANTS="release asan tsan" $(PYTHON) -m pytest -q -n 6 --dist loadgroup $(PYTEST)

test-matrix: ## as `test`, but a test that runs under one sanitizer runs on every build
	@MILLRACE_FULL_MATRIX=1 $(MAKE) test

test-long: ## the long runs, for hours: the full matrix, the simulator, real faults, the fuzzers and the soak
	@$(MAKE) -j1 test-matrix test-librdkafka changing-queries test-debezium simulate simulate-kafka test-old-kafka torture torture-cluster torture-postgres torture-bucket delta-with-spark fuzz soak

lint: ## checks format, clang-tidy, ruff, mypy and the layers' includes
	@scripts/setup build lint
	@$(MAKE) -s $(RDKAFKA)/lib/librdkafka.a build/datasketches/sha256
	@JOBS=$(JOBS) RDKAFKA=$(RDKAFKA) scripts/lint

format: ## formats all C and Python
	@scripts/setup lint
	clang-format -i $$(git ls-files '*.c' '*.h' '*.cpp')
	$(VENV)/bin/ruff format .

library: $(BUILD)/libmillrace.so ## builds libmillrace, for programs that embed a pipeline

docs-functions: all ## writes docs/functions.md from the function table
	$(BUILD)/millrace functions > docs/functions.md

differential-queries: program spark ## compares random queries with Spark; the first run records them, for half an hour
	$(SPARK_PYTHON) tests/differential/queries.py build/millrace build/queries

spark:
	@test -x $(SPARK_PYTHON) || scripts/setup spark

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 26

ifeq ($(BUILD),build/release)
all: build/millrace
build/millrace: $(BUILD)/millrace
	ln -f $< $@
endif

$(BUILD)/millrace: $(call objects,cli) $(if $(filter tsan,$(VARIANT)),$(BUILD)/tests/tsan_threads.c.o) $(LIBRARY)
	$(CXX) $(LDFLAGS) -Wl,--export-dynamic-symbol='millrace_*' -o $@ $^ $(LDLIBS) -lmicrohttpd

# A test build aborts when a running worker blocks.
GUARDED := $(if $(filter-out release,$(VARIANT)),$(BUILD)/millrace) $(BUILD)/unit/blocking_calls_test
$(GUARDED): $(BUILD)/tests/blocking_calls.c.o
$(GUARDED): private override LDFLAGS += $(shell sed -n 's/^FORBID.\([a-z_]*\),.*/-Wl,--wrap=\1/p' tests/blocking_calls.c)

# It leaves the choice of an allocator to the program that embeds it.
$(BUILD)/libmillrace.so: $(call objects,$(LAYERS))
	echo '{ global: millrace_*; local: *; };' >$@.symbols
	$(CXX) -pthread $(flags.$(VARIANT)) -shared -Wl,-soname,libmillrace.so.1,--version-script=$@.symbols -o $@ $^ $(LDLIBS)

$(BUILD)/tests/tsan_threads.c.o: override CFLAGS += -fvisibility=default
$(BUILD)/host/process.c.o: $(BUILD)/python.zip host/Host.java
$(BUILD)/host/process.c.o: override CPPFLAGS += -DMR_PYTHON_ARCHIVE='"$(BUILD)/python.zip"'
$(BUILD)/cli/monitor/server.c.o: $(wildcard cli/monitor/page.*)
$(BUILD)/host/process.c.o $(BUILD)/cli/monitor/server.c.o: override CFLAGS += -fno-lto
$(BUILD)/python.zip: $(shell find python/millrace -name '*.py')
	@rm -rf $(BUILD)/python && mkdir -p $(BUILD)/python && cp --parents $^ $(BUILD)
	@python3 -m zipfile -c $@ $(BUILD)/python/millrace

$(LIBRARY): $(call objects,$(LAYERS)) | $(KAFKA)
	@rm -f $@
	@gcc-ar rcsT $@ $^

build/librdkafka/sha256: scripts/fetch-librdkafka
	@$< $(@D)

$(abspath $(BUILD))/librdkafka.so: $(FETCHED)
	@mkdir -p $(@D)
	$(CC) -shared -pthread -o $@ -Wl,--whole-archive $(RDKAFKA)/lib/librdkafka.a -Wl,--no-whole-archive $(KAFKA_NEEDS)

$(RDKAFKA)/lib/librdkafka.a: | $(FETCHED)

$(BUILD)/unit/%: $(BUILD)/tests/unit/%.c.o $(BUILD)/tests/unit/main.c.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(shell pkg-config --libs check)

$(BUILD)/%.c.o: %.c $(FETCHED)
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	@echo "  CXX $<"
	@$(CXX) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf build

-include $(wildcard */targets.mk */*/targets.mk)
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
