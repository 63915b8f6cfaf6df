# `make compare-release RELEASE=4465b5c` prints what this build shows otherwise than that commit,
# or than the program that RELEASE names. ONLY=TEXT keeps the cases whose command holds TEXT.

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
