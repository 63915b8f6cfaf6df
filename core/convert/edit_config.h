/* Changes to a checkpoint's config.json, and to its other JSON files. */
#ifndef WF_EDIT_CONFIG_H
#define WF_EDIT_CONFIG_H

#include "core/base/limits.h"
#include "core/json/json.h"
#include "core/model/model.h"

/* Appends the config without its quantization, and with a `dtype` such as "bfloat16". */
void wf_plain_config_write(struct wf_buffer *out, const struct wf_json *config, const char *dtype);

/* A change to one member at any depth. Objects on the way to it are made where there are none. */
struct wf_member_edit {
    struct wf_str path[WF_MAX_NESTING];
    int depth;
    struct wf_str value; /* as JSON; empty to remove the member */
};

/* Appends an object with that change, and its other members in their order. */
void wf_edited_json_write(struct wf_buffer *out, const struct wf_json *object,
                          const struct wf_member_edit *edit);

/* Gives a model that is derived and not finished a file whose kind has keys, and those keys. */
bool wf_side_file_replace(struct wf_model *model, const struct wf_side_file_kind *kind,
                          struct wf_str text, struct wf_error *error);

/*
 * These change a model that is derived and not finished, and its keys follow. A value is JSON text,
 * or NULL to remove the member. If the model has no such file, nothing changes.
 */

/* Sets a member of the config, and of its language model's part, such as text_config. */
bool wf_config_set(struct wf_model *model, const char *name, const char *value,
                   struct wf_error *error);

/* The same for the top object alone. */
bool wf_config_set_top(struct wf_model *model, const char *name, const char *value,
                       struct wf_error *error);

/* Takes the members of another config, but for those named in `kept`, with spaces between them. */
bool wf_config_replace(struct wf_model *model, const struct wf_json *other, const char *kept,
                       struct wf_error *error);

/* Sets a member of a side file whose members are keys, such as generation_config.json. */
bool wf_side_file_set(struct wf_model *model, const char *file, const char *name, const char *value,
                      struct wf_error *error);

#endif
