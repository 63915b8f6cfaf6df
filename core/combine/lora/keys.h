/* The values of a model's keys, as an adapter's settings need them. All of these take NULL. */
#ifndef WF_LORA_KEYS_H
#define WF_LORA_KEYS_H

#include "core/json/json.h"
#include "core/model/model.h"

#define WF_ADAPTER_CONFIG "adapter_config."

/* NaN unless it is a number. */
double wf_number_of(const struct wf_value *value);

/* Empty unless it is a string. */
struct wf_str wf_text_of(const struct wf_value *value);

/* Whether it is absent, null, false or empty. */
bool wf_is_off(const struct wf_value *value);

/* The elements of an array, or none. */
struct wf_array wf_array_of(const struct wf_value *value);

/* The tree of a key that holds an object. `*object` is NULL for any other key. */
bool wf_object_of(const struct wf_value *value, struct wf_arena *arena,
                  const struct wf_json **object, struct wf_error *error);

#endif
