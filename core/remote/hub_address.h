/* Parses an hf:// URL, or the URL of a page of huggingface.co. */
#ifndef WF_HUB_ADDRESS_H
#define WF_HUB_ADDRESS_H

#include "core/remote/environment.h"

/* Absent parts are empty. */
struct wf_hub_address {
    const char *type;       /* "models", "datasets", "spaces", "kernels" or "buckets" */
    const char *repository; /* "ORG/NAME" */
    const char *revision;
    const char *path; /* with no slash at either end */
    const char *quant;
};

static inline bool wf_hub_address_is_bucket(const struct wf_hub_address *address)
{
    return strcmp(address->type, "buckets") == 0;
}

bool wf_hub_address_parse(struct wf_env *env, const char *url, struct wf_hub_address *address);

/* Returns the path of the one GGUF below `folder` whose path has the word `quant`; else NULL. */
const char *wf_hub_find_quant(struct wf_env *env, struct wf_store *store, const char *folder,
                              const char *quant);

#endif
