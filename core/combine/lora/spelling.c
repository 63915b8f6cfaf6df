#include "core/combine/lora/spelling.h"

/* The first that fits counts. */
static const struct wf_spelling spellings[] = {
    /* PEFT, and diffusers today. A state dict that was saved by hand keeps the adapter's name. */
    {".lora_A.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_B.weight", WF_ROLE_UP, ".weight", false},
    {".lora_A.default.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_B.default.weight", WF_ROLE_UP, ".weight", false},
    {".lora_B.bias", WF_ROLE_ADDEND, ".bias", false},
    {".lora_embedding_A", WF_ROLE_DOWN, ".weight", true},
    {".lora_embedding_B", WF_ROLE_UP, ".weight", true},
    {".lora_magnitude_vector", WF_ROLE_MAGNITUDE, ".weight", false},
    {".lora_magnitude_vector.weight", WF_ROLE_MAGNITUDE, ".weight", false},
    {".base_layer.weight", WF_ROLE_COPY, ".weight", false},
    {".base_layer.bias", WF_ROLE_WHOLE, ".bias", false},
    {".trainable_tokens_delta", WF_ROLE_TOKENS, ".weight", false},
    /* Older diffusers. */
    {".lora.down.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora.up.weight", WF_ROLE_UP, ".weight", false},
    {"_lora.down.weight", WF_ROLE_DOWN, ".weight", false},
    {"_lora.up.weight", WF_ROLE_UP, ".weight", false},
    {".lora_linear_layer.down.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_linear_layer.up.weight", WF_ROLE_UP, ".weight", false},
    /* kohya. */
    {".lora_down.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_up.weight", WF_ROLE_UP, ".weight", false},
    {".alpha", WF_ROLE_ALPHA, ".weight", false},
    {".dora_scale", WF_ROLE_MAGNITUDE, ".weight", false},
    /* GGUF. */
    {".weight.lora_a", WF_ROLE_DOWN, ".weight", false},
    {".weight.lora_b", WF_ROLE_UP, ".weight", false},
    /* MLX. */
    {".lora_a", WF_ROLE_DOWN, ".weight", false},
    {".lora_b", WF_ROLE_UP, ".weight", false},
    {".m", WF_ROLE_MAGNITUDE, ".weight", false},
};

const struct wf_spelling *wf_spelling_take(struct wf_str *name)
{
    for (size_t i = 0; i < WF_COUNT(spellings); i++)
        if (wf_str_strip_suffix(name, spellings[i].suffix))
            return &spellings[i];
    return NULL;
}
