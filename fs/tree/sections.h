/*
 * Maps offsets to numbered sections that lie end to end, such as the rows of a table or the tensors
 * of a model. To save memory, only the offset of every 16th section is stored, as a mark.
 */
#ifndef WF_SECTIONS_H
#define WF_SECTIONS_H

#include "fs/tree/file.h"

/* The owner sets the first three fields, and zeroes `marks`. */
struct wf_sections {
    struct wf_file file;
    uint64_t (*bytes_of)(const struct wf_file *file, uint32_t index); /* may be 0 */
    uint32_t count;
    uint64_t *_Atomic marks; /* the total size, and then the marks */
};

/* Call it before the two below. Only the first call does any work, and threads may race. */
bool wf_sections_measure(struct wf_sections *sections, uint64_t *total_bytes,
                         struct wf_error *error);

uint64_t wf_sections_start(const struct wf_sections *sections, uint32_t index);

/* Splits off the part of a nonempty read that lies in its first section, which is `index`. */
struct wf_read wf_sections_take(const struct wf_sections *sections, struct wf_read *read,
                                uint32_t *index);

void wf_sections_free(struct wf_sections *sections);

#endif
