/* A search holds the state that is shared while a model's files are found and loaded. */
#ifndef WF_SEARCH_H
#define WF_SEARCH_H

#include "core/json/file.h"
#include "core/open/options.h"

/* Calls that take a search fail by setting its `error`. Their results lie in `scratch`. */
struct wf_search {
    struct wf_store *store;
    const struct wf_open_options *options;
    struct wf_model *model;  /* Everything that is found is merged into this. */
    uint64_t largest_part;   /* see wf_parts_add */
    struct wf_arena scratch; /* freed once the model is open */
    struct wf_error *error;
    struct wf_error store_error; /* the first failure of wf_search_stat; its code is 0 until then */
};

/*
 * Takes over the store, which is NULL if it failed to open, and makes the model. End the search
 * either way. That gives `ok` unless the store has failed, and leaves the model to the caller.
 */
bool wf_search_begin(struct wf_search *search, struct wf_store *store,
                     const struct wf_open_options *options, struct wf_error *error);
bool wf_search_end(struct wf_search *search, bool ok);

void *wf_search_alloc(struct wf_search *search, uint64_t count, size_t item_bytes);

/* Returns `memory`, a fresh allocation, and sets the error if it is NULL. */
void *wf_search_checked(struct wf_search *search, void *memory);

#define wf_search_printf(search, ...)                                                              \
    ((const char *)wf_search_checked(search, wf_arena_printf(&(search)->scratch, __VA_ARGS__)))

const char *wf_search_join(struct wf_search *search, const char *folder, const char *name);

/* Returns the folder that holds `path`, without resolving links. */
const char *wf_search_parent(struct wf_search *search, const char *path);

struct wf_listing {
    const char *folder;
    const char **names; /* in natural order, without hidden ones */
    size_t count;
};

bool wf_search_list(struct wf_search *search, const char *folder, struct wf_listing *listing);

/*
 * Returns what a path is, following links. If the store cannot tell, this returns WF_PATH_OTHER and
 * the whole search fails at its end. So callers need not check for errors.
 */
enum wf_path_kind wf_search_stat(struct wf_search *search, const char *path);

#define wf_search_is_missing(search, path) (wf_search_stat(search, path) == WF_PATH_MISSING)
#define wf_search_is_folder(search, path) (wf_search_stat(search, path) == WF_PATH_FOLDER)

static inline bool wf_search_is_remote(const struct wf_search *search)
{
    return search->store->ops->expect != NULL;
}

/* Lets a remote store look up these files of a folder in parallel. NULL ends the names. */
void wf_search_expect(struct wf_search *search, const char *folder, const char *const *names);

/* Calls wf_json_parse_file with the search's store, arena and error. */
const struct wf_json *wf_search_read_json(struct wf_search *search, const char *path,
                                          struct wf_access *access);

/* Sorts names into natural order. */
void wf_sort_names(const char **names, size_t count);

const char *wf_path_name(const char *path);

/* Returns whether a name from an untrusted file is a relative path that stays in its folder. */
bool wf_path_stays_inside(struct wf_str name);

#endif
