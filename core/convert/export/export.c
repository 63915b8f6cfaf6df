/* The tokenizer comes last, since reading it costs more than all that can refuse a model before. */
#include "core/convert/export/export.h"

#include "core/convert/export/keys.h"
#include "core/convert/export/losses.h"
#include "core/convert/export/rope_factors.h"
#include "core/convert/export/tensors.h"
#include "core/convert/export/vocabulary.h"
#include "core/convert/names.h"

static bool check_whole(const struct wf_model *model, struct wf_error *error)
{
    const struct wf_warnings *warnings = &model->warnings;
    const char *why = warnings->why_no_conversion ? warnings->why_no_conversion
                      : warnings->why_partial     ? warnings->why_partial
                      : warnings->is_incomplete   ? "tensor data was skipped, as the warnings say"
                      : warnings->is_rotated      ? WF_ROTATED
                                                  : NULL;
    struct wf_buffer assumed = {0};
    bool ok = why ? wf_fail(error, "%s", why) : wf_names_check_checkpoint(model, &assumed, error);
    wf_buffer_free(&assumed);
    return ok;
}

/* A model that reads the checkpoint's files, and has nothing else of it. */
static struct wf_model *start_gguf(const struct wf_terms *terms, struct wf_error *error)
{
    struct wf_model *gguf = wf_model_derive(terms->checkpoint->model, error);
    if (!gguf)
        return NULL;
    gguf->format = "gguf";
    gguf->version = 3;
    gguf->big_endian = gguf->needs_config_check = false;
    gguf->naming = WF_NAMING_GGUF;
    gguf->architecture = terms->rules.scope.architecture;
    gguf->config = NULL;
    gguf->side_files = NULL;
    wf_model_remove_keys(gguf, "");
    return gguf;
}

static struct wf_model *convert(const struct wf_terms *terms, uint64_t *tokens,
                                struct wf_error *error)
{
    struct wf_model *gguf = start_gguf(terms, error);
    const struct wf_tensor *embeddings =
        gguf && wf_export_keys(gguf, terms, error) ? wf_export_tensors(gguf, terms, error) : NULL;
    if (embeddings && wf_export_rope_factors(gguf, terms, embeddings, error) &&
        wf_model_finish(gguf, error) && wf_export_check_losses(gguf, terms, error)) {
        *tokens = embeddings->shape[0];
        return gguf;
    }
    wf_model_close(gguf);
    return NULL;
}

static struct wf_model *without_tokenizer(const struct wf_model *model, uint64_t *tokens,
                                          struct wf_error *error)
{
    struct wf_checkpoint checkpoint;
    struct wf_terms terms = {0};
    struct wf_model *gguf =
        wf_checkpoint_open(&checkpoint, model, error) && wf_terms_open(&terms, &checkpoint, error)
            ? convert(&terms, tokens, error)
            : NULL;
    if (terms.lacks_memory) {
        wf_model_close(gguf);
        gguf = NULL;
        wf_error_set_memory(error);
    }
    wf_terms_close(&terms);
    wf_checkpoint_close(&checkpoint);
    return gguf;
}

struct wf_model *wf_export(const struct wf_model *model, struct wf_error *error)
{
    uint64_t tokens = 0;
    struct wf_model *renamed = wf_names_hf(model, error);
    struct wf_model *bare =
        renamed && check_whole(renamed, error) ? without_tokenizer(renamed, &tokens, error) : NULL;
    struct wf_model *gguf = bare ? wf_model_derive(bare, error) : NULL;
    if (gguf && !(wf_export_vocabulary(gguf, renamed, gguf->architecture, tokens, error) &&
                  wf_model_inherit_all(gguf, error) && wf_model_finish(gguf, error))) {
        wf_model_close(gguf);
        gguf = NULL;
    }
    wf_model_close(bare);
    wf_model_close(renamed);
    return gguf;
}
