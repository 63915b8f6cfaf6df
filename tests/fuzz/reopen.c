#include "tests/fuzz/reopen.h"

#include "core/dtypes/bf16.h"
#include "core/open/open.h"
#include "tests/fuzz/walk.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#define COMPARED_ELEMENTS 600

/* A GGUF keeps a weight's scale beside it, but the safetensors hold finished weights. */
static struct wf_model *open_bytes(struct wf_str file, bool is_gguf)
{
    int fd = memfd_create("view", MFD_CLOEXEC);
    REQUIRE(write(fd, file.data, file.bytes) == (ssize_t)file.bytes);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct wf_error error;
    struct wf_open_options options = {.single = true, .stored = !is_gguf};
    struct wf_model *model = wf_model_open(shared_context(), path, &options, &error);
    close(fd);
    return model;
}

/* Compares the tensor's end, which a wrong type or offset is least likely to get right. */
static void require_same_values(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                                const struct wf_tensor *copy)
{
    float values[COMPARED_ELEMENTS];
    float copied[COMPARED_ELEMENTS];
    size_t count = (size_t)wf_min(tensor->elements, COMPARED_ELEMENTS);
    struct wf_error error;
    if (!wf_tensor_read_f32(decoder, tensor, tensor->elements - count, count, values, &error))
        return;
    REQUIRE(copy->has_f32);
    REQUIRE(wf_tensor_read_f32(decoder, copy, tensor->elements - count, count, copied, &error));
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = wf_load_u32(&values[i]);
        if (strcmp(copy->dtype_name, "BF16") == 0) {
            uint16_t rounded;
            wf_round_to_bf16(WF_SIMD_SCALAR, &values[i], &rounded, 1);
            bits = (uint32_t)rounded << 16;
        }
        REQUIRE(bits == wf_load_u32(&copied[i]) || (isnan(values[i]) && isnan(copied[i])));
    }
}

void require_same_model(const struct wf_decoder *decoder, const struct wf_model *model,
                        struct wf_str view)
{
    bool is_gguf = wf_str_starts_with(view, "GGUF");
    struct wf_model *reopened = open_bytes(view, is_gguf);
    REQUIRE(reopened);
    REQUIRE(!is_gguf || reopened->key_count == model->key_count);

    uint32_t count = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (!wf_tensor_is_exported(tensor) && !is_gguf)
            continue;
        uint32_t index;
        struct wf_str name = is_gguf ? tensor->name.unique : wf_name_for_json(&tensor->name);
        REQUIRE(wf_model_find_tensor(reopened, WF_ESCAPED(name), &index));
        const struct wf_tensor *copy = reopened->tensors[index];
        REQUIRE(copy->rank == tensor->rank);
        REQUIRE(memcmp(copy->shape, tensor->shape, tensor->rank * sizeof *tensor->shape) == 0);
        REQUIRE(!is_gguf || strcmp(copy->dtype_name, tensor->dtype_name) == 0);
        if (tensor->has_f32)
            require_same_values(decoder, tensor, copy);
        count++;
    }
    REQUIRE(count == reopened->tensor_count);
    wf_model_close(reopened);
}
