/*
 * What llama.cpp's converter does to one kind of model, as rows that undo it. families/ has the
 * table, and formula.h the language of the strings that stand for values.
 */
#ifndef WF_FAMILY_H
#define WF_FAMILY_H

#include "core/base/base.h"

/* "Rows" run along a weight's last axis but one. Those of a bias or a vector are its values. */
enum wf_step_kind {
    WF_NO_OPERATION,
    WF_JOIN,            /* N: of all the rule's inputs, an Nth of the rows of each in turn */
    WF_REGROUP,         /* A, B, C, D: rows in the order [A][B][C][D] go to [A][C][B][D] */
    WF_REGROUP_COLUMNS, /* the same for the last axis */
    WF_TRANSPOSE,       /* the last two axes of a weight */
    WF_RESHAPE,         /* the extents; none for a scalar */
    WF_SUBTRACT_ONE,
    WF_LOG_OF_NEGATIVE,
    /* These two give several tensors, so they come last. */
    WF_SPLIT,   /* the number of rows for each of the rule's outputs */
    WF_UNSTACK, /* one for each expert */
};

struct wf_step {
    enum wf_step_kind operation;
    const char *numbers; /* formulas between commas; one may be *, for what is left */
};

#define WF_MAX_STEPS 2

/*
 * Names are those within a layer, and several have spaces between them. Unless `from` has .weight
 * or .bias, the rule is for both, and that ending carries over.
 *
 *   /name   is outside the layers
 *   @name   in `to`: a further rule takes it from there
 *   _name   is only such a station, and no tensor of a GGUF
 *   #       the number of an expert
 *   %       in `to`: the number of the layer
 *   enc.    and dec.: what precedes "blk." in T5
 */
struct wf_rule {
    const char *from;
    const char *to; /* "" for a tensor that only llama.cpp has */
    struct wf_step steps[WF_MAX_STEPS];
    const char *when; /* NULL, or a formula that tells the layers that it is for */
};

/*
 * A member of config.json.
 *
 *   a.b     member b of the object a
 *   a[]     a list with a value for each layer
 *   _a      only for other formulas
 */
struct wf_config_field {
    const char *name;
    const char *formula;
};

#define WF_MAX_LISTS 8

/* Each list ends with an empty row. Of two rows for one name, the first counts. */
struct wf_family {
    const char *architecture;
    const char *model_type;
    const char *class_name;
    const struct wf_rule *rules[WF_MAX_LISTS];
    const struct wf_config_field *fields[WF_MAX_LISTS];
    /* These may be NULL. */
    const char *when;         /* a formula, where one architecture has several families */
    const char *layers;       /* what precedes a layer's number, if not "model.layers." */
    const char *extra_layers; /* the same for those that predict further tokens, counted anew */
};

/* Every family in turn, then NULL. */
const struct wf_family *wf_family_at(size_t index);

#endif
