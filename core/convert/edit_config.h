/* Changes to a checkpoint's config.json. */
#ifndef WF_EDIT_CONFIG_H
#define WF_EDIT_CONFIG_H

#include "core/json/json.h"
#include "core/model/model.h"

/* Appends the config without its quantization, and with a `dtype` such as "bfloat16". */
void wf_plain_config_write(struct wf_buffer *out, const struct wf_json *config, const char *dtype);

/*
 * Sets a member of the config, and of its parts such as text_config, to the JSON text `value`. The
 * keys config.* follow. The model is derived and not finished. Without a config, nothing changes.
 */
bool wf_config_set(struct wf_model *model, const char *name, const char *value,
                   struct wf_error *error);

#endif
