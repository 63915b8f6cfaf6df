#include "fs/tree/path.h"

static bool take_step(const struct wf_tree *tree, struct wf_str step, struct wf_entry *entry)
{
    if (step.bytes > NAME_MAX)
        return false;
    if (wf_str_is(step, "..")) {
        entry->node = wf_tree_parent(tree, entry->node);
    } else if (step.bytes > 0 && !wf_str_is(step, ".")) {
        memcpy(entry->name, step.data, step.bytes);
        entry->name[step.bytes] = '\0';
        return wf_tree_lookup(tree, entry->node, entry->name, &entry->node);
    }
    return true;
}

static bool refuse(const char *path, int code, const char *why, struct wf_error *error)
{
    wf_error_set(error, "%s: %s", path, why);
    error->code = code;
    return false;
}

bool wf_tree_resolve(const struct wf_tree *tree, const char *path, struct wf_entry *entry,
                     struct wf_error *error)
{
    *entry = (struct wf_entry){.node = wf_tree_root()};
    for (const char *step = path;; step++) {
        size_t bytes = strcspn(step, "/");
        if (!wf_node_is_directory(entry->node))
            return refuse(path, ENOTDIR, "not a directory", error);
        char name[NAME_MAX + 1] = "";
        memcpy(name, step, wf_min(bytes, NAME_MAX));
        if (!wf_tree_enter_for(tree, entry->node, name, error))
            return false;
        if (!take_step(tree, (struct wf_str){step, bytes}, entry))
            return refuse(path, ENOENT, "no such file or directory in the model's tree", error);
        step += bytes;
        if (*step == '\0')
            return !wf_node_is_directory(entry->node) || wf_tree_enter(tree, entry->node, error);
    }
}
