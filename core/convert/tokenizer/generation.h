/* generation_config.json, from a GGUF's keys. */
#ifndef WF_GENERATION_H
#define WF_GENERATION_H

#include "core/model/model.h"

/* Appends the file, with each token at which llama.cpp stops. Nothing, if there is no such token.
 */
void wf_generation_config_write(const struct wf_model *model, struct wf_buffer *out);

#endif
