# The kernels' test and benchmark link the kernels alone, so they need none of the libraries.

KERNEL_SOURCES := core/decode/dtype.c core/decode/simd.c \
	$(sort $(wildcard $(addprefix core/decode/,blocks/*.c scalar/*.c avx2/*.c neon/*.c)))
KERNEL_OBJECTS := $(KERNEL_SOURCES:%.c=$(BUILD)/%.o)
ARM_CC ?= aarch64-linux-gnu-gcc
ARM_RUN ?= qemu-aarch64

.PHONY: test-arm

$(BUILD)/tests/unit/test_kernels $(BUILD)/tests/bench/kernels: %: %.o $(KERNEL_OBJECTS)
	$(LINK) -o $@ $^ -ldl -lm

test-arm:
	@$(DEPENDENCIES) build arm
	@$(MAKE) $(JOBS) --silent $(BUILD)/arm/tests/unit/test_kernels BUILD=$(BUILD)/arm CC=$(ARM_CC) \
		SANITIZE= HARDENING_LDFLAGS= LDFLAGS=-static
	$(ARM_RUN) $(BUILD)/arm/tests/unit/test_kernels
