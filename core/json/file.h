/* JSON files beside a model: indexes, configs and manifests. */
#ifndef WF_JSON_FILE_H
#define WF_JSON_FILE_H

#include "core/io/store.h"
#include "core/json/json.h"
#include "core/model/model.h"

/* Parses a file that holds an object, and narrows `access` by it. An error names the path. */
const struct wf_json *wf_json_parse_file(struct wf_store *store, const char *path,
                                         struct wf_access *access, struct wf_arena *arena,
                                         struct wf_error *error);

/* The folder in which a model's optional files would be. */
struct wf_side_files {
    struct wf_store *store;
    const char *folder;     /* NULL for none */
    struct wf_arena *arena; /* for their trees */
    /* Gets their warnings and access, which count only once the files prove to be the model's. */
    struct wf_model *notes;
};

/* `*object` is NULL if the file is absent or, after a warning, unusable for good. */
bool wf_side_file_load(const struct wf_side_files *files, const char *name,
                       const struct wf_json **object, struct wf_error *error);

/* The same for plain text, without its byte order mark and with LF for CRLF. */
bool wf_side_file_load_text(const struct wf_side_files *files, const char *name,
                            const struct wf_str **text, struct wf_error *error);

#endif
