/*
 * What the name of a file says about its place among its neighbours. It never decides a format.
 *
 *     model.fp16-00002-of-00006.safetensors      base "model.fp16", shard 2 of 6
 *     model.safetensors.index.fp16.json          base "model.fp16", an index
 */
#ifndef WF_FILENAME_H
#define WF_FILENAME_H

#include "core/formats/format.h"

#include <linux/limits.h>

#define WF_MAX_SHARDS 99999U /* names have five digits */

struct wf_filename {
    char base[NAME_MAX + 1];        /* without the shard number and extensions */
    const struct wf_format *format; /* the format that its extension suggests, or NULL */
    bool is_index;

    uint32_t shard_count;       /* 0 where the name has no shard number */
    struct wf_str shard_number; /* its digits, within the name */
};

struct wf_filename wf_filename_parse(const char *name);

#endif
