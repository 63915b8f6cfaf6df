/* One model from several: shards, the parts of a split GGUF, the components of a pipeline. */
#ifndef WF_PARTS_H
#define WF_PARTS_H

#include "core/model/model.h"

/*
 * wf_model_adopt. The model has the format, version and byte order of its largest part, so that
 * the order of the parts does not matter. `largest` is the elements of that part, and 0 at first.
 */
bool wf_parts_add(struct wf_model *model, struct wf_model *part, uint64_t *largest,
                  struct wf_error *error);

/* Shards repeat their metadata. A key whose value differs between them stays, as a duplicate. */
bool wf_parts_drop_repeated_keys(struct wf_model *model, struct wf_error *error);

/* Puts `prefix` before the name of each key and tensor. */
bool wf_parts_prefix_names(struct wf_model *model, const char *prefix, struct wf_error *error);

#endif
