/* What is known about a global of a pickle from its name, `module.name`, alone. */
#ifndef WF_PYTORCH_KNOWN_GLOBALS_H
#define WF_PYTORCH_KNOWN_GLOBALS_H

#include "core/base/base.h"

/* Whether torch's `weights_only` allows it, or it belongs to a class that weightfs reads. */
bool wf_global_is_known(struct wf_str global);

/* Whether it is in Python's own library, which defines no module and no tensor of a model. */
bool wf_global_is_pythons(struct wf_str global);

#endif
