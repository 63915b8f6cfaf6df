/*
 * The prefetcher reads remote files, and requests ahead of time what will probably be read next.
 *
 * A request takes tens of milliseconds, so a reader is fast only if many requests are under way
 * before it needs their bytes. But a user who looks at one tensor should not pay for the whole
 * model. So the prefetcher starts small, and goes further ahead the more a reader has read.
 *
 * Files are fetched and cached in blocks (blocks.h). A read that misses the cache starts a
 * *cursor*, which follows one sequential reader. The cursor requests blocks ahead of that reader
 * and holds them, so that they are not evicted before they are read. The first read of a held block
 * counts as progress of its cursor, whichever thread does it and in whatever order.
 *
 * A cursor's *window* is how far ahead it may be. Within a tensor, the window is a multiple of what
 * has been read. The cursor stops at the end of the tensor, unless its reader has gone on from one
 * tensor to the next before; each such crossing widens the window. The model's plan (plan.h) says
 * which tensor is next, in the order of the tree or of the file, and the cursor takes the order
 * that its reader turns out to follow. Outside tensors, as in a header, it goes straight on.
 *
 * Code that knows what it will read, such as a pass over a tensor, gives a *hint* with
 * wf_prefetcher_expect. One more cursor works through the hints in order, with a full window.
 *
 * All cursors share one budget of held blocks. A cursor whose reader has been away for a second
 * gives up its share, and its blocks that no request has started on are never fetched.
 *
 * Any thread may call. The lock of the blocks also guards the cursors, the hints and the plans.
 */
#ifndef WF_PREFETCH_H
#define WF_PREFETCH_H

#include "core/remote/plan.h"

struct wf_prefetcher;

struct wf_prefetcher *wf_prefetcher_new(size_t cache_bytes, unsigned connections,
                                        struct wf_error *error);

/* Cancels all requests and ends the threads. No read is under way; the next starts them again. */
void wf_prefetcher_stop(struct wf_prefetcher *prefetcher);

/* Takes NULL. */
void wf_prefetcher_free(struct wf_prefetcher *prefetcher);

/* Makes a file's first request, which pins it, on the caller's thread. The bytes are cached. */
bool wf_prefetcher_pin(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                       struct wf_error *error);

/* Reads a range that lies within a pinned file. */
bool wf_prefetcher_read(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                        uint64_t offset, size_t bytes, void *out, const struct wf_cancel *cancel,
                        struct wf_error *error);

/* Hints that all of this range will be read soon, after the ranges of earlier hints. */
void wf_prefetcher_expect(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                          uint64_t offset, uint64_t bytes);

/* Takes over `plan` in place of the client's previous one, and resets that client's cursors. */
void wf_prefetcher_set_plan(struct wf_prefetcher *prefetcher, struct wf_client *client,
                            struct wf_plan *plan);

/*
 * Cancels the requests for a client's files, waits for them to end, and drops the files' blocks and
 * plan. No one is reading those files. Other clients are not affected.
 */
void wf_prefetcher_forget(struct wf_prefetcher *prefetcher, struct wf_client *client);

#endif
