/*
 * A run of bytes made of numbered sections, end to end: the rows of a table, the tensors of a
 * model. Only the start of every few is kept.
 */
#ifndef WF_SECTIONS_H
#define WF_SECTIONS_H

#include "fs/tree/file.h"

/* Its owner sets the first three, and zeroes the last. */
struct wf_sections {
    struct wf_file file;
    uint64_t (*bytes_of)(const struct wf_file *file,
                         uint32_t index); /* 0 for one that is left out */
    uint32_t count;
    uint64_t *_Atomic marks; /* the total, and then those starts */
};

/* Comes before the calls below. Only the first call costs anything; threads may race for it. */
bool wf_sections_measure(struct wf_sections *sections, uint64_t *total_bytes,
                         struct wf_error *error);

uint64_t wf_sections_start(const struct wf_sections *sections, uint32_t index);

/* Splits off what a read, which is not empty, wants of the first section that it touches. */
struct wf_read wf_sections_take(const struct wf_sections *sections, struct wf_read *read,
                                uint32_t *index);

void wf_sections_free(struct wf_sections *sections);

#endif
