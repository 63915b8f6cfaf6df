# For core/open/test_locale.c: a locale with a decimal comma, a dotless i, and letters beyond ASCII.
TURKISH := $(BUILD)/tests/core/open/tr_TR.ISO-8859-9

$(TURKISH)/LC_NUMERIC:
	@mkdir -p $(@D)
	localedef -i tr_TR -f ISO-8859-9 $(@D)

$(BUILD)/tests/core/open/test_locale: | $(TURKISH)/LC_NUMERIC
