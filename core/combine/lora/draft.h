/*
 * The tensors of a model while adapters change them. A tensor that is changed in parts is kept in
 * parts, and joined only at the end. So a read goes through each adapter once, however many there
 * are.
 */
#ifndef WF_LORA_DRAFT_H
#define WF_LORA_DRAFT_H

#include "core/combine/lora/targets.h"

struct wf_draft {
    struct wf_model *model;      /* gets the new tensors, unlisted, and the changes to keys */
    const struct wf_model *base; /* under the names in use */
    struct wf_targets targets;
    struct wf_buffer entries; /* by `sequence`: those of the base, and then those that were added */
};

/* Close it also if this fails. */
bool wf_draft_open(struct wf_draft *draft, struct wf_model *model, const struct wf_model *base,
                   struct wf_error *error);
void wf_draft_close(struct wf_draft *draft);

/*
 * Adds a tensor that the base lacks, with the values of `like`, and returns what stands for it in
 * the calls below. It counts as unchanged until it is set, and only a changed one is to be listed.
 */
const struct wf_tensor *wf_draft_add(struct wf_draft *draft, const char *name,
                                     const struct wf_tensor *like, struct wf_error *error);

/* Each tensor in turn, then NULL. */
const struct wf_tensor *wf_draft_at(const struct wf_draft *draft, size_t index);

static inline bool wf_draft_is_added(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return tensor->sequence >= draft->base->tensor_count;
}

bool wf_draft_is_changed(const struct wf_draft *draft, const struct wf_tensor *tensor);

/* Whether it was changed before the last call of wf_draft_start_adapter. */
bool wf_draft_was_changed(const struct wf_draft *draft, const struct wf_tensor *tensor);
void wf_draft_start_adapter(struct wf_draft *draft);

/* Leaves a tensor out of the merged model. */
void wf_draft_drop(struct wf_draft *draft, const struct wf_tensor *tensor);
bool wf_draft_is_dropped(const struct wf_draft *draft, const struct wf_tensor *tensor);

/* A tensor with the shape that it has now. */
const struct wf_tensor *wf_draft_like(const struct wf_draft *draft, const struct wf_tensor *tensor);

/* All of its values so far. Setting them may change its shape. */
const struct wf_tensor *wf_draft_get(struct wf_draft *draft, const struct wf_tensor *tensor,
                                     struct wf_error *error);
bool wf_draft_set(struct wf_draft *draft, const struct wf_tensor *tensor,
                  const struct wf_tensor *values, struct wf_error *error);

/* The shape of a target now. */
struct wf_shape wf_draft_shape(const struct wf_draft *draft, const struct wf_target *target);

/* Returns what becomes of `values`, which are those of a target from element `first` on. */
typedef const struct wf_tensor *wf_part_changer(const struct wf_tensor *values, uint64_t first,
                                                void *context, struct wf_error *error);

/* Changes each part of a target. Parts are multiples of `unit` elements, and are joined if not. */
bool wf_draft_change(struct wf_draft *draft, const struct wf_target *target, uint64_t unit,
                     wf_part_changer *change, void *context, struct wf_error *error);

/* A flat tensor of some of the values, or `values` itself if that is all of them. */
const struct wf_tensor *wf_draft_slice(struct wf_draft *draft, const struct wf_tensor *values,
                                       uint64_t first, uint64_t elements, struct wf_error *error);

/* Says why the merged model has no whole-model conversions. The tensors are right all the same. */
bool wf_draft_withhold(struct wf_draft *draft, struct wf_error *error, const char *format, ...)
    WF_PRINTF(3, 4);

#endif
