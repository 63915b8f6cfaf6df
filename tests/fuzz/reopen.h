/* The whole-model views are models too, and must hold what the model does. */
#ifndef WF_FUZZ_REOPEN_H
#define WF_FUZZ_REOPEN_H

#include "core/model/model.h"
#include "core/ops/read.h"

/* `view` is all of a views/model.* file. */
void require_same_model(const struct wf_decoder *decoder, const struct wf_model *model,
                        struct wf_str view);

#endif
