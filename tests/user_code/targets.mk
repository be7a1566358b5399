# Test scripts look for a shared object beside their SQL.
PLUGINS := tests/user_code/plugin.so examples/heartbeat/native.so
test-builds: $(PLUGINS)
$(PLUGINS): %.so: %.c include/millrace.h | program
	$(CC) -O2 $(WARNINGS) -shared -fPIC -Iinclude -o $@ $<
