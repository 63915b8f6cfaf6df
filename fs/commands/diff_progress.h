/* A line on standard error that tells how far a comparison is. Only a terminal gets it. */
#ifndef WF_DIFF_PROGRESS_H
#define WF_DIFF_PROGRESS_H

#include "core/analysis/pass.h"

struct wf_progress {
    uint64_t total_elements; /* the caller's to set */
    uint64_t done_elements;
    const struct wf_pass *current;
    bool enabled;
    double began; /* in seconds */
    double drawn; /* when the line was last drawn; 0 if it is not showing */
};

struct wf_progress wf_progress_begin(void);

/* wf_pass_wait, with the line kept up to date. */
bool wf_progress_follow(struct wf_progress *progress, struct wf_pass *pass, struct wf_error *error);

/* Call it before printing anything else. */
void wf_progress_erase(struct wf_progress *progress);

#endif
