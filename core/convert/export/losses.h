/* Whether a checkpoint's GGUF has lost a setting, which shows when its config is read back. */
#ifndef WF_EXPORT_LOSSES_H
#define WF_EXPORT_LOSSES_H

#include "core/convert/export/terms.h"

/* `gguf` is finished. Fails with the name of the first member that it does not give back. */
bool wf_export_check_losses(const struct wf_model *gguf, const struct wf_terms *terms,
                            struct wf_error *error);

#endif
