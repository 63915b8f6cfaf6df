/*
 * Strided views of deflated data, which can only be read forwards. Any band of a transposed matrix
 * takes items from all of its storage, so each band costs a whole inflation. Such a view is
 * therefore gathered whole, or in a few very large bands, however small the cache is.
 */
#ifndef WF_DEFLATED_H
#define WF_DEFLATED_H

#include "core/ops/gather.h"

#define WF_DEFLATED_BAND_BYTES (512 * WF_MIB)

/* Whether the array is deflated, and its items in row-major order go back and forth in the data. */
bool wf_deflated_goes_back(const struct wf_strided *array);

/* Estimates how many bytes are inflated in vain to read all `bytes` of the array. */
uint64_t wf_deflated_waste(const struct wf_strided *array, uint64_t bytes);

/* Fails if reading the strided tensor would inflate its storage more often than a limit. */
bool wf_deflated_check(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       struct wf_error *error);

/* Reads a range of a strided tensor that goes back, through the cache's overflow. */
bool wf_deflated_read(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      uint64_t offset, size_t bytes, char *out, struct wf_error *error);

#endif
