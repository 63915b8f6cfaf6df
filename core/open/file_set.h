/* The files that hold one set of weights: a single file, or the shards of a checkpoint. */
#ifndef WF_FILE_SET_H
#define WF_FILE_SET_H

#include "core/json/json.h"
#include "core/open/search.h"

struct wf_file_set {
    const char *folder; /* where its config would be; NULL for none */
    const char **paths;
    size_t count;

    /* A file that was named alone. Its config becomes part of the model only if it is quantized. */
    bool is_lone;
    /* Nothing but their names says that the files belong together, so no tensor may repeat. */
    bool is_guessed;

    /* With an index. */
    const char *index_path;
    const struct wf_json *weight_map;
};

bool wf_file_set_of_one(struct wf_search *search, const char *path, struct wf_file_set *set);

/*
 * Reads an index and returns its tree, leaving `weight_map` NULL if the JSON is something else.
 * `access` is the model's, or a copy where the index may turn out to be another model's.
 */
const struct wf_json *wf_file_set_read_index(struct wf_search *search, const char *path,
                                             struct wf_access *access, struct wf_file_set *set);

/* The file in which a member of `weight_map` places its tensor, relative to the folder. */
struct wf_str wf_file_set_entry(const struct wf_json *member);

/* Checks the entries of an index that was read, and sets `paths` from them. */
bool wf_file_set_follow_index(struct wf_search *search, struct wf_file_set *set);

/* The shards that belong with a file by the "-N-of-M" in its name; else that file alone. */
bool wf_file_set_by_number(struct wf_search *search, const char *path, struct wf_file_set *set);

/* Those numbered from 1 to `count` in the place of `digits`, which lies within `path`. */
bool wf_file_set_of_split(struct wf_search *search, const char *path, struct wf_str digits,
                          uint32_t count, struct wf_file_set *set);

/* The shards that belong with a file: by an index beside it, else by its number. */
bool wf_file_set_around(struct wf_search *search, const char *path, struct wf_file_set *set);

#endif
