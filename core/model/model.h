/*
 * A model: its files, keys, tensors and warnings. It is built by one thread, and then finished.
 * From then on it is immutable and threads may share it. It is counted: whoever holds a reference
 * closes it once, and a derived model holds references to those that it reads.
 */
#ifndef WF_MODEL_H
#define WF_MODEL_H

#include "core/base/arena.h"
#include "core/model/side_file.h"
#include "core/model/tensor.h"
#include "core/model/value.h"
#include "core/model/warnings.h"

struct wf_key {
    struct wf_name name;
    uint32_t sequence; /* its place in the order of the model's files */
    struct wf_value value;
};

/* Whose names, shapes and row order the tensors have. */
enum wf_naming {
    WF_NAMING_CHECKPOINT, /* those of the code that saved it */
    WF_NAMING_GGUF,
    WF_NAMING_ONNX,
    WF_NAMING_HF, /* converted from one of those to Hugging Face's */
};

/* One of the models of a pipeline. */
struct wf_component {
    const char *prefix;           /* of its keys and tensors, such as "unet." */
    const struct wf_json *config; /* may be NULL */
    struct wf_component *next;
};

struct wf_model {
    const char *format; /* "gguf", "safetensors" and so on */
    uint32_t version;   /* 0 where the format has none */
    bool big_endian;
    bool last_name_wins; /* which of two tensors or keys with one name keeps it */
    enum wf_naming naming;
    struct wf_str architecture; /* empty where unknown */

    /* Keys and tensors are in the order of their addition; once finished, in natural order. */
    struct wf_source **sources;
    struct wf_key **keys;
    struct wf_tensor **tensors;
    uint32_t source_count;
    uint32_t key_count;
    uint32_t tensor_count;

    struct wf_graph *graph;                   /* NULL but for ONNX: see graph.h */
    const struct wf_json *config;             /* a checkpoint's config.json, or NULL */
    struct wf_side_file *side_files;          /* the files of its tokenizer and processor */
    const struct wf_gguf_recipe *gguf_recipe; /* NULL, or see core/convert/quantize.h */
    struct wf_component *components;          /* NULL but for a pipeline that is not derived */
    bool needs_config_check; /* its config was not saved for these names: see core/convert/fit.h */
    struct wf_warnings warnings;
    struct wf_access access;
    bool has_pickles;
    struct wf_buffer imports; /* the globals that they name, as escaped lines; files repeat them */

    /* See derived.h. The files of a derived model belong to the models that it holds. */
    const struct wf_model *base; /* the first of those; NULL if the model is not derived */
    struct wf_buffer held;       /* pointers to models */
    atomic_uint references;

    struct wf_arena arena; /* owns all else that the fields above point into, such as names */
};

/* The caller holds its one reference. */
struct wf_model *wf_model_new(struct wf_error *error);

/* Returns a further reference to the model. */
struct wf_model *wf_model_retain(const struct wf_model *model);

/* Drops a reference, and frees the model with the last. Takes NULL and half-built models. */
void wf_model_close(struct wf_model *model);

static inline bool wf_model_is_gguf(const struct wf_model *model)
{
    return strcmp(model->format, "gguf") == 0;
}

/* wf_arena_alloc, wf_arena_copy and wf_arena_printf in the model's arena, which report a failure.
 */
void *wf_model_alloc(struct wf_model *model, uint64_t count, size_t item_bytes,
                     struct wf_error *error);
void *wf_model_copy(struct wf_model *model, const void *data, size_t bytes, struct wf_error *error);
#define wf_model_printf(model, error, ...)                                                         \
    ((char *)wf_check_memory(wf_arena_printf(&(model)->arena, __VA_ARGS__), error))

/* Returns `pointer`, and sets the error if that is NULL. */
void *wf_check_memory(void *pointer, struct wf_error *error);

/* For a file that holds keys or tensors. The model closes it, also if this fails. */
bool wf_model_add_source(struct wf_model *model, struct wf_source *source, struct wf_error *error);

/*
 * Appends the files, keys, tensors and warnings of `other`, and closes it, also if this fails.
 * Pointers to its keys and tensors stay valid. Neither model is finished.
 */
bool wf_model_adopt(struct wf_model *model, struct wf_model *other, struct wf_error *error);

/* Takes on the permissions, warnings and imports of a model whose files this one reads. */
void wf_model_add_provenance(struct wf_model *model, const struct wf_model *other);

/* The name and the value's bytes are borrowed: they are literals or lie in the model's arena. */
bool wf_model_add_key(struct wf_model *model, struct wf_str name, struct wf_value value,
                      struct wf_error *error);

/* Removes the keys whose stored names start with `prefix`. The model is not finished. */
void wf_model_remove_keys(struct wf_model *model, const char *prefix);

/*
 * Returns a tensor with its name (borrowed), shape (copied) and element count set, for the caller
 * to fill in. It does not move. Fails where the rank or size passes a limit. The model owns the
 * tensor but does not list it, as suits one that is only an input of others.
 */
struct wf_tensor *wf_model_new_tensor(struct wf_model *model, struct wf_str name,
                                      const uint64_t *shape, uint32_t rank, struct wf_error *error);

bool wf_model_list_tensor(struct wf_model *model, struct wf_tensor *tensor, struct wf_error *error);

/* wf_model_new_tensor, and then wf_model_list_tensor. */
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

/* Adds the warning "PATH: TEXT". Pass names through WF_ESCAPED. */
void wf_model_warn(struct wf_model *model, const char *path, const char *format, ...)
    WF_PRINTF(3, 4);

/* The same, for tensor data that a file holds and the model does not show. See `is_incomplete`. */
void wf_model_warn_incomplete(struct wf_model *model, const char *path, const char *format, ...)
    WF_PRINTF(3, 4);

/* Rules out conversions of the whole model. The reason is borrowed, and the first one counts. */
void wf_model_forbid_conversion(struct wf_model *model, const char *why);

/* Rules out all views of the whole model, in the same way. See `why_partial`. */
void wf_model_mark_partial(struct wf_model *model, const char *why);

#define WF_PARTIAL_SKIPPED "tensors were skipped, as the warnings say"
#define WF_PARTIAL_SLICES "this file holds only slices of the tensors"

/*
 * For a model of one file. Marks the tensors that end past its end as unreadable, warns with the
 * bytes found and expected, and lets the file grow. Does nothing for a whole file.
 */
bool wf_model_mark_cut(struct wf_model *model, struct wf_error *error);

/* Escapes the names, makes them unique, and sorts by them. The model has at least one source. */
bool wf_model_finish(struct wf_model *model, struct wf_error *error);

/* In a finished model, by escaped name. */
bool wf_model_find_key(const struct wf_model *model, const char *shown, uint32_t *index);
bool wf_model_find_tensor(const struct wf_model *model, const char *shown, uint32_t *index);

/* wf_source_check for every file. A full check covers their members too. */
bool wf_model_check(const struct wf_model *model, enum wf_check check, struct wf_error *error);

#endif
