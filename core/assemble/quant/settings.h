/* What a checkpoint's configs say about its quantization, indexed so that asking costs nothing. */
#ifndef WF_QUANT_SETTINGS_H
#define WF_QUANT_SETTINGS_H

#include "core/assemble/quant/quant.h"
#include "core/base/map.h"
#include "core/json/json.h"

/* One way in which compressed-tensors or AutoRound quantizes weights. A config may list several. */
struct wf_recipe {
    bool integer;
    bool symmetric;
    bool shuffled; /* the columns are in activation order, so a weight needs its g_idx */
    uint64_t bits;
    uint64_t group_rows, group_columns; /* UINT64_MAX for all of them */
};

#define WF_MAX_RECIPES 64

struct wf_quant_settings {
    struct wf_str method;                     /* empty if none is named */
    struct wf_map main;                       /* `quantization_config`, or else the side config */
    struct wf_map side;                       /* quantize_config.json and its like */
    struct wf_map mlx;                        /* `quantization` */
    struct wf_recipe recipes[WF_MAX_RECIPES]; /* no two alike; none if there are too many */
    size_t recipe_count;
    bool formats_differ;  /* GPTQModel's `dynamic` gives some modules another format */
    uint64_t hidden_size; /* 0 unless the config is that of one language model */
    bool is_for_rocm;     /* torchao's tiles are those of AMD's GPUs */
    bool is_rotated;      /* the weights are in Prism's Hadamard basis */
    const struct wf_json *main_object, *side_object, *mlx_object; /* as written, or NULL */

    struct wf_map header;             /* the model's keys, by name */
    const struct wf_key *config_key;  /* `quantization_config`, if it is ModelOpt's */
    const struct wf_key *layers_key;  /* `_quantization_metadata`, if it is understood */
    const struct wf_json *comfy_file; /* its value, if it is ComfyUI's */
    struct wf_map comfy_layers;       /* the settings in it, by module */
};

/* Whether config.json, which may be NULL, says that the checkpoint is quantized. */
bool wf_quant_settings_declared(const struct wf_json *config);

static inline bool wf_quant_settings_name_method(const struct wf_quant_settings *settings)
{
    return settings->method.bytes > 0 || settings->mlx.count > 0;
}

/* Looks for the side files of a rotated model. It needs no other settings to be loaded. */
bool wf_quant_settings_find_rotation(struct wf_quant_settings *settings,
                                     const struct wf_quant_checkpoint *checkpoint,
                                     struct wf_error *error);

/* `settings` is zeroed. Free it whether or not this works. */
bool wf_quant_settings_load(struct wf_quant_settings *settings, const struct wf_model *model,
                            const struct wf_quant_checkpoint *checkpoint, struct wf_error *error);

void wf_quant_settings_free(struct wf_quant_settings *settings);

/* The value of the first of these names, which end with NULL, that is present and not null. */
const struct wf_json *wf_quant_settings_find(const struct wf_map *object, const char *const *names);

#define WF_SETTING(object, ...)                                                                    \
    wf_quant_settings_find(object, (const char *const[]){__VA_ARGS__, NULL})

/* NULL unless the method is AWQ, and its config names a layout. */
const struct wf_json *wf_awq_version(const struct wf_quant_settings *settings);

/* Whether `item` is that string, in any case. */
bool wf_setting_is(const struct wf_json *item, const char *text);

/* A whole number; 0 for anything else. */
uint64_t wf_setting_number(const struct wf_json *item);

/* A `group_size`, of which -1 means a whole row and gives UINT64_MAX. */
uint64_t wf_setting_group_size(const struct wf_json *item);

/* The text of a key, which may be NULL; empty if it has none. */
struct wf_str wf_setting_text(const struct wf_key *key);

/* The two numbers of a list such as [128, 128]. */
bool wf_setting_pair(const struct wf_json *item, uint64_t *first, uint64_t *second);

#endif
