# `make bench` runs all of it, and `make bench BENCH='numpy rows'` some. See docs/performance.md.

BENCH_PROGRAMS := $(addprefix $(BUILD)/tests/bench/,kernels encoders constant_fs)

# The program that the row `baseline` compares with. By default, the last release.
BASELINE ?= $(TOOLS)/commits/4465b5c/build/weightfs

.PHONY: bench

$(BUILD)/tests/bench/constant_fs: $(BUILD)/tests/bench/constant_fs.o
	$(LINK) -o $@ $^ $(WF_LDLIBS)

bench: $(TOOLS)/ggml/ready $(TOOLS)/oracles/ready $(TOOLS)/converter/ready $(TOOLS)/rclone/ready
	@$(DEPENDENCIES) build run test bench
	@$(MAKE) $(JOBS) --silent all $(BENCH_PROGRAMS) $(BASELINE) $(TOOLS)/venv/ready
	@WEIGHTFS=$(PROGRAM) WEIGHTFS_TOOLS=$(TOOLS) BASELINE=$(BASELINE) PYTHONPATH=tests \
		$(PYTHON) -m bench $(BENCH)
