/* The settings of PEFT's config that name modules, parameters and tokens. */
#ifndef WF_LORA_PEFT_H
#define WF_LORA_PEFT_H

#include "core/combine/lora/change.h"

/*
 * Applies target_parameters, modules_to_save and trainable_token_indices to changes that have their
 * tensors. The factors of a bare parameter are saved under its module's name, so this renames them.
 */
bool wf_peft_apply(struct wf_adapter *adapter, struct wf_error *error);

#endif
