/* An *impostor* is a file that people take for a model: a failed download or an archive, say. */
#ifndef WF_IMPOSTOR_H
#define WF_IMPOSTOR_H

#include "core/io/zip.h"

bool wf_impostor_is_known(struct wf_str head);

/* These set an error that says what a file is, and what to do. `formats` lists those we read. */
void wf_impostor_describe(struct wf_str head, const char *formats, struct wf_error *error);
void wf_impostor_describe_zip(const struct wf_zip *zip, struct wf_error *error);

/* Refuses a pickle that starts like the .metadata file of a torch.distributed checkpoint. */
bool wf_impostor_check_pickle(struct wf_str head, struct wf_error *error);

/* Refuses a path with the extension of a format that we do not read. */
bool wf_impostor_check_name(const char *path, struct wf_error *error);

#endif
