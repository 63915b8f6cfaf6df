/*
 * A chunk of a torch.distributed checkpoint, as a tensor. There may be millions, so the zip that
 * holds one is parsed when it is first read, and must then be what the index has said.
 */
#ifndef WF_PYTORCH_DCP_CHUNK_H
#define WF_PYTORCH_DCP_CHUNK_H

#include "core/io/zip.h"
#include "core/model/model.h"

/* What the chunks of one model share. The model owns it. */
struct wf_dcp_chunks *wf_dcp_chunks_new(struct wf_model *model, struct wf_error *error);

/* Makes a tensor take its values from the zip at its `offset`, which is longer than they are. */
bool wf_dcp_chunk_defer(struct wf_model *model, struct wf_dcp_chunks *chunks,
                        struct wf_tensor *tensor, uint64_t zip_bytes, struct wf_error *error);

/* Parses its zip now. The error does not name the file. */
bool wf_dcp_chunk_check(const struct wf_tensor *tensor, struct wf_error *error);

/* wf_zip_read for an item of either kind, which may not be compressed. */
bool wf_dcp_read_zip(struct wf_zip *zip, struct wf_error *error);

#endif
