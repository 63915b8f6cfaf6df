/*
 * Finds the imports of pickles whose objects are not shown, such as a numpy array of objects. Such
 * a pickle may be damaged, or too large: then the model gets a warning, and still opens.
 */
#ifndef WF_PYTORCH_SCAN_H
#define WF_PYTORCH_SCAN_H

#include "core/formats/pytorch/imports.h"
#include "core/io/zip.h"

struct wf_pickle_scan {
    struct wf_imports *imports;
    struct wf_model *model;
    struct wf_error *error;
};

/* Scans the pickle at the start of `content`. `name` is for the warning. */
bool wf_pickle_scan_range(struct wf_pickle_scan scan, struct wf_range content, struct wf_str name);

/* Scans a member that is a pickle, or a whole file of torch.save in either container. */
bool wf_pickle_scan_member(struct wf_pickle_scan scan, struct wf_zip *zip,
                           const struct wf_zip_member *member);

/* Scans the members named *.pkl, except for those two, which may be NULL. */
bool wf_pickle_scan_archive(struct wf_pickle_scan scan, struct wf_zip *zip,
                            const struct wf_zip_member *const except[2]);

#endif
