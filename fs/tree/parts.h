/*
 * A run of bytes made of numbered parts, end to end: the rows of a table, the tensors of a model.
 * Only the start of every few parts is kept. A zeroed struct has not been measured yet.
 */
#ifndef WF_PARTS_H
#define WF_PARTS_H

#include "fs/tree/tree.h"

/* 0 for a part that is left out. */
typedef uint64_t wf_part_bytes(const struct wf_tree *tree, uint32_t index);

struct wf_parts {
    struct wf_part_marks *_Atomic marks;
};

/* Comes before the calls below. Only the first call costs anything; threads may race for it. */
bool wf_parts_measure(struct wf_parts *parts, const struct wf_tree *tree, wf_part_bytes *bytes_of,
                      uint32_t count, uint64_t *total_bytes, struct wf_error *error);

uint64_t wf_parts_start(const struct wf_parts *parts, uint32_t index);

void wf_parts_free(struct wf_parts *parts);

/*
 * Splits off what `read` wants of the next `bytes` bytes of a file, which may be nothing. Offsets
 * in the rest then count from the end of those bytes.
 */
struct wf_read wf_read_take(struct wf_read *read, uint64_t bytes);

/* The same, answered from memory. */
void wf_read_take_from(struct wf_read *read, const void *data, size_t bytes);

/* The same, from a buffer, which it frees. Fails if that ran out of memory. */
bool wf_read_take_rendered(struct wf_read *read, struct wf_buffer *text, struct wf_error *error);

/* The same, answered with one repeated byte. */
void wf_read_take_filler(struct wf_read *read, char filler, uint64_t bytes);

/* For a file's size: the length of a buffer, which it frees. Fails as wf_read_take_rendered. */
bool wf_rendered_bytes(struct wf_buffer *text, uint64_t *bytes, struct wf_error *error);

/* Splits off what a read, which is not empty, wants of the first part that it touches. */
struct wf_read wf_parts_take(const struct wf_parts *parts, struct wf_read *read, uint32_t *index);

#endif
