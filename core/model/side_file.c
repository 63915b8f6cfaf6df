#include "core/model/side_file.h"

static const struct wf_side_file_kind kinds[] = {
    {"adapter_config.json", WF_SIDE_MEMBERS, .key = "adapter_config."},
    {"added_tokens.json", .in_hf_folder = true},
    {"chat_template.jinja", WF_SIDE_TEXT, "chat_template", .in_hf_folder = true},
    {"chat_template.json", .in_hf_folder = true},
    {WF_HF_CONFIG, WF_SIDE_CONFIG, .key = "config."},
    {WF_HF_GENERATION, WF_SIDE_MEMBERS, "generation_config.", .in_hf_folder = true},
    {"hadamard_packing.json", .reading = WF_SIDE_QUANTIZATION},
    {"hf_quant_config.json", .reading = WF_SIDE_QUANTIZATION},
    {"merges.txt", .in_hf_folder = true},
    {WF_HF_MODULES, .in_hf_folder = true},
    {"normalizer.json", .in_hf_folder = true},
    {"params.json", WF_SIDE_MEMBERS, .key = "params."},
    {"preprocessor_config.json", .in_hf_folder = true},
    {"processor_config.json", .in_hf_folder = true},
    {"quant_config.json", .reading = WF_SIDE_QUANTIZATION},
    {"quantize_config.json", .reading = WF_SIDE_QUANTIZATION},
    {"sentencepiece.bpe.model", .in_hf_folder = true},
    {"source.spm", .in_hf_folder = true},
    {"special_tokens_map.json", .in_hf_folder = true},
    {"spiece.model", .in_hf_folder = true},
    {"spm.model", .in_hf_folder = true},
    {"target.spm", .in_hf_folder = true},
    {"tekken.json", .in_hf_folder = true},
    {WF_HF_TOKENIZER, .in_hf_folder = true},
    {"tokenizer.model", .in_hf_folder = true},
    {WF_HF_TOKENIZER_CONFIG, WF_SIDE_MEMBERS, "tokenizer_config.", .in_hf_folder = true},
    {WF_TRAINER_STATE, WF_SIDE_MEMBERS, "trainer_state.", .is_of_run = true},
    {"video_preprocessor_config.json", .in_hf_folder = true},
    {"vocab.json", .in_hf_folder = true},
    {"vocab.txt", .in_hf_folder = true},
};

_Static_assert(WF_COUNT(kinds) <= WF_MAX_SIDE_FILE_KINDS, "arrays are indexed by kind");

const struct wf_side_file_kind *wf_side_file_kind_at(size_t index)
{
    return index < WF_COUNT(kinds) ? &kinds[index] : NULL;
}

const struct wf_side_file_kind *wf_side_file_kind_named(const char *name)
{
    for (size_t i = 0; i < WF_COUNT(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    return NULL;
}

bool wf_side_file_gives_key(const struct wf_side_file_kind *kind, struct wf_str key)
{
    return kind && kind->key &&
           (kind->reading == WF_SIDE_TEXT ? wf_str_is(key, kind->key)
                                          : wf_str_starts_with(key, kind->key));
}

struct wf_source *wf_side_file_find(const struct wf_side_file *list, const char *name)
{
    while (list && strcmp(list->name, name) != 0)
        list = list->next;
    return list ? list->source : NULL;
}

bool wf_side_file_check(struct wf_source *source, struct wf_error *error)
{
    bool changed = false;
    if (source->ops->find_change &&
        !source->ops->find_change(source, WF_CHECK_FULLY, &changed, error))
        return wf_fail_in(error, "%s", source->path);
    return !changed ||
           wf_fail(error, "%s: the file has changed since it was opened; mount it again",
                   source->path);
}

bool wf_side_file_read(struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    return (wf_source_read(source, offset, bytes, out, cancel, error) ||
            wf_fail_in(error, "%s", source->path)) &&
           wf_side_file_check(source, error);
}
