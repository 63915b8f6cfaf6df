/*
 * The header of one GGUF file. N is a u64, or a u32 in version 1, and nothing is padded.
 *
 *   header   "GGUF", u32 version, N tensor count, N key count, the keys, the entries
 *   key      string name, u32 type, value
 *   entry    string name, u32 rank, rank x N extents (fastest first), u32 ggml type, u64 offset
 *   string   N length, bytes
 *   array    u32 type of the elements, N count, the elements
 */
#ifndef WF_GGUF_HEADER_H
#define WF_GGUF_HEADER_H

#include "core/model/model.h"

#define WF_GGUF_DEFAULT_ALIGNMENT 32U

struct wf_gguf_header {
    struct wf_source *source;
    uint64_t bytes;
    uint32_t version;
    bool big_endian;
    uint8_t length_bytes; /* the size of an N */

    uint32_t key_count;
    uint32_t tensor_count;

    /* the tensor entries, checked to be whole and within the rank limit */
    struct wf_cursor entries;
};

bool wf_gguf_has_magic(struct wf_str head);

/* Adds the keys to the model. They point into a copy of the header in the model's arena. */
bool wf_gguf_header_read(struct wf_gguf_header *header, struct wf_source *source,
                         struct wf_model *model, struct wf_error *error);

/* Adds the file's tensors. Each one's size follows from its type and the next one's offset. */
bool wf_gguf_add_tensors(struct wf_model *model, const struct wf_gguf_header *header,
                         struct wf_error *error);

#endif
