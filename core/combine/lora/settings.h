/* An adapter's settings: adapter_config.json, diffusers' copy of it in the header, or GGUF's keys.
 */
#ifndef WF_LORA_SETTINGS_H
#define WF_LORA_SETTINGS_H

#include "core/combine/lora/change.h"

bool wf_settings_are_in_config(const struct wf_model *model);

/* Refuses a setting that is unknown, or makes the adapter more than a plain sum. */
bool wf_settings_check(const struct wf_adapter *adapter, struct wf_error *error);

/* For checked settings, and changes that have their ranks. */
bool wf_settings_apply(struct wf_adapter *adapter, struct wf_error *error);

#endif
