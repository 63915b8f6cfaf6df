/*
 * A weightfs tree as a model: a mount point, or a copy of one.
 *
 * This is a reader for a format that fs/tree/ writes, so it depends on that layer even though it
 * includes nothing from it. It relies only on these files, whose contents docs/reference/tree.md
 * fixes: summary.txt, warnings.txt, metadata.json, metadata.tsv, metadata/KEY.txt, tensors.tsv,
 * tensors/NAME/raw and f32, views/locations.tsv and views/model.gguf. If one of them changes,
 * tests/core/open/test_mounted.py fails.
 */
#ifndef WF_MOUNTED_H
#define WF_MOUNTED_H

#include "core/open/search.h"

bool wf_is_mounted_tree(struct wf_search *search, const char *folder);

/* Reads through the tree's own files, so the model is what the mount shows, whatever made it. */
bool wf_mounted_load(struct wf_search *search, const char *folder);

#endif
