/* The alpha that some trainers state only among the keys of the adapter's file. */
#ifndef WF_LORA_HEADER_H
#define WF_LORA_HEADER_H

#include "core/combine/lora/change.h"

/*
 * Gives it to the changes that have no other. If there are such changes, a key that names alpha or
 * the rank and is not understood is a refusal. The changes have their ranks and settings.
 */
bool wf_header_apply(struct wf_adapter *adapter, struct wf_error *error);

#endif
