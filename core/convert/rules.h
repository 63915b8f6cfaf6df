/* Finding the rule of a family for a stored tensor, and spelling the names that it leads to. */
#ifndef WF_CONVERT_RULES_H
#define WF_CONVERT_RULES_H

#include "core/convert/steps.h"

#define WF_MAX_RULE_INPUTS WF_MAX_NUMBERS

struct wf_rules {
    struct wf_scope scope;
    uint64_t layer_count;   /* the layers from this one on predict further tokens */
    const char *mlx_layers; /* the `stored_layers` of an MLX family; NULL for GGUF */
};

/*
 * Finds the family for an architecture, or fails. `model` has the hyperparameters: it is a GGUF, or
 * a checkpoint with a config.
 */
bool wf_rules_open(struct wf_rules *rules, const struct wf_model *model, struct wf_str architecture,
                   struct wf_error *error);

/* The same for a checkpoint that mlx-lm wrote. */
bool wf_rules_open_mlx(struct wf_rules *rules, const struct wf_model *model,
                       struct wf_error *error);

/* A stored name such as blk.3.ffn_up.weight, in its parts. */
struct wf_rule_input {
    const char *stack; /* "", or T5's "enc." or "dec." */
    uint32_t layer;    /* or WF_NO_NUMBER */
    uint32_t expert;   /* the same */
    struct wf_str stem;
    const char *ending;   /* ".weight", ".bias" or "" */
    bool is_intermediate; /* it is the output of another rule */
};

struct wf_rule_input wf_rule_input_of(const struct wf_rules *rules, struct wf_str name);

struct wf_match {
    const struct wf_rule *rule;
    size_t input; /* which of the rule's inputs has the name */
    size_t input_count;
    const char *ending;    /* for the rule's outputs */
    struct wf_scope scope; /* for its formulas */
};

bool wf_rules_find(const struct wf_rules *rules, const struct wf_rule_input *input,
                   struct wf_match *match, struct wf_error *error);

/* One output of a rule: the input of another rule, or else a tensor of Hugging Face's. */
struct wf_rule_output {
    struct wf_rule_input next;
    const char *name; /* NULL in the first case */
};

/* How many outputs the rule has. 0 if it has one for each expert. */
size_t wf_rule_count_outputs(const struct wf_rule *rule);

/* Names output `index`. The name lies in `arena`. */
bool wf_rules_name_output(const struct wf_rules *rules, const struct wf_rule_input *input,
                          const struct wf_match *match, uint32_t index, struct wf_arena *arena,
                          struct wf_rule_output *output, struct wf_error *error);

/* A walk over the tensors that the class of the scope's family has, by their names in GGUF. */
struct wf_tensor_walk {
    struct wf_scope scope; /* for the conditions of the groups */
    uint32_t layers;
    uint32_t decoder_layers;
    bool (*visit)(void *context, const struct wf_tensor_group *group,
                  const struct wf_rule_input *input);
    void *context;
};

/* Stops, and fails, where the visitor does. */
bool wf_walk_tensors(const struct wf_tensor_walk *walk);

#endif
