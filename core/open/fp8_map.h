/* HunyuanVideo keeps the scales of X.pt's FP8 weights in X_map.pt, by the names of the modules. */
#ifndef WF_OPEN_FP8_MAP_H
#define WF_OPEN_FP8_MAP_H

#include "core/open/file_set.h"

/*
 * `model` holds the one file of `set`. If that has FP8 weights and such a file beside it, this adds
 * the scales as pieces for the schemes to find. `is_scaled` tells whether the weights need scales.
 */
bool wf_fp8_map_load(struct wf_search *search, const struct wf_file_set *set,
                     struct wf_model *model, bool *is_scaled);

#endif
