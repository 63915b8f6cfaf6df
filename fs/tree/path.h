/* Paths within the tree, for those who read it with no mount. */
#ifndef WF_TREE_PATH_H
#define WF_TREE_PATH_H

#include "fs/tree/tree.h"

/* Follows a path from the root. If it ends at a directory, that has been entered. */
bool wf_tree_resolve(const struct wf_tree *tree, const char *path, struct wf_entry *entry,
                     struct wf_error *error);

#endif
