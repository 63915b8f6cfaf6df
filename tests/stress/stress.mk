# Many readers against a tiny cache: once as built, and once under ThreadSanitizer.

STRESS_SECONDS ?= 120
RUN_STRESS = STRESS_SECONDS=$(STRESS_SECONDS) $(PYTHON) -m pytest -q -s --timeout=0 tests/stress

.PHONY: stress

stress:
	@$(DEPENDENCIES) build run test clang
	@$(MAKE) $(JOBS) --silent $(PROGRAM) $(TOOLS)/venv/ready
	@$(MAKE) $(JOBS) --silent all $(THREAD_SANITIZER)
	WEIGHTFS=$(PROGRAM) $(RUN_STRESS)
	WEIGHTFS=$(BUILD)/threads/weightfs $(RUN_STRESS)
