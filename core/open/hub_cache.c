/*
 * The cache of huggingface_hub:
 *
 *     models--ORG--NAME/refs/main                a commit id
 *                       snapshots/COMMIT/FILE    a link to ../../blobs/HASH
 */
#include "core/open/layouts.h"

#define MAX_COMMIT_BYTES 128

/* Leaves `commit` empty if the file is missing. */
static bool read_ref(struct wf_search *search, const char *path, char commit[MAX_COMMIT_BYTES + 1])
{
    if (wf_search_is_missing(search, path))
        return true;
    struct wf_source *ref = wf_store_open_file(search->store, path, search->error);
    if (!ref)
        return false;
    size_t bytes = (size_t)wf_min(ref->bytes, MAX_COMMIT_BYTES);
    bool ok = wf_source_read(ref, 0, bytes, commit, NULL, search->error);
    wf_source_close(ref);
    commit[strcspn(commit, " \t\r\n")] = '\0';
    return ok || wf_fail_in(search->error, "%s", path);
}

const char *wf_hub_cache_snapshot(struct wf_search *search, const char *folder)
{
    if (wf_search_is_remote(search))
        return folder;
    const char *snapshots = wf_search_join(search, folder, "snapshots");
    const char *refs = wf_search_join(search, folder, "refs");
    const char *blobs = wf_search_join(search, folder, "blobs");
    const char *main_ref = wf_search_join(search, folder, "refs/main");
    if (!snapshots || !refs || !blobs || !main_ref)
        return NULL;
    bool is_cache = wf_search_is_folder(search, refs) || wf_search_is_folder(search, blobs) ||
                    strstr(folder, "models--");
    if (!is_cache || !wf_search_is_folder(search, snapshots))
        return folder;

    char commit[MAX_COMMIT_BYTES + 1] = "";
    struct wf_listing listing;
    if (!read_ref(search, main_ref, commit) || !wf_search_list(search, snapshots, &listing))
        return NULL;
    struct wf_name_list all = {0};
    for (size_t i = 0; i < listing.count; i++) {
        if (strcmp(listing.names[i], commit) == 0)
            return wf_search_join(search, snapshots, commit);
        wf_name_list_add(&all, listing.names[i]);
    }

    if (listing.count == 1) {
        if (*commit)
            wf_model_warn(search->model, main_ref, "there is no snapshot %s, so %s is shown",
                          commit, all.text);
        return wf_search_join(search, snapshots, listing.names[0]);
    }
    if (listing.count == 0)
        wf_error_set(search->error, "%s: holds no snapshot; is the download complete?", snapshots);
    else
        wf_error_set(search->error, "%s: refs/main names none of the snapshots; name one of %s",
                     snapshots, all.text);
    return NULL;
}
