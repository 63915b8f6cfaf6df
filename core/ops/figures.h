/*
 * Figures that an op needs of a whole row or tensor before it can give any part of it, such as a
 * norm. Each is computed at its first use, and kept until the model is closed. They are not in the
 * cache, since a figure that was evicted would have all the figures beneath it computed again.
 */
#ifndef WF_FIGURES_H
#define WF_FIGURES_H

#include "core/model/model.h"
#include "core/ops/read.h"

struct wf_figures;

/* Computes figure `index` of the tensor into `figure`. `hint` is that of wf_figure_get. */
typedef bool wf_figure_finder(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                              uint64_t index, const void *hint, void *figure,
                              struct wf_error *error);

/* Makes room in the model for `count` figures of `bytes` each. */
struct wf_figures *wf_figures_new(struct wf_model *model, uint64_t count, size_t bytes,
                                  wf_figure_finder *find, struct wf_error *error);

/*
 * Returns the figure, or NULL if computing it failed. Threads that want the same one wait for the
 * first. `hint` may pass on what the caller has at hand, such as the row's values.
 */
const void *wf_figure_get(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          struct wf_figures *figures, uint64_t index, const void *hint,
                          struct wf_error *error);

#endif
