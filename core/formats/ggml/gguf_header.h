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
    uint8_t length_bytes; /* of an N */

    uint32_t key_count;
    uint32_t tensor_count;

    struct wf_cursor entries; /* all there, with ranks within the limit */
};

bool wf_gguf_has_magic(struct wf_str head);

/* Adds the keys to the model. The header's bytes go into its arena, and they point into those. */
bool wf_gguf_header_read(struct wf_gguf_header *header, struct wf_source *source,
                         struct wf_model *model, struct wf_error *error);

/* Adds the file's tensors, each with the bytes that its type and its neighbours allow it. */
bool wf_gguf_add_tensors(struct wf_model *model, const struct wf_gguf_header *header,
                         struct wf_error *error);

#endif
