#include "core/io/bounds.h"

#include "core/base/text.h"

#include <fnmatch.h>
#include <limits.h>

bool wf_path_is_hidden(const char *path)
{
    for (struct wf_str rest = wf_str_of(path); rest.bytes > 0;) {
        struct wf_str step = wf_str_take_until(&rest, '/');
        if (step.bytes > 1 && step.data[0] == '.')
            return true;
    }
    return false;
}

/* The rest of `real` after the first `bytes` of `folder` and a slash, or NULL. */
static const char *below(const char *real, const char *folder, size_t bytes)
{
    bytes -= bytes > 0 && folder[bytes - 1] == '/';
    return strncmp(real, folder, bytes) == 0 && real[bytes] == '/' ? real + bytes + 1 : NULL;
}

/* A model may lie in the home folder, whose hidden files are not the model's. */
static bool lies_in(const char *real, const char *folder, size_t bytes)
{
    const char *rest = below(real, folder, bytes);
    return rest && (!wf_path_is_hidden(rest) || wf_glob_matches(".git/annex/objects/*", rest, 0) ||
                    wf_glob_matches(".dvc/cache/*", rest, 0));
}

static size_t parent_bytes(const char *path, size_t bytes)
{
    const char *slash = memrchr(path, '/', bytes);
    return slash ? (size_t)(slash - path) : 0;
}

/* The folder is CACHE/REPOSITORY/snapshots/COMMIT, or lies below that. */
static bool is_blob_of_cache(const char *real, const char *folder)
{
    for (const char *step = folder; (step = strstr(step, "/snapshots/")); step++) {
        size_t repository = (size_t)(step - folder);
        size_t cache = parent_bytes(folder, repository);
        const char *own = below(real, folder, repository);
        const char *shared = below(real, folder, cache);
        if (own && wf_glob_matches("blobs/*", own, FNM_PATHNAME))
            return true;
        if (shared && memmem(folder + cache, repository - cache, "--", 2) &&
            (wf_glob_matches("blobs/*/*", shared, FNM_PATHNAME) ||
             wf_glob_matches("*--*/blobs/*", shared, FNM_PATHNAME)))
            return true;
    }
    return false;
}

bool wf_store_check_bounds(const struct wf_store *store, const char *folder, const char *weights,
                           const char *path, struct wf_error *error)
{
    char real[PATH_MAX];
    char bound[PATH_MAX];
    if (!store->ops->resolve || store->follows_links)
        return true;
    /* Most files lie right in the folder, which one system call shows. */
    const char *name = below(path, folder, strlen(folder));
    if (name && name[0] != '.' && !strchr(name, '/') && !wf_store_read_link(store, path, real))
        return true;
    if (!store->ops->resolve(path, real, error))
        return error->code == ENOENT || error->code == ENOTDIR;
    if (!store->ops->resolve(folder, bound, error))
        return false;
    if (lies_in(real, bound, strlen(bound)) || is_blob_of_cache(real, bound))
        return true;
    if (weights && store->ops->resolve(weights, bound, error) &&
        lies_in(real, bound, parent_bytes(bound, strlen(bound))))
        return true;
    wf_error_set(error,
                 "%s: a link leads out of the model's folder, or to a hidden file; "
                 "--follow-links allows that",
                 path);
    error->code = EPERM;
    return false;
}
