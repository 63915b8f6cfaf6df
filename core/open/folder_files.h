/* The files of a checkpoint's folder that views/hf.* hand on. */
#ifndef WF_OPEN_FOLDER_FILES_H
#define WF_OPEN_FOLDER_FILES_H

#include "core/open/file_set.h"

/*
 * Opens them as the side files of the search's model, so that their sizes and access are known. If
 * that has a config, they are all but its weights, training state and hidden files, at any depth.
 * If the set is empty, no weights are wanted. Its first path is then NULL, or as in bounds.h.
 */
bool wf_folder_files_keep(struct wf_search *search, const struct wf_file_set *set);

#endif
