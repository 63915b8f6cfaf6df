#include "fs/mount/open_files.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_CONTENT_BYTES (32 * WF_KIB)

/* Past this total, small files are served like large ones, so that they cannot starve the cache. */
#define MAX_ALL_CONTENT_BYTES (8 * WF_MIB)

/* A read that failed with EINTR, and that its reader has not made again. */
struct interruption {
    uint64_t offset;
    uint64_t owner;
    bool was_closed;
};

void wf_open_files_init(struct wf_open_files *files, struct wf_cache *cache)
{
    *files = (struct wf_open_files){cache, wf_cache_new_owner(), .lock = PTHREAD_MUTEX_INITIALIZER};
}

void wf_open_files_free(struct wf_open_files *files)
{
    for (struct wf_open_file *file = LIST_FIRST(&files->all), *next; file; file = next) {
        next = LIST_NEXT(file, in_all);
        wf_open_file_free(files, file);
    }
}

bool wf_open_files_may_hold(const struct wf_open_files *files, uint64_t bytes)
{
    return bytes > 0 && bytes <= MAX_CONTENT_BYTES && files->content_bytes < MAX_ALL_CONTENT_BYTES;
}

static void return_content(const struct wf_open_files *files, const struct wf_open_file *file)
{
    if (file->content.iov_base)
        (file->keeps_content ? wf_cache_put : wf_cache_put_spent)(files->cache,
                                                                  file->content.iov_base);
}

struct wf_open_file *wf_open_file_new(struct wf_open_files *files, struct wf_open_file file,
                                      struct wf_error *error)
{
    struct wf_open_file *copy = malloc(sizeof *copy);
    if (!copy) {
        return_content(files, &file);
        wf_error_set_memory(error);
        return NULL;
    }
    *copy = file;
    files->content_bytes += file.content.iov_len;
    pthread_mutex_lock(&files->lock);
    LIST_INSERT_HEAD(&files->all, copy, in_all);
    pthread_mutex_unlock(&files->lock);
    return copy;
}

void wf_open_file_free(struct wf_open_files *files, struct wf_open_file *file)
{
    pthread_mutex_lock(&files->lock);
    LIST_REMOVE(file, in_all);
    pthread_mutex_unlock(&files->lock);
    files->content_bytes -= file->content.iov_len;
    return_content(files, file);
    wf_buffer_free(&file->interruptions);
    free(file);
}

/*
 * A failed read-ahead reaches no reader. When one needs such a page, the kernel asks for that page
 * again, and reports the second failure. The request does not say which of the two it is. So only
 * the first failure of a range of several pages is taken for read-ahead, which is the safe side.
 */
static bool is_read_ahead(struct wf_open_files *files, uint64_t inode, struct wf_file_read read)
{
    if (read.owner != 0 || read.bytes <= (size_t)getpagesize())
        return false;
    struct wf_failed_span *span = &files->failed_spans[wf_scramble(inode) % WF_FAILED_SPAN_SLOTS];
    uint64_t end = read.offset + read.bytes;
    bool is_repeated = read.offset >= span->start && end <= span->end;
    span->start = span->end > 0 ? wf_min(span->start, read.offset) : read.offset;
    span->end = wf_max(span->end, end);
    return !is_repeated;
}

static void forget_interruptions(struct wf_open_file *file, struct wf_file_read read)
{
    struct interruption *list = (void *)file->interruptions.data;
    size_t kept = 0;
    for (size_t i = 0; i < file->interruptions.bytes / sizeof *list; i++)
        if (list[i].owner != read.owner || list[i].offset - read.offset >= read.bytes)
            list[kept++] = list[i];
    file->interruptions.bytes = kept * sizeof *list;
}

void wf_open_file_note_read(struct wf_open_files *files, struct wf_open_file *file,
                            struct wf_file_read read, int code)
{
    pthread_mutex_lock(&files->lock);
    forget_interruptions(file, read);
    if (code == EINTR) {
        struct interruption interruption = {read.offset, read.owner, false};
        wf_buffer_add(&file->interruptions, &interruption, sizeof interruption);
    }
    if (code == EINTR ? file->interruptions.failed
                      : code != 0 && !is_read_ahead(files, file->inode, read))
        file->has_failed = true;
    pthread_mutex_unlock(&files->lock);
}

/*
 * After an interrupted read, the reader's first close succeeds: an error from it would replace
 * Python's KeyboardInterrupt. numpy.fromfile hides EINTR too, but it reads through a duplicate
 * descriptor and closes that first, so the close that it checks is the second.
 */
bool wf_open_file_note_close(struct wf_open_files *files, struct wf_open_file *file, uint64_t owner)
{
    pthread_mutex_lock(&files->lock);
    bool ok = !file->has_failed;
    struct interruption *list = (void *)file->interruptions.data;
    for (size_t i = 0; i < file->interruptions.bytes / sizeof *list; i++) {
        if (list[i].owner == owner) {
            ok &= !list[i].was_closed;
            list[i].was_closed = true;
        }
    }
    pthread_mutex_unlock(&files->lock);
    return ok;
}
