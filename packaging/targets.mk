SHARE = $(DESTDIR)$(PREFIX)/share
VERSION = $(shell sed -n 's/^\#define MR_VERSION "\(.*\)"/\1/p' engine/pipeline.h)
DIST ?= build/dist
SHARED_LIBRARY ?= $(BUILD)/libmillrace.so

.PHONY: install deb wheel
install: program ## copies the program, the library with its header, the manual and shell completion to PREFIX
	@$(MAKE) -j$(JOBS) $(SHARED_LIBRARY)
	install -D -s $(BUILD)/millrace $(DESTDIR)$(PREFIX)/bin/millrace
	install -D -s -m 644 $(SHARED_LIBRARY) $(DESTDIR)$(PREFIX)/lib/libmillrace.so.1
	ln -sf libmillrace.so.1 $(DESTDIR)$(PREFIX)/lib/libmillrace.so
	install -D -m 644 include/millrace.h $(DESTDIR)$(PREFIX)/include/millrace.h
	install -D -m 644 -t $(SHARE)/doc/millrace docs/* CHANGELOG.md LICENSE
	install -m 644 $(RDKAFKA)/share/doc/librdkafka/LICENSES.txt $(SHARE)/doc/millrace/LICENSES.librdkafka
	install -m 644 build/datasketches/LICENSES.txt $(SHARE)/doc/millrace/LICENSES.datasketches
	install -m 644 /usr/share/doc/libprotobuf-dev/copyright $(SHARE)/doc/millrace/LICENSES.protobuf
	install -d $(DESTDIR)$(PREFIX)/lib/pkgconfig $(SHARE)/man/man1 $(SHARE)/bash-completion/completions
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' include/millrace.pc.in >$(DESTDIR)$(PREFIX)/lib/pkgconfig/millrace.pc
	$(BUILD)/millrace man >$(SHARE)/man/man1/millrace.1
	$(BUILD)/millrace completion bash >$(SHARE)/bash-completion/completions/millrace

deb: ## builds a Debian package, with a systemd unit, in build/dist
	@scripts/setup package
	packaging/make-deb $(VERSION) $(DIST)

wheel: ## builds a Python wheel that carries the program, in build/dist
	@scripts/setup package
	python3 -m venv build/pip
	build/pip/bin/pip wheel -q --disable-pip-version-check --no-deps -w $(DIST) .
