/* Where the members of a zip archive lie, with zip64. Nothing is unpacked. */
#ifndef WF_ZIP_H
#define WF_ZIP_H

#include "core/base/arena.h"
#include "core/base/map.h"
#include "core/io/source.h"

struct wf_zip_member {
    struct wf_str name;
    uint64_t header_offset;
    uint64_t bytes;
    bool compressed;
    bool encrypted;
    const struct wf_zip_member *next; /* in the order of the directory */
};

struct wf_zip {
    const struct wf_source *source;
    const struct wf_zip_member *first; /* NULL in an empty archive */
    struct wf_map by_name;
    struct wf_arena arena;
};

bool wf_zip_recognizes(struct wf_str head);

/* Reads the directory into a `zip` of which only `source` is set. Free it either way. */
bool wf_zip_read(struct wf_zip *zip, struct wf_error *error);

void wf_zip_free(struct wf_zip *zip);

/* The first member whose name ends so, or NULL. */
const struct wf_zip_member *wf_zip_find_suffix(const struct wf_zip *zip, const char *suffix);

/* Where the member's bytes start. Fails unless they are all in the file, as they are. */
bool wf_zip_locate(const struct wf_zip *zip, const struct wf_zip_member *member, uint64_t *offset,
                   struct wf_error *error);

#endif
