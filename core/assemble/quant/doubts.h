/*
 * A tensor passes for a weight only if all about it is accounted for. What is not gets a warning,
 * one for each kind of doubt: a checkpoint that is odd in one way is usually so in every layer.
 */
#ifndef WF_QUANT_DOUBTS_H
#define WF_QUANT_DOUBTS_H

#include "core/assemble/quant/known.h"
#include "core/assemble/quant/settings.h"

#define WF_MAX_REFUSALS 8

/* The modules that are left as stored for one kind of reason. */
struct wf_refusal {
    char kind[WF_MESSAGE_BYTES];
    struct wf_error reason; /* of the first module, as are the next two */
    struct wf_str stem;
    const char *path;
    struct wf_name_list others;
};

/* It starts zeroed but for the first three, which are borrowed. */
struct wf_doubts {
    struct wf_model *model;
    const struct wf_checkpoint *checkpoint;
    const struct wf_map *tensors; /* by name */

    struct wf_refusal refusals[WF_MAX_REFUSALS];
    size_t refusal_count;
    struct wf_map refused;   /* by the name of the module */
    struct wf_map used_keys; /* by name: the header keys that a scheme has understood */
    struct wf_map unknown;   /* the settings in `unknown_list` */
    struct wf_name_list unknown_list;
    struct wf_arena arena;
    bool out_of_memory;
};

/* wf_map_put, which notes a failure in `doubts`. */
void wf_doubts_put(struct wf_doubts *doubts, struct wf_map *map, struct wf_str key,
                   const void *value);

/* The module of `tensor` stays as stored. Only the first reason for a module counts. */
void wf_doubts_refuse(struct wf_doubts *doubts, struct wf_str stem, const struct wf_tensor *tensor,
                      const char *reason);

/* Notes the members of `object`, which may be NULL, that are not known. */
void wf_doubts_check_object(struct wf_doubts *doubts, const struct wf_json *object,
                            const struct wf_known *known);

/* The same for each of the checkpoint's configs. */
void wf_doubts_check_configs(struct wf_doubts *doubts, const struct wf_quant_settings *settings);

/* Warns of the refusals and the unknown settings. */
void wf_doubts_report(const struct wf_doubts *doubts);

/* The path for a warning about the whole checkpoint. */
const char *wf_doubts_path(const struct wf_doubts *doubts);

void wf_doubts_free(struct wf_doubts *doubts);

#endif
