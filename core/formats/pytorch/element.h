/* torch's element types, under the names that its pickles use for them. */
#ifndef WF_PYTORCH_ELEMENT_H
#define WF_PYTORCH_ELEMENT_H

#include "core/formats/pytorch/object.h"

enum wf_torch_signs {
    WF_SIGNS_NONE,
    WF_SIGNS_REAL,    /* the top bit negates */
    WF_SIGNS_COMPLEX, /* two such numbers, the real part first */
};

struct wf_torch_element {
    const char *dtype;   /* "float32" */
    const char *storage; /* "FloatStorage"; NULL for the newer types, whose storage is untyped */
    const char *shown;   /* as safetensors spells it, or would */
    uint8_t bytes;
    enum wf_torch_signs signs;
    bool holds_pair;   /* two values, which safetensors counts apart */
    uint8_t export_id; /* in torch.export; 0 for none */
    const char *codes; /* of a quantized type: the plain one that holds its codes */
    uint8_t code_bits; /* the same, if a byte holds several */
};

/* By a global such as torch.float32, such as torch.FloatStorage, and by number. NULL if unknown. */
const struct wf_torch_element *wf_torch_element_of_dtype(struct wf_py global);
const struct wf_torch_element *wf_torch_element_of_storage(struct wf_py global);
const struct wf_torch_element *wf_torch_element_of_export_id(uint64_t id);

#endif
