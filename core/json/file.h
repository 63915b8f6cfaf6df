/* Reads the JSON files beside a model: indexes, configs and manifests. */
#ifndef WF_JSON_FILE_H
#define WF_JSON_FILE_H

#include "core/io/store.h"
#include "core/json/json.h"
#include "core/model/model.h"

/* Parses a JSON object, and adds the file's permissions to `access`. Errors name the path. */
const struct wf_json *wf_json_parse_file(struct wf_store *store, const char *path,
                                         struct wf_access *access, struct wf_arena *arena,
                                         struct wf_error *error);

/* Where to look for a model's optional files, and where to put what comes of them. */
struct wf_side_files {
    struct wf_store *store;
    const char *folder;     /* NULL if there is no folder to look in */
    struct wf_arena *arena; /* for the parsed files */
    /* Collects the files' warnings and permissions, until they prove to be the model's. */
    struct wf_model *notes;
    const char *weights; /* NULL, or a file of the model: see core/io/bounds.h */
};

/* `*object` becomes NULL if the file is absent, or if it is unusable, which gives a warning. */
bool wf_side_file_load(const struct wf_side_files *files, const char *name,
                       const struct wf_json **object, struct wf_error *error);

/* Like wf_side_file_load for plain text. It drops a byte order mark, and turns CRLF into LF. */
bool wf_side_file_load_text(const struct wf_side_files *files, const char *name,
                            const struct wf_str **text, struct wf_error *error);

#endif
