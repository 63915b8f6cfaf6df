/* The element types of torch, by the names that its pickles use. */
#ifndef WF_PYTORCH_ELEMENT_H
#define WF_PYTORCH_ELEMENT_H

#include "core/formats/pytorch/object.h"

enum wf_torch_signs {
    WF_SIGNS_NONE,
    WF_SIGNS_REAL,    /* Flipping the top bit negates the value. */
    WF_SIGNS_COMPLEX, /* two such numbers, the real part first */
};

struct wf_torch_element {
    const char *dtype;   /* "float32" */
    const char *storage; /* "FloatStorage"; NULL for the newer types, whose storage is untyped */
    const char *shown;   /* safetensors' name for it, or one in that style */
    uint8_t bytes;
    enum wf_torch_signs signs;
    bool holds_pair;   /* An item is two values, which safetensors counts separately. */
    uint8_t export_id; /* its number in torch.export, or 0 */
    const char *codes; /* for a quantized type, the plain dtype that holds its codes */
    uint8_t code_bits; /* the width of a code, if a byte holds several */
};

/* These look up torch.float32, torch.FloatStorage and 7, say. They return NULL if it is unknown. */
const struct wf_torch_element *wf_torch_element_of_dtype(struct wf_py global);
const struct wf_torch_element *wf_torch_element_of_storage(struct wf_py global);
const struct wf_torch_element *wf_torch_element_of_export_id(uint64_t id);

#endif
