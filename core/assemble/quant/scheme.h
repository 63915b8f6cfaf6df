/*
 * A way to store a weight.
 *
 * Every scheme is `(level - zero) * scale + bias`, and each of the four is a plane
 * (core/ops/plane.h). A scheme takes a module's pieces and names their planes; checking shapes and
 * reading are shared. To add one:
 * 1. Codes times a scale under new names are a row in schemes/scaled.c. Anything else is a file in
 *    schemes/ and a row in assemble.c.
 * 2. List its settings in known.c. Any other setting leaves its weights without f32.
 * 3. Add a case to tests/fixtures/quantized/packers.py, packed by the scheme's own library.
 */
#ifndef WF_QUANT_SCHEME_H
#define WF_QUANT_SCHEME_H

#include "core/assemble/quant/assembly.h"
#include "core/base/limits.h"
#include "core/ops/affine.h"

#define WF_MAX_PIECES 24

/* The stored tensors whose names share a stem, and the weight that a scheme makes of them. */
struct wf_module {
    struct wf_assembly *assembly;
    struct wf_model *model;                   /* the assembly's, */
    const struct wf_quant_settings *settings; /* as are these */
    struct wf_arena *arena;                   /* freed once the module has been described */
    struct wf_str stem;
    struct wf_str path;             /* the stem as configs know it: without the model's prefix */
    const struct wf_tensor *marker; /* the tensor that has the scheme's suffix */

    struct wf_tensor *pieces[WF_MAX_PIECES]; /* the first holds the codes */
    size_t piece_count;
    bool file_failed; /* a read failed, so the error says nothing about the checkpoint */
    struct wf_name_list *unknown_settings; /* those that are the module's own */

    /* The scheme fills in these. */
    const char *dtype_name;
    const char *name_suffix; /* ".weight", unless the scheme changes it */
    uint64_t shape[WF_MAX_RANK];
    uint32_t rank;
    struct wf_affine weight;
};

struct wf_scheme {
    const char *suffix; /* of the one tensor that marks a module */

    /* Whether the module is meant as this scheme, though it may be broken. NULL if always. */
    bool (*recognizes)(const struct wf_module *module);

    /* Claims the module's pieces and describes the weight. Its error says why that has no f32. */
    bool (*describe)(struct wf_module *module, struct wf_error *error);
};

extern const struct wf_scheme wf_scheme_autoround;
extern const struct wf_scheme wf_scheme_awq;
extern const struct wf_scheme wf_scheme_awq_gemv;
extern const struct wf_scheme wf_scheme_awq_marlin;
extern const struct wf_scheme wf_scheme_bitnet;
extern const struct wf_scheme wf_scheme_bnb_fp4;
extern const struct wf_scheme wf_scheme_bnb_int8;
extern const struct wf_scheme wf_scheme_bnb_nf4;
extern const struct wf_scheme wf_scheme_comfy;
extern const struct wf_scheme wf_scheme_compressed_nvfp4;
extern const struct wf_scheme wf_scheme_compressed_packed;
extern const struct wf_scheme wf_scheme_gguf;
extern const struct wf_scheme wf_scheme_gptq;
extern const struct wf_scheme wf_scheme_hqq;
extern const struct wf_scheme wf_scheme_marlin;
extern const struct wf_scheme wf_scheme_mlx;
extern const struct wf_scheme wf_scheme_modelopt_nvfp4;
extern const struct wf_scheme wf_scheme_mxfp4_openai;
extern const struct wf_scheme wf_scheme_mxfp4_transformers;
extern const struct wf_scheme wf_scheme_ollama;
extern const struct wf_scheme wf_scheme_quanto;
extern const struct wf_scheme wf_scheme_quanto_packed;
extern const struct wf_scheme wf_scheme_scaled;
extern const struct wf_scheme wf_scheme_torchao;
extern const struct wf_scheme wf_scheme_torchao_nf4;
extern const struct wf_scheme wf_scheme_torchao_pickled;

