ifneq ($(findstring thread,$(SANITIZE)),)
$(PROGRAM): $(BUILD)/tests/threads/splice.o
$(PROGRAM): private WF_LDLIBS += -Wl,--wrap=splice
endif
