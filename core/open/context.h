/*
 * A context owns what models need at run time: the cache, the threads that run passes, the inotify
 * descriptor, and the memory, threads and connections for remote files. Its limits hold for all its
 * models together. Threads may share a context, and contexts share nothing with each other.
 *
 * Threads and connections start when they are first needed. Close a context's models and trees
 * before you free it.
 */
#ifndef WF_CONTEXT_H
#define WF_CONTEXT_H

#include "core/io/store.h"
#include "core/io/watcher.h"
#include "core/ops/read.h"
#include "core/remote/remote.h"

struct wf_context_options {
    size_t cache_bytes;
    unsigned threads; /* 0 means one for each processor that the process may use */
    enum wf_simd simd;
    unsigned connections; /* the most requests to servers at once; at least 1 */
    uint64_t timeout;     /* how long a remote read may stall, in nanoseconds */
    void (*on_local_file)(const struct stat *status); /* see struct wf_store_runtime */
};

struct wf_context {
    struct wf_decoder decoder;
    struct wf_pool *pool;
    struct wf_watcher watcher;
    struct wf_remote remote;
    struct wf_store_runtime stores; /* points to those two */
};

struct wf_context_options wf_context_defaults(void);

struct wf_context *wf_context_new(const struct wf_context_options *options, struct wf_error *error);

/* Takes NULL. */
void wf_context_free(struct wf_context *context);

/*
 * Ends all threads and connections, so that the process can fork. Later reads start new ones. No
 * other call may be using the context.
 */
void wf_context_stop_threads(struct wf_context *context);

#endif
