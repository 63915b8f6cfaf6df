/* The steps that make a GGUF of a model, or change its keys. Each is a stage of steps.c. */
#ifndef WF_GGUF_STEPS_H
#define WF_GGUF_STEPS_H

#include "core/open/stage.h"

/* --imatrix and --tensor-type, which go into the model's recipe for all its GGUFs. */
wf_stage wf_apply_recipe;

wf_stage wf_apply_quantize;

/*
 * --set, --set-file and --unset, in the order that they were given. The first stage is for the keys
 * of side files, and comes before a GGUF is made from those. The second is for the other keys.
 */
wf_stage wf_apply_file_edits;
wf_stage wf_apply_key_edits;

/* Opens the file of --imatrix, and checks that it is one. */
struct wf_model *wf_imatrix_open(struct wf_context *context, const char *path,
                                 struct wf_error *error);

#endif
