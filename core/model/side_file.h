/* Side files: the config, tokenizer and other files that lie beside the weights of a checkpoint. */
#ifndef WF_SIDE_FILE_H
#define WF_SIDE_FILE_H

#include "core/io/source.h"

#define WF_HF_CONFIG "config.json"
#define WF_HF_WEIGHTS "model.safetensors"
#define WF_HF_GENERATION "generation_config.json"
#define WF_HF_MODULES "modules.json"
#define WF_HF_TOKENIZER "tokenizer.json"
#define WF_HF_TOKENIZER_CONFIG "tokenizer_config.json"
#define WF_TRAINER_STATE "trainer_state.json"
#define WF_VOCABULARY_FILES                                                                        \
    WF_HF_TOKENIZER " tokenizer.model vocab.json vocab.txt spiece.model sentencepiece.bpe.model "  \
                    "spm.model source.spm tekken.json"

/* What is done with a side file of a certain name. */
struct wf_side_file_kind {
    const char *name;
    enum {
        WF_SIDE_UNREAD,  /* nothing is read when the model is opened */
        WF_SIDE_CONFIG,  /* each value, however deep it lies, becomes a key */
        WF_SIDE_MEMBERS, /* each member becomes a key, and an object stays whole */
        WF_SIDE_TEXT,    /* the text becomes one key */
        WF_SIDE_QUANTIZATION,
    } reading;
    const char *key;   /* that key's name, or what the names of those keys begin with */
    bool in_hf_folder; /* it is kept even where its folder has no config, or cannot be listed */
    bool is_of_run;    /* it tells how the model was trained, and nothing of what it computes */
};

#define WF_MAX_SIDE_FILE_KINDS 32

/* Each kind in the natural order of the names, and then NULL. */
const struct wf_side_file_kind *wf_side_file_kind_at(size_t index);

/* NULL for a name that is not in the table. */
const struct wf_side_file_kind *wf_side_file_kind_named(const char *name);

/* Whether a key of that stored name is read from such a file. Takes NULL. */
bool wf_side_file_gives_key(const struct wf_side_file_kind *kind, struct wf_str key);

/* A side file that is kept open, to be read only if someone asks for it. */
struct wf_side_file {
    const char *name;         /* its path from the model's folder */
    struct wf_source *source; /* NULL if it could not be opened */
    const char *why_not;      /* in that case */
    struct wf_side_file *next;
};

/* The source of that name in a list, or NULL. */
struct wf_source *wf_side_file_find(const struct wf_side_file *list, const char *name);

/* Fails if the file has changed. Unlike wf_source_check, that leaves the model readable. */
bool wf_side_file_check(struct wf_source *source, struct wf_error *error);

/* Gives the original bytes or fails, with the path in the error. */
bool wf_side_file_read(struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error);

#endif
