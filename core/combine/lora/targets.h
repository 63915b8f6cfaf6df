/* Finds in a model the weight that an adapter names. */
#ifndef WF_LORA_TARGETS_H
#define WF_LORA_TARGETS_H

#include "core/base/limits.h"
#include "core/combine/lora/aliases.h"
#include "core/combine/lora/loose_name.h"

struct wf_shape {
    uint32_t rank;
    uint64_t extents[WF_MAX_RANK];
};

struct wf_shape wf_shape_of(const struct wf_tensor *tensor);

/* A weight as the adapter's library had it. Its elements are those of its places, in turn. */
struct wf_target {
    struct wf_shape shape;
    const struct wf_target_place *places;
    size_t count; /* 0 if the model has no such weight */
};

/* The tensor if the target is all of one, or else NULL. */
const struct wf_tensor *wf_target_tensor(const struct wf_target *target);

struct wf_targets {
    const struct wf_model *model;
    struct wf_loosening loosening;
    struct wf_map exact;
    struct wf_map loose;
    struct wf_map aliases; /* by their loose names; filled only as far as names are missed */
    size_t passes;         /* over the tensors so far: two for each set of aliases */
    size_t alias_count;
    struct wf_arena arena;
};

/* Close it also if this fails. */
bool wf_targets_open(struct wf_targets *targets, const struct wf_model *model,
                     struct wf_error *error);
void wf_targets_close(struct wf_targets *targets);

/* Lets a tensor that the model lacks be found by its name and its loose name. */
bool wf_targets_add(struct wf_targets *targets, struct wf_tensor *tensor, struct wf_error *error);

/* The one tensor with that name or its loose name, or NULL. */
const struct wf_tensor *wf_targets_get(const struct wf_targets *targets, const char *name);

/* The same, and then the aliases. Fails if the name could mean several weights. */
bool wf_targets_find(struct wf_targets *targets, const char *name, struct wf_target *target,
                     struct wf_error *error);

/* Makes a target of one whole tensor, which need not be the model's. */
bool wf_target_of(struct wf_targets *targets, const struct wf_tensor *tensor,
                  struct wf_target *target, struct wf_error *error);

#endif
