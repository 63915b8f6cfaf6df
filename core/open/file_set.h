/* The files that hold one set of weights: a single file, or the shards of a checkpoint. */
#ifndef WF_FILE_SET_H
#define WF_FILE_SET_H

#include "core/json/json.h"
#include "core/open/search.h"

struct wf_file_set {
    const char *folder; /* the folder of its config, or NULL */
    const char **paths;
    size_t count;

    /* It is one file that the user named. A config beside it is used only if it is quantized. */
    bool is_lone;
    /* Only their names suggest that the files belong together, so no tensor name may repeat. */
    bool is_guessed;

    /* These two are set if there is an index. */
    const char *index_path;
    const struct wf_json *weight_map;

    /* If the files hold slices: loads them into a new model as whole tensors. See training.h. */
    bool (*join)(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model);
    /* These two may be NULL, and apply once the files are joined. See trainer.h. */
    const char *outer_folder; /* It takes the place of `folder`. */
    const char *wrapper;      /* a prefix of every tensor's name, which is dropped */
};

bool wf_file_set_of_one(struct wf_search *search, const char *path, struct wf_file_set *set);

/* Fails if a shard is missing. The error names `referrer`, the file that led to the shards. */
bool wf_file_set_check_present(struct wf_search *search, const struct wf_file_set *set,
                               const char *referrer);

/*
 * Reads an index and returns its tree. `weight_map` stays NULL if the JSON is something else.
 * `access` is the model's, or a copy of it if the index may turn out to be another model's.
 */
const struct wf_json *wf_file_set_read_index(struct wf_search *search, const char *path,
                                             struct wf_access *access, struct wf_file_set *set);

/* Returns the file that a member of `weight_map` names, relative to the folder. */
struct wf_str wf_file_set_entry(const struct wf_json *member);

/* Checks the entries of an index that was read, and sets `paths` from them. */
bool wf_file_set_follow_index(struct wf_search *search, struct wf_file_set *set);

/* Finds a file's sibling shards by the "-N-of-M" in its name. Without that, the set is the file. */
bool wf_file_set_by_number(struct wf_search *search, const char *path, struct wf_file_set *set);

/* Lists the paths that have 1 to `count` in place of `digits`, which lies within `path`. */
bool wf_file_set_of_split(struct wf_search *search, const char *path, struct wf_str digits,
                          uint32_t count, struct wf_file_set *set);

/* Finds a file's sibling shards by an index beside it, or else by the number in its name. */
bool wf_file_set_around(struct wf_search *search, const char *path, struct wf_file_set *set);

#endif
