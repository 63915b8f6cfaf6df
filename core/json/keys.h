/* Turns JSON, such as a config or the metadata of a safetensors file, into keys of a model. */
#ifndef WF_JSON_KEYS_H
#define WF_JSON_KEYS_H

#include "core/json/json.h"
#include "core/model/model.h"

/* Adds one key, with a copy of the name. An object becomes a line of JSON. */
bool wf_json_add_key(struct wf_model *model, struct wf_str name, const struct wf_json *item,
                     struct wf_error *error);

/* Like wf_json_add_key. If `numbers` is a numeric type, the value or its elements get that type. */
bool wf_json_add_key_as(struct wf_model *model, struct wf_str name, const struct wf_json *item,
                        enum wf_type numbers, struct wf_error *error);

/* Adds a key `name`, or for an object one key `name.path.to.value` for each value within it. */
bool wf_json_add_keys(struct wf_model *model, struct wf_str name, const struct wf_json *item,
                      struct wf_error *error);

#endif
