/* The fields of a GGUF's family, worked out. */
#ifndef WF_CONVERT_CONFIG_H
#define WF_CONVERT_CONFIG_H

#include "core/convert/scope.h"

#define WF_MAX_FIELDS 128

struct wf_config {
    struct wf_scope scope; /* its `key_uses` tell which keys the fields have read */
    struct wf_member members[WF_MAX_FIELDS];
    size_t count;
    struct wf_arena arena;
    struct wf_error *error;
};

/* The arguments are those of wf_names_config. The struct may not move. Close it either way. */
bool wf_config_open(struct wf_config *config, const struct wf_model *model,
                    const struct wf_decoder *decoder, const char *dtype, struct wf_error *error);

void wf_config_close(struct wf_config *config);

#endif
