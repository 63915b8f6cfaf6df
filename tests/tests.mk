# The test suites. docs/development.md describes them.

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/*/test_*.c))
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# The tests start thousands of processes, and this takes a third off each start.
QUICK_START := -no-pie $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan)
FUSE318 = $(abspath $(TOOLS)/fuse318)

THREAD_SANITIZER = BUILD=$(BUILD)/threads CC=clang SANITIZE=-fsanitize=thread CFLAGS='-O1 -g1'

TESTS := tests
# Sweeps over faults are left out: they start hundreds of processes that all use threads alike.
THREADED_TESTS := tests/test_programs.py tests/fs/mount tests/core/io tests/core/remote \
	tests/core/open/test_scaling.py tests/fs/tree/test_views.py tests/fs/tree/test_rows.py \
	tests/fs/commands/test_cp.py tests/fs/commands/test_diff.py tests/core/compare/test_figures.py \
	tests/core/combine/test_merge.py \
	-k "not (in_each_request or any_failed_call or among_settings or pread+stat)"
# The bits that these check depend on what the compiler makes of floating-point code.
NUMERIC_TESTS := tests/test_programs.py tests/core/dtypes tests/fs/tree/test_text.py

.PHONY: test check test-programs test-sanitized test-threads test-clang test-libfuse-3.18 \
	test-real ci

$(filter-out $(KERNEL_TESTS:%=$(BUILD)/%),$(UNIT_TESTS)): %: %.o $(LIBRARY)
	$(LINK) -o $@ $(filter %.o,$^) $(LIBRARY) $(WF_LDLIBS) $(shell $(PKG_CONFIG) --libs cmocka)

$(BUILD)/tests/fs/mount/test_jobs: $(BUILD)/fs/mount/jobs.o $(BUILD)/fs/terminal/log.o

$(BUILD)/tests/fs/library/test_library.o: WF_CPPFLAGS += $(if $(SANITIZE),-DWF_SANITIZED)

# All that the tests run. Other fragments add to it.
test-programs: all $(UNIT_TESTS)

check: test
test:
	@$(DEPENDENCIES) build run test
	@$(MAKE) $(JOBS) --silent test-programs $(TOOLS)/venv/ready $(TOOLS)/wheels/ready
	WEIGHTFS=$(PROGRAM) $(PYTHON) -m pytest -q $(TESTS) -m '$(PYTEST_MARKS)' \
		--numprocesses=auto --maxprocesses=8 --dist=worksteal $(PYTEST_FLAGS)

# The LeakSanitizer of GCC 12 and clang 14 misreads where glibc keeps thread-local data, and then
# crashes at exit, depending on the addresses of a run.
test-sanitized test-fuzz fuzz: export LSAN_OPTIONS = intercept_tls_get_addr=0

test-sanitized:
	@$(MAKE) test BUILD=$(BUILD)/sanitized SANITIZE='$(SANITIZERS)' CFLAGS='-O1 -g1' \
		HARDENING_CFLAGS= HARDENING_LDFLAGS='$(QUICK_START)' PYTEST_MARKS='not unsanitized'

# A daemon whose disk has stalled exits without joining its threads, which is no leak.
test-threads:
	@$(DEPENDENCIES) clang
	@TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0 $(MAKE) test $(THREAD_SANITIZER) \
		PYTEST_MARKS='not unsanitized' TESTS='$(THREADED_TESTS)'

test-clang:
	@$(DEPENDENCIES) clang
	@$(MAKE) test BUILD=$(BUILD)/clang CC=clang TESTS='$(NUMERIC_TESTS)'

test-libfuse-3.18: $(TOOLS)/fuse318/ready
	@PKG_CONFIG_PATH=$(FUSE318)/lib/pkgconfig $(MAKE) test BUILD=$(BUILD)/libfuse-3.18 \
		LDFLAGS=-Wl,-rpath,$(FUSE318)/lib
	@ldd $(BUILD)/libfuse-3.18/weightfs | grep -qF $(FUSE318)/lib/libfuse3 || { \
		echo 'weightfs: these tests ran against another libfuse' >&2; exit 1; }

test-real: $(TOOLS)/ggml/ready $(TOOLS)/oracles/ready $(TOOLS)/seaweedfs/ready
	@$(DEPENDENCIES) build run real
	@$(MAKE) $(JOBS) --silent all
	WEIGHTFS=$(PROGRAM) WEIGHTFS_TOOLS=$(TOOLS) $(TOOLS)/oracles/bin/python -m pytest -q -s \
		--timeout=1800 tests/real $(PYTEST_FLAGS)

# For .ci/run. Each check has a log of its own, which is printed when the check ends.
CI_LOGS ?= $(BUILD)/ci
ci: $(addprefix ci/,test-sanitized test test-threads lint test-fuzz test-clang test-arm)

ci/%:
	@mkdir -p $(CI_LOGS); start=$$(date +%s); $(MAKE) $* >$(CI_LOGS)/$*.log 2>&1; status=$$?; \
		echo "== make $*: status $$status after $$(($$(date +%s) - start)) s"; \
		sed 's/^/   /' $(CI_LOGS)/$*.log; exit $$status
