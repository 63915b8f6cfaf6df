# Libraries that tests preload into the daemon.

$(BUILD)/tests/shims/%.so: tests/shims/%.c
	@mkdir -p $(@D)
	$(CC) $(WF_CPPFLAGS) -std=c11 $(WARNINGS) -O1 -shared -fPIC -o $@ $<

test-programs: $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/shims/*.c))
