# What tests and benchmarks need beyond system packages. Each lives in a folder under $(TOOLS), and
# its file `ready` is written last.

PYTHON3 ?= python3
MICROMAMBA ?= micromamba
PYTHON := $(TOOLS)/venv/bin/python

$(TOOLS)/venv/ready: tests/requirements.txt
	@$(PYTHON3) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo 'weightfs: the tests need Python 3.11 or later; name one with PYTHON3=' >&2; exit 1; }
	test -x $(@D)/bin/pip || $(PYTHON3) -m venv $(@D)
	$(PYTHON) -m pip install --quiet --requirement $<
	@touch $@

# For the test of the wheel, which installs it with the system's Python and no network.
$(TOOLS)/wheels/ready: | $(TOOLS)/venv/ready
	$(PYTHON) -m pip --python /usr/bin/python3 download --quiet --dest $(@D) numpy
	@touch $@

$(TOOLS)/venv/lint-ready: tests/requirements-lint.txt $(TOOLS)/venv/ready
	$(PYTHON) -m pip install --quiet --requirement $<
	@touch $@

# $(call conda-environment,PACKAGES) is the recipe for a target FOLDER/ready.
define conda-environment
@command -v $(MICROMAMBA) >/dev/null || { echo 'weightfs: this target takes packages from' \
	'conda-forge. Install micromamba (https://mamba.readthedocs.io), then try again' >&2; exit 1; }
$(MICROMAMBA) create --yes --quiet --prefix $(abspath $(@D)) --override-channels \
	--channel conda-forge $(1)
@touch $@
endef

$(TOOLS)/ggml/ready:
	$(call conda-environment,'llama.cpp=9222=cpu*')

$(TOOLS)/fuse318/ready:
	$(call conda-environment,libfuse3=3.18)

$(TOOLS)/rclone/ready:
	$(call conda-environment,rclone=1.73)

$(TOOLS)/seaweedfs/ready:
	$(call conda-environment,seaweedfs=4.18)
