/* The checkpoints of training runs, in which each rank has saved its own slices of the tensors. */
#ifndef WF_TRAINING_H
#define WF_TRAINING_H

#include "core/open/file_set.h"

/* Where the user has pointed. */
struct wf_training_place {
    const char *folder;
    const char *path;          /* of the file in it that was named; NULL if the folder was */
    struct wf_listing listing; /* of a folder that was named; else empty */
};

/*
 * Fills the zeroed set if the place has its kind of checkpoint, and gives it a `join`. Fails if
 * that checkpoint is not whole. training.c lists these functions.
 */
typedef bool wf_training_finder(struct wf_search *search, const struct wf_training_place *place,
                                struct wf_file_set *set);

/* These leave the set empty for any other model, and for a folder that has whole weights too. */
bool wf_training_find_in(struct wf_search *search, const char *folder, struct wf_file_set *set);
bool wf_training_find_around(struct wf_search *search, const char *path, struct wf_file_set *set);

#endif
