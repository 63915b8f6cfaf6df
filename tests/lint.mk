# `make lint` checks, and `make format` rewrites. `make tidy/core/model/model.c` checks one file.

FOLDERS := $(wildcard .ci core docs fs mount-helpers tests)
C_FILES = $(sort $(shell find $(FOLDERS) -name '*.c'))
HEADERS = $(sort $(shell find $(FOLDERS) -name '*.h'))
TYPED_PYTHON = $(shell find $(filter-out tests,$(FOLDERS)) -name '*.py')
SHELL_SCRIPTS = $(shell grep -rlIE '^.(!/.*[/ ](ba)?sh$$| shellcheck shell=)' $(FOLDERS))
LINTERS := $(TOOLS)/venv/lint-ready
LINT_FLAGS = $(WF_CPPFLAGS) $(LINT_CPPFLAGS) -std=c11 $(WARNINGS)
QUICK_LINTS := lint-format lint-python lint-shell lint-headers lint-layers

.PHONY: lint format lint-tidy lint-tools $(QUICK_LINTS)

lint:
	@$(DEPENDENCIES) build lint
	@$(MAKE) $(JOBS) --keep-going --output-sync $(QUICK_LINTS) lint-tidy

format:
	@$(DEPENDENCIES) lint
	@$(MAKE) --silent $(LINTERS)
	@clang-format -i $(C_FILES) $(HEADERS)
	$(PYTHON) -m ruff check --quiet --select I --fix $(FOLDERS)
	$(PYTHON) -m ruff format $(FOLDERS)

lint-tools: $(LINTERS)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES) $(HEADERS)

lint-python: $(LINTERS)
	$(PYTHON) -m ruff check $(FOLDERS)
	$(PYTHON) -m ruff format --check $(FOLDERS)
	$(if $(TYPED_PYTHON),$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy $(TYPED_PYTHON))

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

# Each header compiles alone, and those of core/ and fs/ also compile all together.
lint-headers:
	@for header in $(HEADERS); do \
		echo "#include \"$$header\"" | $(CC) $(LINT_FLAGS) -Werror -fsyntax-only -xc - || exit; \
	done
	@printf '#include "%s"\n' $(filter core/% fs/%,$(HEADERS)) | \
		$(CC) $(LINT_FLAGS) -Werror -fsyntax-only -xc -

lint-layers:
	@$(PYTHON3) tests/lint_layers.py

lint-tidy: $(addprefix tidy/,$(C_FILES))

tidy/%.c: %.c
	@clang-tidy --quiet $< -- $(LINT_FLAGS)
