# `make fuzz` runs each target for FUZZ_SECONDS; with -j, several at once. To choose some:
#   make fuzz FUZZ_TARGETS='gguf zip' FUZZ_SECONDS=60
# Logs, findings and the corpus, from which later runs continue, are under $(FUZZ_BUILD).
# `make test-fuzz` runs each target FUZZ_RUNS times, from the seeds alone and a fixed random seed.

FUZZ_TARGETS ?= gguf gguf-tree legacy safetensors zip pickle objects pt2 numpy llamafile onnx \
	imatrix folder distributed zero quantized lora merge diff tokenizer remote
FUZZ_SECONDS ?= 600
FUZZ_RUNS ?= 4000
FUZZ_CC ?= clang
FUZZ_BUILD = $(BUILD)/fuzz
SEEDS = $(BUILD)/seeds
WALK = $(BUILD)/tests/fuzz/walk.o $(BUILD)/tests/fuzz/reopen.o

.PHONY: fuzz test-fuzz fuzz-program

fuzz: $(addprefix fuzz/,$(FUZZ_TARGETS))

fuzz/%: fuzz-program
	@tests/fuzz/run $(FUZZ_BUILD) $* $(FUZZ_BUILD)/corpus/$* -max_total_time=$(FUZZ_SECONDS)

test-fuzz: $(addprefix test-fuzz/,$(FUZZ_TARGETS))

# These counts give each target a few seconds.
test-fuzz/gguf: FUZZ_RUNS = 60000
test-fuzz/gguf-tree test-fuzz/quantized test-fuzz/merge: FUZZ_RUNS = 800

test-fuzz/%: fuzz-program
	@$(RM) -r $(FUZZ_BUILD)/test-corpus/$*
	@tests/fuzz/run $(FUZZ_BUILD) $* $(FUZZ_BUILD)/test-corpus/$* -seed=1 -reload=0 -runs=$(FUZZ_RUNS)

fuzz-program:
	@$(DEPENDENCIES) build test clang
	@$(MAKE) $(JOBS) --silent $(FUZZ_BUILD)/tests/fuzz/fuzz $(FUZZ_BUILD)/seeds/ready \
		BUILD=$(FUZZ_BUILD) CC='$(FUZZ_CC)' CFLAGS='-O1 -g' \
		SANITIZE='$(SANITIZERS) -fsanitize=fuzzer-no-link'

$(BUILD)/tests/fuzz/fuzz: %: %.o $(WALK) $(BUILD)/tests/fuzz/replies.o $(LIBRARY)
	$(LINK) -fsanitize=fuzzer -Wl,--wrap=wf_http_send -o $@ $^ $(WF_LDLIBS)

$(SEEDS)/ready: tests/fuzz/write_seeds.py $(wildcard tests/fuzz/*.py tests/support/*.py) $(TOOLS)/venv/ready
	$(RM) -r $(@D)
	PYTHONPATH=tests $(PYTHON) $< $(@D)
	@touch $@

# The test of truncation takes its files from the seeds, and walks them as the fuzzer does.
$(BUILD)/tests/core/formats/test_truncation: $(WALK) | $(SEEDS)/ready
