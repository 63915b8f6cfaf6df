/*
 * Whole tensors from the safetensors files of torch.distributed. Each file's header gives the
 * offsets of its slices. Nothing gives the whole shape, so that is the least that holds them all.
 */
#ifndef WF_SAVED_OFFSETS_H
#define WF_SAVED_OFFSETS_H

#include "core/base/map.h"
#include "core/json/json.h"
#include "core/model/model.h"

/* The slices of one name. */
struct wf_sliced {
    struct wf_buffer tiles;
    size_t count;
    const char *path;              /* of the file of the first */
    const struct wf_tensor *whole; /* once they are joined */
    struct wf_sliced *next;
};

/* A zeroed one is empty. */
struct wf_saved_offsets {
    struct wf_sliced *first, *last;
    struct wf_map by_name;
    struct wf_arena arena;
};

/* Takes the tensors of one file off its list, and the key with their offsets. */
bool wf_saved_offsets_read(struct wf_saved_offsets *slices, struct wf_model *file,
                           struct wf_error *error);

/* Lists the whole tensors in the model that has adopted those files. */
bool wf_saved_offsets_join(struct wf_saved_offsets *slices, struct wf_model *model,
                           struct wf_error *error);

/*
 * Fails if a tensor is smaller than the config, which may be NULL, says. Sets `is_proven` if the
 * config confirms the extent of an axis that was cut, so that no last rank can be missing.
 */
bool wf_saved_offsets_check_sizes(const struct wf_saved_offsets *slices,
                                  const struct wf_json *config, bool *is_proven,
                                  struct wf_error *error);

void wf_saved_offsets_free(struct wf_saved_offsets *slices);

#endif
