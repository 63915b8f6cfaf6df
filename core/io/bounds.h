/*
 * A file that is found by its name, and is not itself a model, could be any file of the user's if
 * it is a link. So it is read only if it really lies with the model.
 */
#ifndef WF_BOUNDS_H
#define WF_BOUNDS_H

#include "core/io/store.h"

/*
 * Passes if the real path lies in `folder`, in the folder of the real file `weights` (which may be
 * NULL), or among the blobs of the Hugging Face cache that holds `folder`; or if the store follows
 * links. Otherwise it fails with the code EPERM. A path that leads nowhere passes.
 */
bool wf_store_check_bounds(const struct wf_store *store, const char *folder, const char *weights,
                           const char *path, struct wf_error *error);

/* Whether a step of a relative path starts with a dot, and is more than ".". */
bool wf_path_is_hidden(const char *path);

#endif
