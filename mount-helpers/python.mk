# The Python package: in $(BUILD)/python for PYTHONPATH, and as a wheel. See docs/install.md.

PACKAGE := $(BUILD)/python/weightfs
WHEEL_DIR ?= $(BUILD)
WHEEL_STAGE = $(abspath $(WHEEL_DIR))/wheel
BUNDLED_PACKAGES := libfuse3-dev libcjson-dev libxxhash-dev libpcre2-dev

.PHONY: wheel wheel-files wheel-package

all: $(patsubst fs/%,$(BUILD)/%,$(wildcard fs/python/weightfs/*.*)) $(PACKAGE)/libweightfs.so

$(PACKAGE)/libweightfs.so: | $(SHARED_LIBRARY)
	@mkdir -p $(@D)
	@ln -sf ../../$(SONAME) $@

$(PACKAGE)/%: fs/python/weightfs/%
	@install -D -m 644 $< $@

wheel:
	@$(DEPENDENCIES) build wheel
	@$(MAKE) $(JOBS) --silent $(TOOLS)/venv/ready wheel-package

wheel-files: $(PROGRAM) $(SHARED_LIBRARY)
	$(RM) -r $(WHEEL_STAGE)
	$(INSTALL) -D -s $(PROGRAM) $(WHEEL_STAGE)/files/weightfs
	$(INSTALL) -D -s $(SHARED_LIBRARY) $(WHEEL_STAGE)/files/libweightfs.so

# auditwheel copies in the libraries that a system may lack. Debian's notices go along with them,
# and the licences that those refer to.
wheel-package: wheel-files $(TOOLS)/venv/ready
	for package in $(BUNDLED_PACKAGES); do \
		$(INSTALL) -D -m 644 /usr/share/doc/$$package/copyright \
			$(WHEEL_STAGE)/files/licenses/$${package%-dev} || exit; \
	done
	$(INSTALL) -m 644 -t $(WHEEL_STAGE)/files/licenses /usr/share/common-licenses/LGPL-2.1
	WEIGHTFS_WHEEL_FILES=$(WHEEL_STAGE)/files $(PYTHON) -m hatchling build -t wheel -d $(WHEEL_STAGE)
	PATH='$(abspath $(TOOLS))/venv/bin':$$PATH $(PYTHON) -m auditwheel repair \
		--wheel-dir $(WHEEL_DIR) $(WHEEL_STAGE)/*.whl
