# The kernels' test and benchmark link the kernels alone, so they need none of the libraries.

KERNEL_SOURCES := core/dtypes/dtype.c core/dtypes/encode.c core/dtypes/product.c core/dtypes/simd.c \
	$(sort $(wildcard $(addprefix core/dtypes/,blocks/*.c scalar/*.c avx2/*.c neon/*.c)))
KERNEL_OBJECTS := $(KERNEL_SOURCES:%.c=$(BUILD)/%.o)
KERNEL_TESTS := tests/core/dtypes/test_kernels tests/core/dtypes/test_product tests/core/dtypes/test_encoders
ARM_CC ?= aarch64-linux-gnu-gcc
ARM_RUN ?= qemu-aarch64

.PHONY: test-arm

$(KERNEL_TESTS:%=$(BUILD)/%) $(BUILD)/tests/bench/kernels $(BUILD)/tests/bench/encoders: %: %.o $(KERNEL_OBJECTS)
	$(LINK) -o $@ $^ -ldl -lm

test-arm:
	@$(DEPENDENCIES) build arm
	@$(MAKE) $(JOBS) --silent $(KERNEL_TESTS:%=$(BUILD)/arm/%) BUILD=$(BUILD)/arm CC=$(ARM_CC) \
		SANITIZE= HARDENING_LDFLAGS= LDFLAGS=-static
	for test in $(KERNEL_TESTS); do $(ARM_RUN) $(BUILD)/arm/$$test || exit; done
