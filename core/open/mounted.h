/* A mount point of weightfs as a model. See docs/formats.md. */
#ifndef WF_MOUNTED_H
#define WF_MOUNTED_H

#include "core/open/search.h"

bool wf_is_mounted_tree(struct wf_search *search, const char *folder);

/* Reads through the tree's own files, so the model is what the mount shows, whatever made it. */
bool wf_mounted_load(struct wf_search *search, const char *folder);

#endif
