/* Reads zip archives, with zip64. Stored members are read in place, deflated ones by inflate.h. */
#ifndef WF_ZIP_H
#define WF_ZIP_H

#include "core/base/arena.h"
#include "core/base/map.h"
#include "core/io/inflate.h"

#define WF_ZIP_MAX_NAME_BYTES 4096

struct wf_zip_member {
    struct wf_str name;
    uint64_t header_offset;
    uint64_t bytes;
    uint64_t packed_bytes;
    uint32_t crc;
    uint16_t method;
    bool encrypted;
    struct wf_range content;          /* set by wf_zip_open */
    const struct wf_zip_member *next; /* in the order of the directory */
};

struct wf_zip {
    struct wf_source *source;
    const struct wf_zip_member *first; /* NULL in an empty archive */
    struct wf_map by_name;
    struct wf_arena arena;
    struct wf_inflater *inflater;
    uint64_t deflated_bytes; /* the packed size of the deflated members opened so far */
};

bool wf_zip_recognizes(struct wf_str head);

/* Reads the directory. The caller sets only `source`, and frees the zip even on failure. */
bool wf_zip_read(struct wf_zip *zip, struct wf_error *error);

void wf_zip_free(struct wf_zip *zip);

/* Returns the first member whose name has that suffix, or NULL. */
const struct wf_zip_member *wf_zip_find_suffix(const struct wf_zip *zip, const char *suffix);

/* Whether no member is compressed. Only then may threads read zips within one file at once. */
bool wf_zip_is_stored(const struct wf_zip *zip);

/* Sets `content` to the member's bytes. The range stays valid for as long as the file is open. */
bool wf_zip_open(struct wf_zip *zip, const struct wf_zip_member *member, struct wf_range *content,
                 struct wf_error *error);

/* Like wf_zip_open, for a member that will be parsed whole. It refuses a zip bomb. */
bool wf_zip_open_header(struct wf_zip *zip, const struct wf_zip_member *member,
                        struct wf_range *content, struct wf_error *error);

#endif
