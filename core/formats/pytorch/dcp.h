/* Makes the keys and tensors of a torch.distributed checkpoint from its index. */
#ifndef WF_PYTORCH_DCP_H
#define WF_PYTORCH_DCP_H

#include "core/formats/pytorch/dcp_index.h"

/*
 * The model has the index as its first source, and then the files. If `joins`, every file has a
 * source. Otherwise each chunk of a file that has one is shown as a tensor. Errors name a path.
 */
bool wf_dcp_load(struct wf_model *model, struct wf_dcp_index *index, bool joins,
                 struct wf_error *error);

#endif
