# `make compare-release RELEASE=4465b5c` prints how this build's output differs from that commit's.
# RELEASE may also name a program. ONLY=TEXT keeps the cases whose command line contains TEXT.

RELEASE_PROGRAM = $(or $(wildcard $(RELEASE)),$(TOOLS)/commits/$(shell \
	git rev-parse --verify '$(RELEASE)^{commit}')/build/weightfs)

.PHONY: compare-release

$(TOOLS)/commits/%/build/weightfs:
	mkdir -p $(TOOLS)/commits/$*
	git archive $* | tar -x -C $(TOOLS)/commits/$*
	$(MAKE) --silent -C $(TOOLS)/commits/$* BUILD=build

compare-release:
	$(if $(RELEASE),,$(error name a commit or a program with RELEASE=))
	@$(DEPENDENCIES) build run test
	@$(MAKE) $(JOBS) --silent $(PROGRAM) $(RELEASE_PROGRAM) $(TOOLS)/venv/ready
	@WEIGHTFS=$(PROGRAM) PYTHONPATH=tests $(PYTHON) tests/compare/compare.py $(RELEASE_PROGRAM) '$(ONLY)'
