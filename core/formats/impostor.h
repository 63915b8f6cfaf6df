/* Files that people take for models: failed downloads, archives, and formats that are not read. */
#ifndef WF_IMPOSTOR_H
#define WF_IMPOSTOR_H

#include "core/io/zip.h"

bool wf_impostor_is_known(struct wf_str head);

/* Each sets an error that says what a file is, and what to do. `formats` lists those we read. */
void wf_impostor_describe(struct wf_str head, const char *formats, struct wf_error *error);
void wf_impostor_describe_zip(const struct wf_zip *zip, struct wf_error *error);

/* Fails likewise for a .distcp file: zips in a row, which would pass for a damaged or a lone one.
 */
bool wf_impostor_check_distcp(const char *path, struct wf_error *error);

/* The same for a pickle that starts as the .metadata of such a checkpoint does. */
bool wf_impostor_check_pickle(struct wf_str head, struct wf_error *error);

/* The same for the extension of any format that is not read, in a folder without a model. */
bool wf_impostor_check_name(const char *path, struct wf_error *error);

#endif
