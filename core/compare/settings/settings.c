#include "core/compare/settings/settings.h"

#include "core/compare/settings/config.h"
#include "core/compare/settings/files.h"
#include "core/compare/settings/tokenizers.h"
#include "core/convert/tokenizer/read/readers.h"

static bool load(struct wf_model_settings *side, struct wf_error *error)
{
    if (!side->tokenizer)
        side->tokenizer = wf_tokenizer_load(side->model, side->decoder.cancel, error);
    return side->tokenizer != NULL;
}

bool wf_compare_settings(struct wf_model_settings *a, struct wf_model_settings *b,
                         struct wf_changes *changes, struct wf_buffer *doubts,
                         struct wf_error *error)
{
    struct wf_review review = {{a->model, b->model}, &a->decoder, changes, doubts, error};
    bool ok = wf_compare_configs(&review) && wf_compare_files(&review);
    if (ok && !wf_have_one_tokenizer(a->model, b->model))
        ok = load(a, error) && load(b, error) &&
             wf_compare_tokenizers(&review,
                                   (const struct wf_tokenizer *[]){a->tokenizer, b->tokenizer});
    return ok && (!changes->list.failed || wf_fail_memory(error));
}

void wf_model_settings_free(struct wf_model_settings *settings)
{
    wf_tokenizer_free(settings->tokenizer);
}
