#include "core/open/hf_files.h"

#include <limits.h>

const char *const wf_hf_file_names[] = {
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    WF_HF_CONFIG,
    "generation_config.json",
    "merges.txt",
    WF_HF_WEIGHTS,
    "normalizer.json",
    "preprocessor_config.json",
    "processor_config.json",
    "sentencepiece.bpe.model",
    "source.spm",
    "special_tokens_map.json",
    "spiece.model",
    "spm.model",
    "target.spm",
    "tekken.json",
    WF_HF_TOKENIZER,
    "tokenizer.model",
    WF_HF_TOKENIZER_CONFIG,
    "video_preprocessor_config.json",
    "vocab.json",
    "vocab.txt",
    NULL,
};

static bool open_file(struct wf_search *search, const char *folder, const char *name)
{
    struct wf_model *model = search->model;
    const char *path = wf_search_join(search, folder, name);
    char target[PATH_MAX];
    if (!path)
        return false;
    /* A link to nothing is a download that has not finished. */
    if (wf_search_is_missing(search, path) && !wf_store_read_link(search->store, path, target))
        return true;

    struct wf_side_file *file = wf_arena_alloc(&model->arena, 1, sizeof *file);
    if (!file)
        return wf_fail_memory(search->error);
    *file = (struct wf_side_file){name, wf_store_open_file(search->store, path, search->error),
                                  .next = model->side_files};
    model->side_files = file;
    if (file->source) {
        wf_access_add(&model->access, &file->source->access);
        return true;
    }
    if (!wf_error_is_lasting(search->error))
        return false;
    file->why_not = wf_arena_printf(&model->arena, "%s", search->error->text);
    return file->why_not || wf_fail_memory(search->error);
}

bool wf_hf_files_open(struct wf_search *search, const char *folder)
{
    wf_search_expect(search, folder, wf_hf_file_names);
    for (const char *const *name = wf_hf_file_names; *name; name++)
        if (strcmp(*name, WF_HF_CONFIG) != 0 && strcmp(*name, WF_HF_WEIGHTS) != 0 &&
            !open_file(search, folder, *name))
            return false;
    return true;
}
