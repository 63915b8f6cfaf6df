/* A mix, such as Q4_K_M, is llama-quantize's choice of a dtype for each tensor of a GGUF. */
#ifndef WF_MIXES_H
#define WF_MIXES_H

#include "core/dtypes/dtype.h"
#include "core/model/model.h"

struct wf_mix {
    const char *name;
    uint32_t file_type; /* general.file_type */
    const char *dtype;  /* of the tensors for which no rule says otherwise */
};

#define WF_MIX_COUNT 19

/* In the natural order of the names. */
const struct wf_mix *wf_mix_at(size_t index);

/* A mix, or a dtype that weightfs can write, by its name in any case. The error lists them all. */
const struct wf_mix *wf_mix_find(struct wf_str name, struct wf_error *error);
const struct wf_dtype *wf_mix_find_dtype(struct wf_str name, struct wf_error *error);

/* What the rules need to know of a model, and how many tensors of each kind they have seen. */
struct wf_mixer {
    const struct wf_mix *mix;
    unsigned traits;
    uint64_t layers;
    uint64_t values; /* how many tensors hold the V of an attention */
    uint64_t values_seen;
    uint64_t downs_seen;
};

struct wf_mixer wf_mixer_of(const struct wf_model *gguf, const struct wf_mix *mix,
                            bool has_imatrix);

/* The order in which llama-quantize writes tensors. For qsort, on pointers to tensors. */
int wf_mix_compare(const void *a, const void *b);

/* Whether any mix changes the tensor's dtype. Norms, biases, routers and the like keep theirs. */
bool wf_mix_applies_to(const struct wf_tensor *tensor);

/*
 * Chooses the dtype of such a tensor. Call it for each in the order of wf_mix_compare. `wanted` is
 * NULL, or the user's choice, which takes the place of the rules.
 */
const struct wf_dtype *wf_mixer_choose(struct wf_mixer *mixer, const struct wf_tensor *tensor,
                                       const struct wf_dtype *wanted);

#endif
