/*
 * Reading remote files, and fetching ahead what will be read next.
 *
 * A read that misses starts a cursor, which holds the blocks that it has asked for. Reading one of
 * those is progress of that cursor, whichever thread does it and in whatever order, and the cursor
 * then asks for more: a multiple of what has been read. It stops at the end of its tensor, unless
 * its reader has gone from one tensor to the next before, in the tree's order or the file's.
 *
 * One more cursor goes through the ranges that were announced with wf_ahead_expect.
 */
#ifndef WF_AHEAD_H
#define WF_AHEAD_H

#include "core/remote/file.h"

/* A range within a pinned file. */
bool wf_ahead_read(struct wf_remote_file *file, uint64_t offset, size_t bytes, void *out,
                   const struct wf_cancel *cancel, struct wf_error *error);

/* All of this range will be read soon, after those that were announced before it. */
void wf_ahead_expect(struct wf_remote_file *file, uint64_t offset, uint64_t bytes);

/* Forgets all cursors and announcements. */
void wf_ahead_reset(void);

#endif
