/* Compares two configs. That of a GGUF is the config.json that its keys stand for. */
#ifndef WF_COMPARE_CONFIG_H
#define WF_COMPARE_CONFIG_H

#include "core/compare/settings/review.h"

/* The ids of special tokens are left to the comparison of tokenizers. */
bool wf_compare_configs(const struct wf_review *review);

#endif
