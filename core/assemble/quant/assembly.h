/* What the steps of assembling one checkpoint share. assemble.c runs them. */
#ifndef WF_QUANT_ASSEMBLY_H
#define WF_QUANT_ASSEMBLY_H

#include "core/assemble/quant/known.h"
#include "core/assemble/quant/settings.h"
#include "core/assemble/withheld.h"
#include "core/ops/read.h"

struct wf_assembly {
    struct wf_model *model;
    const struct wf_quant_checkpoint *checkpoint;
    struct wf_decoder decoder; /* for the few pieces that hold settings */
    struct wf_quant_settings settings;
    struct wf_withheld withheld;

    struct wf_map tensors;   /* by name; empty if nothing can be quantized */
    struct wf_map refused;   /* a tensor of each module that was not assembled, by its name */
    struct wf_map used_keys; /* the header keys that a scheme has understood, by name */
    size_t recognized;       /* modules, whether or not they could be assembled */
    /* The config or the header has a setting that may bear on every quantized weight. */
    struct wf_name_list unknown_settings;

    struct wf_buffer scratch;
    bool out_of_memory;
};

/* wf_map_put, which notes a failure. */
static inline void wf_assembly_put(struct wf_assembly *assembly, struct wf_map *map,
                                   struct wf_str key, const void *value)
{
    assembly->out_of_memory |= !wf_map_put(map, key, (void *)value);
}

/* unknown.c: adds the members of `object`, which may be NULL, that are not known to a list. */
void wf_find_unknown(const struct wf_json *object, const struct wf_known *known,
                     struct wf_name_list *unknown);

/* The same for the checkpoint's configs, into `unknown_settings`. */
void wf_find_unknown_in_configs(struct wf_assembly *assembly);

#endif
