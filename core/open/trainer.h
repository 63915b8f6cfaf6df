/*
 * The folder in which a trainer has saved a step. It may have no weights file of its own, but a
 * config beside a subfolder with the ranks' files.
 */
#ifndef WF_OPEN_TRAINER_H
#define WF_OPEN_TRAINER_H

#include "core/open/file_set.h"

/* Whether a file of that name and start holds no weights, and stands for such a folder. */
bool wf_trainer_marks_folder(const char *name, struct wf_str head);

/* Leaves the set empty if the folder is to be opened like any other. */
bool wf_trainer_find(struct wf_search *search, const char *folder, struct wf_file_set *set);

/* For a subfolder that was named itself: makes the trainer's folder the one with the config. */
bool wf_trainer_find_config(struct wf_search *search, struct wf_file_set *set);

#endif