/* Whether that tensor of a GGUF is a parameter of its own, though it is named as a scale. */
bool wf_is_router_scale(const struct wf_model *model, struct wf_str name);

/* Rows of the 4-bit float E2M1, the low half of each byte first. */
struct wf_plane wf_plane_e2m1(const struct wf_tensor *tensor);

/* Whether the tensor, which may be NULL, has that dtype. */
bool wf_tensor_is(const struct wf_tensor *tensor, const char *dtype_name);

/* A float of 16 bits or more. Takes NULL. */
bool wf_tensor_is_wide_float(const struct wf_tensor *tensor);

/* Any of the 8-bit floats that hold weights. */
bool wf_tensor_is_fp8(const struct wf_tensor *tensor);

/* The tensor named by the stem and `suffix`, or NULL. */
struct wf_tensor *wf_module_find(const struct wf_module *module, const char *suffix);

/* The header key of that name, or NULL. It then counts as understood. */
const struct wf_key *wf_module_use_key(const struct wf_module *module, struct wf_str stem,
                                       const char *suffix);

/* Makes that tensor a piece of the weight. It must exist. */
bool wf_module_take(struct wf_module *module, const char *suffix, const struct wf_tensor **piece,
                    struct wf_error *error);

/* The same, but `*piece` is NULL if there is none. */
bool wf_module_take_optional(struct wf_module *module, const char *suffix,
                             const struct wf_tensor **piece, struct wf_error *error);

/* Takes a piece whose bytes are a JSON object, and notes the settings in it that are not known. */
const struct wf_json *wf_module_take_json(struct wf_module *module, const char *suffix,
                                          const struct wf_known *known, struct wf_error *error);

/* Fails unless the config names one of `methods`, a list for wf_matches. */
bool wf_module_need_method(const struct wf_module *module, const char *methods,
                           struct wf_error *error);

/* Gives the weight that shape, and the extents that follow from it. */
bool wf_module_set_shape(struct wf_module *module, const uint64_t *shape, uint32_t rank,
                         struct wf_error *error);

/* The same with the shape of `like`, which is a matrix or a stack of them, but for `columns`. */
bool wf_module_set_shape_like(struct wf_module *module, const struct wf_tensor *like,
                              uint64_t columns, struct wf_error *error);

/* Takes a piece of integers, and gives the weight that shape. */
bool wf_module_take_shape(struct wf_module *module, const char *suffix, struct wf_error *error);

/* Sees the weight as one row in groups of `size`, and makes `plane` one row of `numbers`. */
bool wf_module_group_flat(struct wf_module *module, uint64_t size, const struct wf_tensor *numbers,
                          struct wf_plane *plane, struct wf_error *error);

/* Makes the whole weight one group. A stack of matrices then counts as one. */
void wf_module_set_one_group(struct wf_module *module);

/*
 * Makes `plane` hold the dequantized values of `inner`, as for scales that are quantized
 * themselves.
 */
bool wf_module_nest(struct wf_module *module, struct wf_affine inner, struct wf_plane *plane,
                    struct wf_error *error);

/* Multiplies or divides the weight's scales by `factors`, which has a number for each matrix. */
bool wf_module_rescale(struct wf_module *module, struct wf_plane factors, bool divides,
                       struct wf_error *error);

/* Multiplies the weight's values by `factors`: one for each matrix, or else for each row. */
bool wf_module_multiply(struct wf_module *module, const struct wf_tensor *factors,
                        struct wf_error *error);

/*
 * Call it last, for a scheme that stores every layer as a Linear. Where the original has its axes
 * the other way, as GPT-2's Conv1D has, this exchanges them.
 */
bool wf_module_restore_axes(struct wf_module *module, bool has_embeddings, struct wf_error *error);

/* These two are for the tiny pieces that hold settings. */
bool wf_module_read(struct wf_module *module, const struct wf_tensor *piece, uint64_t offset,
                    size_t bytes, void *out, struct wf_error *error);
bool wf_module_read_integer(struct wf_module *module, const struct wf_tensor *piece, uint64_t index,
                            int64_t *integer, struct wf_error *error);

#endif
