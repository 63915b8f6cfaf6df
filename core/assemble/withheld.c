#include "core/assemble/withheld.h"

#include "core/assemble/patterns.h"

/* Drops the words with a dot or a digit, which differ between the weights that have one fault. */
static void keep_plain_words(const char *reason, char words[WF_MESSAGE_BYTES])
{
    while (*reason) {
        size_t bytes = strcspn(reason, " ");
        if (strcspn(reason, " .0123456789") == bytes) {
            memcpy(words, reason, bytes);
            words += bytes;
        }
        reason += bytes + (reason[bytes] == ' ');
    }
    *words = '\0';
}

/* Only the first gets a sentence of its own, since there may be millions. */
static void forbid_conversion(struct wf_withheld *withheld, struct wf_str name, const char *reason)
{
    const char *why = "some weights are not decoded, as the warnings say";
    struct wf_error error;
    if (withheld->kind_count == 0)
        why = wf_model_printf(withheld->model, &error, "the weights of %s are not decoded: %s",
                              WF_ESCAPED(name), reason);
    withheld->out_of_memory |= !why;
    wf_warnings_add_obstacle(&withheld->model->warnings, WF_NO_CONVERSION, name, why);
}

void wf_withheld_explain(struct wf_withheld *withheld, struct wf_str name,
                         const struct wf_tensor *tensor, const char *reason)
{
    char words[WF_MESSAGE_BYTES];
    keep_plain_words(reason, words);
    forbid_conversion(withheld, name, reason);
    for (size_t i = 0; i < withheld->kind_count; i++) {
        if (strcmp(withheld->kinds[i].words, words) == 0 || i + 1 == WF_MAX_WITHHELD_KINDS) {
            wf_name_list_add(&withheld->kinds[i].others, WF_ESCAPED(name));
            return;
        }
    }
    struct wf_withheld_kind *kind = &withheld->kinds[withheld->kind_count++];
    kind->name = name;
    kind->path = (tensor->source ? tensor->source : withheld->model->sources[0])->path;
    stpcpy(kind->words, words);
    wf_error_set(&kind->reason, "%s", reason);
}

void wf_withhold(struct wf_withheld *withheld, const struct wf_tensor *tensor, const char *reason)
{
    if (reason && tensor->has_f32)
        wf_withheld_explain(withheld, tensor->name.stored, tensor, reason);
    if (!withheld->stored)
        ((struct wf_tensor *)tensor)->has_f32 = false;
}

bool wf_withheld_report(const struct wf_withheld *withheld, struct wf_error *error)
{
    struct wf_model *model = withheld->model;
    for (size_t i = 0; i < withheld->kind_count && !withheld->stored; i++) {
        const struct wf_withheld_kind *kind = &withheld->kinds[i];
        wf_model_warn(model, kind->path,
                      "%s has no f32, as its stored numbers, which -o stored gives, are not the "
                      "weights: %s%s%s",
                      WF_ESCAPED(kind->name), kind->reason.text,
                      kind->others.count > 0 ? "; also without f32: " : "", kind->others.text);
    }
    return !withheld->out_of_memory || wf_fail_memory(error);
}

bool wf_is_index_name(struct wf_str name)
{
    return wf_matches(name, "*_ids *_index *_idx *_idxs *mask *attn.bias *attention.bias *tid2eid "
                            "*tid2eid.weight");
}
