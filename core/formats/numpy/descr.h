/* numpy's names for types, such as "<f4": a byte order, a kind and a size. */
#ifndef WF_NUMPY_DESCR_H
#define WF_NUMPY_DESCR_H

#include "core/formats/dense.h"

/* Sets the array's type from a code such as "f4". Fails unless that is a plain number. */
bool wf_numpy_set_type(struct wf_dense *array, struct wf_str code);

#endif
