#include "core/combine/merge/token_ids.h"

#include "core/convert/tokenizer/read/readers.h"
#include "core/convert/tokenizer/read/token_text.h"

static bool compare(const struct wf_tokenizer *const sides[2], struct wf_error *error)
{
    const char *paths[] = {sides[0]->model->sources[0]->path, sides[1]->model->sources[0]->path};
    for (uint32_t id = 0; id < sides[0]->vocabulary.count; id++) {
        struct wf_str first = wf_token_text(sides[0], id), other = wf_token_text(sides[1], id);
        if (first.data && other.data && wf_token_texts_differ(sides, id))
            return wf_fail(error,
                           "%s cannot be merged with %s: the token id %u means \"%s\" in the "
                           "former, and \"%s\" in the latter",
                           paths[1], paths[0], id, WF_ESCAPED(other), WF_ESCAPED(first));
    }
    return true;
}

bool wf_check_token_ids(struct wf_model *merged, struct wf_model *const *others, size_t count,
                        struct wf_error *error)
{
    struct wf_tokenizer *first = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i <= count; i++) {
        const struct wf_model *model = i == 0 ? merged->base : others[i - 1];
        struct wf_tokenizer *tokenizer = wf_tokenizer_load(model, NULL, error);
        ok = tokenizer != NULL;
        if (ok && tokenizer->vocabulary.count == 0 && tokenizer->gap.code)
            wf_model_warn(merged, model->sources[0]->path, "its token ids are not checked: %s",
                          tokenizer->gap.text);
        else if (ok && first)
            ok = compare((const struct wf_tokenizer *[]){first, tokenizer}, error);
        else if (ok && tokenizer->vocabulary.count > 0)
            first = tokenizer;
        if (tokenizer != first)
            wf_tokenizer_free(tokenizer);
    }
    wf_tokenizer_free(first);
    return ok;
}
