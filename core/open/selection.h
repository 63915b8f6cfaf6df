/* --only and --exclude, which choose tensors by their names. */
#ifndef WF_SELECTION_H
#define WF_SELECTION_H

#include "core/open/stage.h"

static inline bool wf_has_selection(const struct wf_open_options *options)
{
    return wf_step_next(options, WF_STEP_ONLY, NULL) ||
           wf_step_next(options, WF_STEP_EXCLUDE, NULL);
}

/* Whether one of the names matches an --only, if there is any, and none an --exclude. */
bool wf_is_selected(const struct wf_open_options *options, const char *const *names, size_t count);

/* Fails if no tensor is left. */
wf_stage wf_apply_selection;

#endif
