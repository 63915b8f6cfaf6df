/* The files that transformers looks for in a folder. */
#ifndef WF_HF_FILES_H
#define WF_HF_FILES_H

#include "core/open/search.h"

#define WF_HF_CONFIG "config.json"
#define WF_HF_WEIGHTS "model.safetensors"
#define WF_HF_TOKENIZER "tokenizer.json"
#define WF_HF_TOKENIZER_CONFIG "tokenizer_config.json"

/* In natural order, and ended by NULL. */
extern const char *const wf_hf_file_names[];

/*
 * Makes those of a tokenizer or a processor the model's side files. It reads none of them, but
 * their sizes and access are known from then on.
 */
bool wf_hf_files_open(struct wf_search *search, const char *folder);

#endif
