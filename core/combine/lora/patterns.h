/* PEFT's alpha_pattern and rank_pattern, which give some modules numbers of their own. */
#ifndef WF_LORA_PATTERNS_H
#define WF_LORA_PATTERNS_H

#include "core/combine/lora/change.h"

/* Takes the number of the first pattern that matches a change. */
typedef bool wf_pattern_taker(struct wf_change *change, double number, struct wf_error *error);

/*
 * `patterns` is a JSON object for the modules within `component`. It sets `is_matched` on those
 * that it matches, and passes over any that have it set. `budget` is that of wf_regex_search.
 */
bool wf_patterns_apply(struct wf_adapter *adapter, struct wf_str component, struct wf_str patterns,
                       wf_pattern_taker *take, uint64_t *budget, struct wf_error *error);

/* The name of the change's module within the component, or NULL if it lies outside. */
const char *wf_module_in(const struct wf_change *change, struct wf_str component);

#endif
