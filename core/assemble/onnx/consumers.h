/* The nodes that take quantized constants, and what each says about them. */
#ifndef WF_ONNX_CONSUMERS_H
#define WF_ONNX_CONSUMERS_H

#include "core/assemble/onnx/recipe.h"
#include "core/model/graph.h"

/* Smaller integer tensors are shapes, axes and indices, of which a graph has thousands. */
#define WF_ONNX_MIN_CODES 32

#define WF_ONNX_COMPUTED "its scales or zero points are computed, or cannot be found"
#define WF_ONNX_MOVED "its codes are moved before their scales apply"

/* The nodes that may pick or move codes before they are used, as for an embedding. NULL ends them.
 */
extern const char *const wf_onnx_movers[];

struct wf_use {
    struct wf_constant *codes;
    const struct wf_constant *zeros; /* NULL if there are none */
    struct wf_onnx_recipe recipe;
    const char *fault;      /* NULL, or why the recipe is not known */
    struct wf_edge *values; /* NULL, or where the decoded weight flows on, unmoved */
};

/* Starting from `*position` 0, gives each such input of the node in turn. */
bool wf_use_next(const struct wf_onnx_node *node, size_t *position, struct wf_use *use);

/* casts.c: the same for the codes that a Mul or a Div takes from a Cast. */
bool wf_use_of_cast(const struct wf_onnx_node *node, struct wf_use *use);

bool wf_casts_to_float(const struct wf_onnx_node *node);

/* Whether the result of a Cast is scaled, at once or after the layer that takes it. */
bool wf_is_scaled_after_use(const struct wf_onnx_node *cast);

#endif
