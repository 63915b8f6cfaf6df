/* What all stores and their sources have in common. */
#include "core/io/store.h"

void wf_store_close(struct wf_store *store)
{
    if (store && --store->users == 0)
        store->ops->close(store);
}

static struct wf_source *adopt(struct wf_store *store, struct wf_source *source)
{
    if (source && !source->store) {
        source->store = store;
        store->users++;
    }
    return source;
}

struct wf_source *wf_store_open_file(struct wf_store *store, const char *path,
                                     struct wf_error *error)
{
    return adopt(store, store->ops->open(store, path, error));
}

struct wf_source *wf_store_open_spare_file(struct wf_store *store, const char *path,
                                           struct wf_error *error)
{
    return wf_store_open_presumed_file(store, path, 0, error);
}

struct wf_source *wf_store_open_presumed_file(struct wf_store *store, const char *path,
                                              uint64_t bytes, struct wf_error *error)
{
    return store->ops->open_unasked
               ? adopt(store, store->ops->open_unasked(store, path, bytes, error))
               : wf_store_open_file(store, path, error);
}

bool wf_store_read_link(const struct wf_store *store, const char *path, char *target)
{
    return store->ops->read_link && store->ops->read_link(path, target);
}

bool wf_error_is_permanent(const struct wf_error *error)
{
    int code = error->code;
    return code == EBADMSG || code == EACCES || code == EPERM || code == ENOENT || code == ELOOP;
}

void wf_source_close(struct wf_source *source)
{
    if (!source)
        return;
    for (struct wf_source *member; (member = source->next);) {
        source->next = member->next;
        member->ops->close(member);
    }
    struct wf_store *store = source->store;
    source->ops->close(source);
    wf_store_close(store);
}

bool wf_source_read(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                    const struct wf_cancel *cancel, struct wf_error *error)
{
    return wf_cancel_check(cancel, error) &&
           source->ops->read(source, offset, bytes, out, cancel, error);
}

bool wf_source_allow_growth(struct wf_source *source, struct wf_error *error)
{
    source->may_grow = !source->ops->allow_growth || source->ops->allow_growth(source, error);
    return source->may_grow;
}

static bool check_unchanged(struct wf_source *source, enum wf_check check, struct wf_error *error)
{
    const struct wf_source *first = source->store->changed;
    if (!first) {
        bool changed = false;
        if (source->ops->find_change && !source->ops->find_change(source, check, &changed, error))
            return wf_fail_in(error, "%s", source->path);
        if (!changed)
            return true;
        if (atomic_compare_exchange_strong(&source->store->changed, &first, source))
            first = source;
    }
    wf_error_set(error, "%s: the file has changed since it was opened; mount it again",
                 first->path);
    error->code = ESTALE;
    return false;
}

static bool check_intact(const struct wf_source *source, struct wf_error *error)
{
    return !source->ops->check_intact || source->ops->check_intact(source, error) ||
           wf_fail_in(error, "%s", source->path);
}

bool wf_source_check(struct wf_source *source, enum wf_check check, struct wf_error *error)
{
    return check_unchanged(wf_source_file(source), check, error) && check_intact(source, error);
}

bool wf_source_check_members(const struct wf_source *file, struct wf_error *error)
{
    const struct wf_source *member = file->next;
    while (member && check_intact(member, error))
        member = member->next;
    return !member;
}
