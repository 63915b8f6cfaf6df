/* Parses the header of a .npy file: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)} */
#ifndef WF_NUMPY_HEADER_H
#define WF_NUMPY_HEADER_H

#include "core/formats/dense.h"

struct wf_npy_header {
    struct wf_str descr; /* It points into the text. It is empty for a structured type. */
    bool fortran_order;
    bool has_objects; /* If so, the data is a pickle. */
};

/* Also sets the rank and shape of `array`. Fails unless the text has all three members. */
bool wf_npy_parse_header(struct wf_str text, struct wf_npy_header *header, struct wf_dense *array);

#endif
