/*
 * A model: its files, keys, tensors and warnings. A format fills one from one file, derivations
 * make it into another, and core/open/ hands it out finished. From then on it is immutable, and
 * threads may share it.
 */
#ifndef WF_MODEL_H
#define WF_MODEL_H

#include "core/base/arena.h"

#include "core/model/side_file.h"
#include "core/model/tensor.h"
#include "core/model/value.h"

struct wf_key {
    struct wf_name name;
    uint32_t sequence; /* its place in the order of the model's files */
    struct wf_value value;
};

struct wf_model {
    const char *format; /* "gguf", "safetensors" and so on */
    uint32_t version;   /* 0 where the format has none */
    bool big_endian;
    struct wf_str architecture; /* empty where unknown */
    bool last_name_wins;        /* which of two equal names keeps it */

    /* Keys and tensors are in the order of their addition; once finished, in natural order. */
    struct wf_source **sources;
    struct wf_key **keys;
    struct wf_tensor **tensors;
    uint32_t source_count;
    uint32_t key_count;
    uint32_t tensor_count;

    struct wf_graph *graph; /* NULL but for ONNX: see graph.h */

    struct wf_buffer warnings; /* whole lines */
    bool incomplete;           /* a warning says that tensor data within a file was passed over */
    struct wf_access access;

    /* Of one checkpoint in its folder, and not passed on to derived models. */
    const struct wf_json *config;    /* config.json, or NULL */
    struct wf_side_file *side_files; /* those of its tokenizer and processor */

    /* See derived.h. A model with a base borrows its keys and all its files. */
    const struct wf_model *base;
    struct wf_model *owned; /* closed with this one */
    bool is_renamed;        /* to Hugging Face's names */
    bool is_untied;         /* an adapter gave it an output layer apart from the embeddings */
    const char *unmapped;   /* NULL, or why that left some tensor as it is stored */

    struct wf_arena arena; /* owns all that the fields above point into, such as names */
};

struct wf_model *wf_model_new(struct wf_error *error);

/* Takes NULL and half-built models. */
void wf_model_close(struct wf_model *model);

/* For a file that holds keys or tensors. The model closes it, also if this fails. */
bool wf_model_add_source(struct wf_model *model, struct wf_source *source, struct wf_error *error);

/*
 * Appends the files, keys, tensors and warnings of `other`, and closes it, also if this fails.
 * Pointers to its keys and tensors stay valid. Neither model is finished.
 */
bool wf_model_adopt(struct wf_model *model, struct wf_model *other, struct wf_error *error);

/* The name and the value's bytes are borrowed: they are literals or lie in the model's arena. */
bool wf_model_add_key(struct wf_model *model, struct wf_str name, struct wf_value value,
                      struct wf_error *error);

/*
 * Returns a tensor with its name (borrowed), shape (copied) and element count set, for the caller
 * to fill in. It does not move. Fails where the rank or size passes a limit. The model owns the
 * tensor but does not list it, as suits one that is only an input of others.
 */
struct wf_tensor *wf_model_new_tensor(struct wf_model *model, struct wf_str name,
                                      const uint64_t *shape, uint32_t rank, struct wf_error *error);

bool wf_model_list_tensor(struct wf_model *model, struct wf_tensor *tensor, struct wf_error *error);

/* Both of those. */
struct wf_tensor *wf_model_add_tensor(struct wf_model *model, struct wf_str name,
                                      const uint64_t *shape, uint32_t rank, struct wf_error *error);

/* Copies the list, and makes the tensor unreadable if an input is. */
bool wf_model_set_inputs(struct wf_model *model, struct wf_tensor *tensor,
                         const struct wf_tensor *const *inputs, size_t count,
                         struct wf_error *error);

/* An unlisted tensor of that shape, whose bytes are those of `input`, with its name and dtype. */
struct wf_tensor *wf_model_new_view(struct wf_model *model, const struct wf_tensor *input,
                                    const uint64_t *shape, uint32_t rank, struct wf_error *error);

/* The value of the first key of that stored name, or NULL. It walks all the keys. */
const struct wf_value *wf_model_value(const struct wf_model *model, const char *name);

/* Adds the line "PATH: TEXT". Pass names through WF_ESCAPED. Finishing reports lost warnings. */
void wf_model_warn(struct wf_model *model, const char *path, const char *format, ...)
    WF_PRINTF(3, 4);

/*
 * The same, to say that tensor data within that file was passed over. It marks the model as
 * incomplete, so `weightfs diff` never calls it equal to another. Not for what is left out by rule.
 */
void wf_model_pass_over(struct wf_model *model, const char *path, const char *format, ...)
    WF_PRINTF(3, 4);

void wf_model_copy_warnings(struct wf_model *model, const struct wf_model *other);

/*
 * For a model of one file. Marks the tensors that end past its end as unreadable, warns with the
 * bytes found and expected, and lets the file grow. Does nothing for a whole file.
 */
bool wf_model_mark_cut(struct wf_model *model, struct wf_error *error);

/* Escapes the names, tells equal ones apart, and sorts. The model has at least one source. */
bool wf_model_finish(struct wf_model *model, struct wf_error *error);

/* In a finished model, by escaped name. */
bool wf_model_find_key(const struct wf_model *model, const char *shown, uint32_t *index);
bool wf_model_find_tensor(const struct wf_model *model, const char *shown, uint32_t *index);

/* wf_source_check for every file. */
bool wf_model_check(const struct wf_model *model, enum wf_check check, struct wf_error *error);

#endif
