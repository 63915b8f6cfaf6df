UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
PYTHON := $(TOOLS)/venv/bin/python

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(LIBRARY)
	$(LINK) -o $@ $^ $(WF_LDLIBS) $(shell $(PKG_CONFIG) --libs cmocka)
