/* What every step from a path to a model's files works with. */
#ifndef WF_SEARCH_H
#define WF_SEARCH_H

#include "core/json/file.h"
#include "core/open/options.h"

/* Calls that take one return false or NULL with `error` set. Their results lie in `scratch`. */
struct wf_search {
    struct wf_store *store;
    const struct wf_open_options *options;
    struct wf_model *model;  /* into which all that is found is merged */
    uint64_t largest_part;   /* see wf_parts_add */
    struct wf_arena scratch; /* freed once the model is open */
    struct wf_error *error;
    struct wf_error store_error; /* see wf_search_stat; its code is 0 until then */
};

void *wf_search_alloc(struct wf_search *search, uint64_t count, size_t item_bytes);

/* Passes on a fresh allocation, and sets the error if it is NULL. */
void *wf_search_checked(struct wf_search *search, void *memory);

#define wf_search_printf(search, ...)                                                              \
    ((const char *)wf_search_checked(search, wf_arena_printf(&(search)->scratch, __VA_ARGS__)))

const char *wf_search_join(struct wf_search *search, const char *folder, const char *name);

/* The folder that holds `path`, with no link resolved. */
const char *wf_search_parent(struct wf_search *search, const char *path);

struct wf_listing {
    const char *folder;
    const char **names; /* in natural order, without hidden ones */
    size_t count;
};

bool wf_search_list(struct wf_search *search, const char *folder, struct wf_listing *listing);

/*
 * Follows links. If the store cannot tell, the answer is WF_PATH_OTHER and the whole search fails
 * with that error, at its end. So callers may simply ask.
 */
enum wf_path_kind wf_search_stat(struct wf_search *search, const char *path);

#define wf_search_is_missing(search, path) (wf_search_stat(search, path) == WF_PATH_MISSING)
#define wf_search_is_folder(search, path) (wf_search_stat(search, path) == WF_PATH_FOLDER)

static inline bool wf_search_is_remote(const struct wf_search *search)
{
    return search->store->ops->expect != NULL;
}

/* Tells a remote store that these files of a folder will be asked about. NULL ends the names. */
void wf_search_expect(struct wf_search *search, const char *folder, const char *const *names);

/* wf_json_parse_file, for this search. */
const struct wf_json *wf_search_read_json(struct wf_search *search, const char *path,
                                          struct wf_access *access);

/* Into natural order. */
void wf_sort_names(const char **names, size_t count);

const char *wf_path_name(const char *path);

/* Whether a name that a file gives us is a relative path that stays within its folder. */
bool wf_path_stays_inside(struct wf_str name);

#endif
