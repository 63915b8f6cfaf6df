/* What every step from a path to a model's files works with. */
#ifndef WF_SEARCH_H
#define WF_SEARCH_H

#include "core/open/open.h"

/* A call that takes one returns false or NULL with `error` set, and its results lie in `scratch`.
 */
struct wf_search {
    struct wf_model *model;
    const struct wf_open_options *options;
    struct wf_arena scratch; /* freed once the model is open */
    struct wf_error *error;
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

const char *wf_path_name(const char *path);

/* These follow links. Only what is certainly absent is missing: other trouble shows on opening. */
bool wf_path_is_missing(const char *path);
bool wf_path_is_folder(const char *path);

/* Whether a name that a file gives us is a relative path that stays within its folder. */
bool wf_path_stays_inside(struct wf_str name);

/* Names for a message. A zeroed one is empty. It keeps as many as fit, and counts the rest. */
struct wf_name_list {
    size_t count;
    size_t kept;
    size_t bytes;
    char text[WF_MESSAGE_BYTES / 2 + 64];
};

void wf_name_list_add(struct wf_name_list *list, const char *name);

#endif
