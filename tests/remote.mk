# The program that shows where a request would go, and sends none.

FIRST_REQUEST = $(BUILD)/tests/core/remote/first_request

$(FIRST_REQUEST): %: %.o $(LIBRARY)
	$(LINK) -o $@ $^ $(WF_LDLIBS)

test-programs: $(FIRST_REQUEST)
