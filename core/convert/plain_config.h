/* A checkpoint's config.json, for the same model with plain floats. */
#ifndef WF_PLAIN_CONFIG_H
#define WF_PLAIN_CONFIG_H

#include "core/base/buffer.h"
#include "core/json/json.h"

/*
 * Appends the config without its quantization, and with a `dtype` such as "bfloat16". With
 * `is_untied`, it says that the output layer is not the embeddings.
 */
void wf_plain_config_write(struct wf_buffer *out, const struct wf_json *config, const char *dtype,
                           bool is_untied);

#endif
