#include "core/remote/usual_names.h"

#include "core/base/text.h"

#define INDEX ".index.json"
#define SHARD_NUMBER "-00001-of-00002"

static const char *const names[] = {
    "model.safetensors",
    "model.safetensors.index.json",
    "model.fp16.safetensors",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.fp16.safetensors",
    "diffusion_pytorch_model.bin",
    "consolidated.safetensors",
    "consolidated.safetensors.index.json",
    "consolidated.00.pth",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.gguf",
    "model.pt",
    "model.pth",
    "model.onnx",
    "model.npz",
    "weights.npz",
    "trainer_state.json", /* This and the next three show a training checkpoint. */
    "latest",
    "mp_rank_00_model_states.pt",
    "zero_pp_rank_0_mp_rank_00_model_states.pt",
    /* These are not weights, but show that a folder of a pipeline exists. */
    "config.json",
    "tokenizer_config.json",
    "scheduler_config.json",
    "preprocessor_config.json",
};
_Static_assert(WF_COUNT(names) < WF_MAX_USUAL_NAMES, "there is room for a shard's own index");

static const char *const training_names[] = {
    ".metadata",
    "fsdp_config.json",
    "shard-00001-model-00001-of-00001.safetensors",
};

/* The index of "NAME-00001-of-00002.safetensors" is "NAME.safetensors.index.json". */
static const char *own_index(struct wf_arena *arena, const char *folder, const char *file)
{
    const char *number = file;
    while (*number &&
           !wf_glob_matches("-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].*", number, 0))
        number++;
    return wf_arena_printf(arena, "%s/%.*s%s" INDEX, folder, (int)(number - file), file,
                           *number ? number + strlen(SHARD_NUMBER) : "");
}

size_t wf_usual_paths(struct wf_arena *arena, const char *folder, const char *named_file,
                      const char *paths[WF_MAX_USUAL_NAMES])
{
    size_t count = 0;
    if (named_file &&
        wf_is_among(wf_str_of(named_file), "latest trainer_state.json zero_to_fp32.py"))
        named_file = NULL; /* It stands for its folder. */
    if (named_file && !(paths[count++] = own_index(arena, folder, named_file)))
        return 0;
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        if (named_file && !wf_str_ends_with(wf_str_of(names[i]), INDEX))
            continue;
        paths[count] = wf_arena_printf(arena, "%s/%s", folder, names[i]);
        if (!paths[count])
            return 0;
        count += !named_file || strcmp(paths[count], paths[0]) != 0;
    }
    return count;
}

size_t wf_training_paths(struct wf_arena *arena, const char *folder,
                         const char *paths[WF_MAX_USUAL_NAMES])
{
    for (size_t i = 0; i < WF_COUNT(training_names); i++)
        if (!(paths[i] = wf_arena_printf(arena, "%s/%s", folder, training_names[i])))
            return 0;
    return WF_COUNT(training_names);
}
