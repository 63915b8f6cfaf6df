/* Loads the files of a set into one model, and checks them against their index. */
#ifndef WF_SHARDS_H
#define WF_SHARDS_H

#include "core/formats/format.h"
#include "core/open/file_set.h"

/* Sees the model of file `index` before it is merged, and may change it. */
typedef bool wf_shard_visitor(struct wf_model *shard, const struct wf_format *format, size_t index,
                              void *context, struct wf_error *error);

/* `model` is new. The file's path is put before an error of `visit`. */
bool wf_shards_load(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model,
                    wf_shard_visitor *visit, void *context);

#endif
