#include "core/io/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define HASHED_END_BYTES (16 * WF_KIB)

static const char *describe_irregular(mode_t mode)
{
    if (S_ISDIR(mode))
        return "a folder";
    if (S_ISFIFO(mode))
        return "a pipe";
    return S_ISSOCK(mode) ? "a socket" : "a device";
}

static bool check_regular(const struct wf_source *source, struct wf_error *error)
{
    if (S_ISREG(source->status.st_mode))
        return true;
    return wf_fail(error, "%s: this is %s; a model must be a regular file", source->path,
                   describe_irregular(source->status.st_mode));
}

bool wf_source_open(struct wf_source *source, struct wf_error *error)
{
    /* Look first, because opening a device can have effects, and again, in case of a swap. */
    source->fd = -1;
    if (stat(source->path, &source->status) != 0)
        return wf_fail_errno(error, errno, "%s", source->path);
    if (!check_regular(source, error))
        return false;

    source->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    bool ok = source->fd >= 0 && fstat(source->fd, &source->status) == 0;
    if (!ok)
        wf_error_set_errno(error, errno, "%s: cannot be read", source->path);
    if (!ok || !check_regular(source, error)) {
        wf_source_close(source);
        return false;
    }
    source->bytes = (uint64_t)source->status.st_size;
    return true;
}

void wf_source_close(struct wf_source *source)
{
    if (source->fd >= 0)
        close(source->fd);
    source->fd = -1;
}

bool wf_source_read(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                    struct wf_error *error)
{
    for (size_t done = 0; done < bytes;) {
        uint64_t position = offset + done;
        ssize_t got = pread(source->fd, (char *)out + done, bytes - done, (off_t)position);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return wf_fail(error, "truncated: no data at byte %" PRIu64, position);
        else if (errno != EINTR)
            return wf_fail_errno(error, errno, "cannot read at byte %" PRIu64, position);
    }
    return true;
}

static int64_t mtime_ns(const struct stat *status)
{
    /* Unsigned, because only equality matters and a wild date may wrap. */
    return (int64_t)((uint64_t)status->st_mtim.tv_sec * 1000000000U +
                     (uint64_t)status->st_mtim.tv_nsec);
}

/* Of the bytes that were there at first. It tells a download that went on from a new file. */
static bool hash_ends(const struct wf_source *source, uint64_t *hash, struct wf_error *error)
{
    char ends[2 * HASHED_END_BYTES];
    size_t bytes = (size_t)wf_min(source->bytes, HASHED_END_BYTES);
    if (!wf_source_read(source, 0, bytes, ends, error) ||
        !wf_source_read(source, source->bytes - bytes, bytes, ends + bytes, error))
        return false;
    *hash = XXH3_64bits(ends, 2 * bytes);
    return true;
}

bool wf_source_allow_growth(struct wf_source *source, struct wf_error *error)
{
    source->may_grow = hash_ends(source, &source->ends_hash, error);
    source->verified_mtime_ns = mtime_ns(&source->status);
    return source->may_grow;
}

static bool find_change(struct wf_source *source, bool *changed, struct wf_error *error)
{
    struct stat now;
    if (fstat(source->fd, &now) != 0)
        return wf_fail_errno(error, errno, "cannot be examined");

    *changed = now.st_size != source->status.st_size || mtime_ns(&now) != mtime_ns(&source->status);
    if (!*changed || !source->may_grow || now.st_size < source->status.st_size)
        return true;

    uint64_t hash = source->ends_hash;
    if (mtime_ns(&now) != source->verified_mtime_ns && !hash_ends(source, &hash, error))
        return false;
    *changed = hash != source->ends_hash;
    if (!*changed)
        source->verified_mtime_ns = mtime_ns(&now);
    return true;
}

bool wf_source_check(struct wf_source *source, struct wf_error *error)
{
    const struct wf_source *first = *source->changed;
    if (!first) {
        bool changed;
        if (!find_change(source, &changed, error))
            return wf_fail_in(error, "%s", source->path);
        if (!changed)
            return true;
        if (atomic_compare_exchange_strong(source->changed, &first, source))
            first = source;
    }
    wf_error_set(error, "%s: the file has changed since it was opened; mount it again",
                 first->path);
    error->code = ESTALE;
    return false;
}
