# `make` builds build/weightfs and its library, and installs nothing. docs/development.md lists the other targets.

VERSION := 0.2.0

BUILD ?= build
TOOLS ?= .tools
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
# libcurl is not among them, since it is loaded at its first use.
LIBRARIES := fuse3 libcjson libxxhash libpcre2-8 zlib

# Set these empty to leave hardening to a distribution's own flags. Fortified calls need an
# optimizer, and would hide accesses from the sanitizers.
OPTIMIZED = $(filter-out -O0,$(lastword $(filter -O%,$(CFLAGS))))
FORTIFY = $(if $(SANITIZE)$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,$(OPTIMIZED))
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
HARDENING_x86_64 := -fstack-clash-protection -fcf-protection
HARDENING_aarch64 := -mbranch-protection=standard
HARDENING_CFLAGS ?= -fstack-protector-strong $(HARDENING_$(MACHINE)) \
	$(if $(FORTIFY),-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
HARDENING_LDFLAGS ?= -pie -Wl,-z,relro,-z,now,-z,noexecstack

# What the code needs, apart from the user's CFLAGS. A fused multiply-add would change values.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes $(if $(WERROR),-Werror)
LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) 2>/dev/null))
WF_CPPFLAGS = -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DFUSE_USE_VERSION=35 \
	-DWF_VERSION='"$(VERSION)"' $(LIBRARY_CFLAGS)
WF_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -ffp-contract=off $(WARNINGS) $(HARDENING_CFLAGS) $(SANITIZE)
WF_LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -ldl -lm

COMPILE = $(CC) $(WF_CPPFLAGS) $(CPPFLAGS) $(WF_CFLAGS) $(CFLAGS)
LINK = $(CC) $(WF_CFLAGS) $(CFLAGS) $(HARDENING_LDFLAGS) $(LDFLAGS)

# The archive is everything that needs no FUSE; tests, fuzzers and benchmarks link it too.
LIBRARY_SOURCES := $(sort $(shell find core fs/tree fs/options fs/library -name '*.c'))
PROGRAM_SOURCES := $(sort $(shell find fs/commands fs/mount fs/terminal -name '*.c'))
LIBRARY := $(BUILD)/libweightfs.a
PROGRAM := $(BUILD)/weightfs
# Its number rises when a program that was built against an older weightfs.h would break.
SONAME := libweightfs.so.0
SHARED_LIBRARY := $(BUILD)/$(SONAME)

# A target that installs packages does its work in a second make, which finds them when it starts.
DEPENDENCIES = CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' mount-helpers/install-dependencies
MAKEFLAGS += --no-print-directory
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all demo clean check-dependencies
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAM) $(SHARED_LIBRARY)

$(PROGRAM): $(PROGRAM_SOURCES:%.c=$(BUILD)/%.o) $(LIBRARY)
	$(LINK) -o $@ $^ $(WF_LDLIBS) $(LDLIBS)

$(SHARED_LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
	$(CC) $(WF_CFLAGS) $(CFLAGS) $(filter-out -pie -no-pie -static%,$(HARDENING_LDFLAGS)) $(LDFLAGS) \
		-shared -Wl,-soname,$(SONAME),--as-needed -o $@ $^ $(WF_LDLIBS) $(LDLIBS)

$(LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/core/remote/%.o: WF_CPPFLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libcurl))

$(BUILD)/fs/tree/views/index.o: fs/tree/views/index.html

$(BUILD)/%.o: %.c Makefile | check-dependencies
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

# MODEL and OTHER reach the recipe through its environment, whatever characters they hold.
demo:
	@$(DEPENDENCIES) build run
	@$(MAKE) $(JOBS) --silent all
	@docs/demo/run $(PROGRAM) "$${MODEL-}" "$${OTHER-}"

check-dependencies:
	@$(DEPENDENCIES) --check build

clean:
	$(RM) -r $(BUILD)

include tests/tools.mk
include $(filter-out tests/tools.mk,$(sort $(wildcard mount-helpers/*.mk tests/*.mk)))
include $(sort $(wildcard tests/*/*.mk))
-include $(shell find $(BUILD)/core $(BUILD)/fs $(BUILD)/tests -name '*.d' 2>/dev/null)
