# Programs in which a chosen call fails. tests/faults/test_faults.py runs them.

FAILING_CALLS := malloc calloc realloc aligned_alloc posix_memalign strdup strndup scandir64 \
	pread64 fstat64 statx pthread_create
LINK_FAULTY = $(LINK) $(FAILING_CALLS:%=-Wl,--wrap=%) -o $@ $^ $(WF_LDLIBS) $(LDLIBS)
FAULTS := $(BUILD)/tests/faults

$(FAULTS)/sweep: $(FAULTS)/sweep.o $(FAULTS)/inject.o $(LIBRARY)
	$(LINK_FAULTY)

$(FAULTS)/weightfs: $(PROGRAM_SOURCES:%.c=$(BUILD)/%.o) $(FAULTS)/inject.o $(LIBRARY)
	$(LINK_FAULTY)

test-programs: $(FAULTS)/sweep $(FAULTS)/weightfs
