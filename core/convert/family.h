/*
 * A family describes how llama.cpp stores one architecture. Its rules lead from GGUF's tensors to
 * Hugging Face's, and each step of a rule has an inverse, so that they also lead back. families/
 * has the table, and formula.h the language of the strings in it.
 */
#ifndef WF_FAMILY_H
#define WF_FAMILY_H

#include "core/base/base.h"

/*
 * What a step does, and what its numbers are. The rows of a weight are along its last axis but one.
 * The rows of a bias or a vector are its values.
 */
enum wf_transform {
    WF_NO_STEP,
    WF_JOIN,            /* N: takes an Nth of the rows of each of the rule's inputs in turn */
    WF_SPLIT,           /* the number of rows for each of the rule's outputs */
    WF_UNSTACK,         /* gives one output for each expert */
    WF_REGROUP,         /* A, B, C, D: rows in the order [A][B][C][D] go to [A][C][B][D] */
    WF_REGROUP_COLUMNS, /* the same for the last axis */
    WF_TRANSPOSE,       /* exchanges the last two axes of a weight */
    WF_RESHAPE,         /* the extents; none for a scalar */
    WF_SUBTRACT_ONE,
    WF_LOG_OF_NEGATIVE,
};

/* Both strings are formulas between commas. A * is for whatever the others leave over. */
struct wf_rule_step {
    enum wf_transform transform;
    const char *numbers;
    /*
     * What the inverse needs to know. For WF_JOIN, the rows of each input, or NULL if they are
     * equal. For WF_RESHAPE, the extents in GGUF, or NULL if the converter leaves them as they are.
     */
    const char *stored;
};

#define WF_MAX_RULE_STEPS 2

/*
 * Names are those within a layer, and several have spaces between them. Unless `from` ends in
 * .weight or .bias, the rule is for both, and the output gets the ending of the input.
 *
 *   /name   is outside the layers
 *   @name   in `to`: another rule has this name as its input
 *   _name   exists only between two rules, and in no GGUF
 *   #       the number of an expert
 *   %       in `to`: the number of the layer
 *   enc.    and dec.: what precedes "blk." in T5
 */
struct wf_rule {
    const char *from;
    const char *to; /* "" for a tensor that only llama.cpp has */
    struct wf_rule_step steps[WF_MAX_RULE_STEPS];
    const char *when; /* NULL, or a formula that is true in the layers where the rule applies */
};

/*
 * A member of config.json.
 *
 *   a.b     member b of the object a
 *   a[]     a list with a value for each layer
 *   _a      is not written, but other formulas may use it
 *
 * Two further kinds of row say what transformers cannot compute. A key of the architecture that no
 * formula reads, and that has no row of the first kind, leaves the model without a folder.
 *
 *   $key    the one value that the key may have if no formula reads it; `omit` allows any
 *   !text   must be true, and else the text is the reason
 *
 * The same rows lead from a checkpoint to a GGUF. A field that is just a key, perhaps with an
 * alternative, is written to that key. Then every field must give the config's own value back. The
 * formulas of these further rows are about the checkpoint:
 *
 *   >key    the value of a key that is not just a field, or `omit`. With [] it is a list with a
 *           value for each layer, and with [4] for `layer` from 0 to 3
 *   =a      what the member stands for, if not simply its value or its default
 *   <a      the one value that the member may have, in place of the field's; `omit` allows any
 */
struct wf_config_field {
    const char *name;
    const char *formula;
};

/* Whether the row is a field, and not one of the further kinds. */
static inline bool wf_is_field(const struct wf_config_field *row)
{
    return !strchr("$!>=<", row->name[0]);
}

/* Which tensors of a stem there are. */
enum wf_endings {
    WF_WEIGHT = 1,
    WF_BIAS = 2,
    WF_BOTH = WF_WEIGHT | WF_BIAS,
    WF_BIAS_OR_ZERO =
        4,       /* if it is missing, llama.cpp goes without, and transformers takes zeros */
    WF_BARE = 8, /* the stem is the whole name */
};

/* Tensors that transformers' class has, by the names in GGUF that the rules lead from. */
struct wf_tensor_group {
    enum wf_endings endings;
    const char *stems; /* with spaces between them */
    const char *when;  /* as in a rule, but a field stands for its value in config.json */
};

#define WF_MAX_LISTS 8

/* Each list ends with an empty row. Of two rows for one name, the first counts. */
struct wf_family {
    const char *architecture;
    const char *model_type;
    const char *class_name;
    const struct wf_rule *rules[WF_MAX_LISTS];
    const struct wf_config_field *fields[WF_MAX_LISTS];
    const struct wf_tensor_group *tensors;
    /* These may be NULL. */
    const char *when;         /* a formula that chooses among the families of one architecture */
    const char *layers;       /* what precedes a layer's number, if not "model.layers." */
    const char *extra_layers; /* the same for multi-token prediction layers, numbered from 0 */
    const char *writes_when;  /* chooses among the families of one model type, for a checkpoint */
};

/* The architectures in which llama.cpp has no tensor for a head, and takes the embeddings. */
#define WF_ALWAYS_TIED "gemma gemma2 command-r cohere2 openelm bitnet lfm2moe"

/* Every family in turn, then NULL. */
const struct wf_family *wf_family_at(size_t index);

/* The formula of the first row whose name is `kind` and then `name`, or NULL. `kind` may be "". */
const char *wf_family_formula(const struct wf_family *family, const char *kind, struct wf_str name);

#define WF_EACH_ROW(row, family)                                                                   \
    for (size_t list_ = 0; list_ < WF_MAX_LISTS && (family)->fields[list_]; list_++)               \
        for (const struct wf_config_field *(row) = (family)->fields[list_]; (row)->name; (row)++)

/*
 * How mlx-lm stores the checkpoints of some model types. Its rules lead from MLX's names, within a
 * layer, to Hugging Face's. A tensor that has no rule keeps its name within its layer.
 */
struct wf_mlx_family {
    const char *model_types;   /* with a space after each */
    const char *stored_layers; /* what precedes a layer's number; NULL if MLX changes nothing */
    struct wf_family family;   /* its rules, fields and `layers` */
};

/* NULL for a model type whose layout is not known. */
const struct wf_mlx_family *wf_mlx_family_find(struct wf_str model_type);

#endif
