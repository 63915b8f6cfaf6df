/* The container of torch 1.6 and later: a zip of one folder, with data.pkl and data/KEY in it. */
#ifndef WF_PYTORCH_ARCHIVE_H
#define WF_PYTORCH_ARCHIVE_H

#include "core/formats/pytorch/checkpoint.h"
#include "core/io/zip.h"

struct wf_torch_archive {
    struct wf_torch_file *file;
    struct wf_zip *zip;
    struct wf_str folder; /* with its slash */
};

/* The first member of that name in any folder, and that folder; or NULL. */
const struct wf_zip_member *wf_torch_find_folder(const struct wf_zip *zip, const char *name,
                                                 struct wf_str *folder);

/* NULL if the archive's folder has none of that name. */
const struct wf_zip_member *wf_torch_find_member(const struct wf_torch_archive *archive,
                                                 const char *subfolder, struct wf_str name);

/* Sets the version and the byte order of the file. */
bool wf_torch_read_version_and_order(const struct wf_torch_archive *archive,
                                     struct wf_error *error);

/* Adds what data.pkl holds, as wf_torch_flatten does, and then TorchScript's constants. */
bool wf_torch_load_archive(struct wf_torch_file *file, struct wf_zip *zip,
                           const struct wf_str *root, struct wf_error *error);

#endif
