# `make bench` runs all of it, and `make bench BENCH='numpy rows'` some. See docs/performance.md.

BENCH_PROGRAMS := $(addprefix $(BUILD)/tests/bench/,kernels constant_fs)

.PHONY: bench

$(BUILD)/tests/bench/constant_fs: $(BUILD)/tests/bench/constant_fs.o
	$(LINK) -o $@ $^ $(WF_LDLIBS)

bench: $(TOOLS)/ggml/ready
	@$(DEPENDENCIES) build run test bench
	@$(MAKE) $(JOBS) --silent $(PROGRAM) $(BENCH_PROGRAMS) $(TOOLS)/venv/ready
	@WEIGHTFS=$(PROGRAM) WEIGHTFS_TOOLS=$(TOOLS) PYTHONPATH=tests $(PYTHON) -m bench $(BENCH)
