/* From the tensors and keys of an adapter to its changes. */
#ifndef WF_ADAPTER_H
#define WF_ADAPTER_H

#include "core/combine/lora/change.h"

/* The files beside an adapter in which LLaVA, LongLoRA and ms-swift save what else they trained. */
#define WF_ADAPTER_EXTRA_FILES                                                                     \
    "non_lora_state_dict.bin non_lora_state_dict.safetensors non_lora_trainables.bin "             \
    "non_lora_trainables.safetensors trainable_params.bin vit.safetensors"

bool wf_adapter_recognizes(const struct wf_model *model);

/* Refuses all that it does not understand. Close the adapter also if this fails. */
bool wf_adapter_open(struct wf_adapter *adapter, const struct wf_model *model,
                     struct wf_error *error);
void wf_adapter_close(struct wf_adapter *adapter);

#endif
