/* The nodes that take quantized constants, and what each says about them. */
#ifndef WF_ONNX_CONSUMERS_H
#define WF_ONNX_CONSUMERS_H

#include "core/assemble/onnx/recipe.h"
#include "core/model/graph.h"

struct wf_use {
    struct wf_constant *codes;
    const struct wf_constant *zeros; /* NULL if there are none */
    struct wf_onnx_recipe recipe;
    const char *fault; /* NULL, or why the recipe is not known */
};

/* Starting from `*position` 0, gives each such input of the node in turn. */
bool wf_use_next(const struct wf_onnx_node *node, size_t *position, struct wf_use *use);

#endif
