/* The layouts in which tools keep models: one file each in this folder. */
#ifndef WF_LAYOUTS_H
#define WF_LAYOUTS_H

#include "core/json/json.h"
#include "core/open/search.h"

/* The current snapshot of a Hugging Face `models--*` folder. For any other folder, that folder. */
const char *wf_hub_cache_snapshot(struct wf_search *search, const char *folder);

#define WF_DIFFUSERS_INDEX "model_index.json"
#define WF_MODULAR_INDEX "modular_model_index.json"

/* Loads each model of a folder that holds one of those two. */
bool wf_diffusers_load(struct wf_search *search, const char *folder, const char *index_name);

bool wf_ollama_is_manifest(const struct wf_json *root);
bool wf_ollama_load(struct wf_search *search, const char *path, const struct wf_json *manifest);

#endif
