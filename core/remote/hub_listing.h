/* Finds out which files a repository or a bucket of the hub has. */
#ifndef WF_HUB_LISTING_H
#define WF_HUB_LISTING_H

#include "core/remote/hub_address.h"
#include "core/remote/site.h"

/* Returns the commit that the revision has in the repository's cache folder; "" if it has none. */
const char *wf_hub_cached_commit(struct wf_env *env, const char *cache, const char *revision);

/*
 * Adds the files of a revision to the site, and sets its commit. If the hub fails, these are the
 * files that huggingface_hub has noted in `cache`, and the site gets a warning.
 */
bool wf_hub_list_repository(struct wf_site *site, const char *api, const char *revision,
                            const char *cache, const char **commit);

/* Adds the files of a bucket that lie beside or below `path`. */
bool wf_hub_list_bucket(struct wf_site *site, const char *api, const char *path);

#endif
