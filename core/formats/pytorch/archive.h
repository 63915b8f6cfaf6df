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

/* Returns the first member of that name in any folder, and sets `folder`; or returns NULL. */
const struct wf_zip_member *wf_torch_find_folder(const struct wf_zip *zip, const char *name,
                                                 struct wf_str *folder);

/* Returns NULL if the archive's folder has no such member. */
const struct wf_zip_member *wf_torch_find_member(const struct wf_torch_archive *archive,
                                                 const char *subfolder, struct wf_str name);

bool wf_torch_read_version_and_order(const struct wf_torch_archive *archive,
                                     struct wf_error *error);

/* Reads data.pkl and locates its storages, but adds nothing to a model. Free the pickle. */
bool wf_torch_read_archive(struct wf_torch_file *file, struct wf_zip *zip, struct wf_error *error);

/* Adds the tensors and keys of data.pkl with wf_torch_flatten, and then TorchScript's constants. */
bool wf_torch_load_archive(struct wf_torch_file *file, struct wf_zip *zip,
                           const struct wf_str *root, struct wf_error *error);

#endif
