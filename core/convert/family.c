#include "core/convert/family.h"

extern const struct wf_family wf_dense_families[], wf_early_families[], wf_expert_families[],
    wf_gemma_families[], wf_recurrent_families[];

/* Each ends with an empty row. The first family that fits counts, as Mixtral does before Llama. */
static const struct wf_family *const groups[] = {
    wf_expert_families, wf_dense_families,     wf_early_families,
    wf_gemma_families,  wf_recurrent_families,
};

const struct wf_family *wf_family_at(size_t index)
{
    for (size_t i = 0; i < WF_COUNT(groups); i++)
        for (const struct wf_family *family = groups[i]; family->architecture; family++)
            if (index-- == 0)
                return family;
    return NULL;
}

const char *wf_family_formula(const struct wf_family *family, const char *kind, struct wf_str name)
{
    WF_EACH_ROW(row, family) {
        struct wf_str own = wf_str_of(row->name);
        if (wf_str_strip_prefix(&own, kind) && wf_str_equal(own, name))
            return row->formula;
    }
    return NULL;
}
