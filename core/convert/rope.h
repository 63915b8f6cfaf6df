/* The settings of rotary embeddings that GGUF keeps as tensors: a divisor for each frequency. */
#ifndef WF_ROPE_H
#define WF_ROPE_H

#include "core/ops/read.h"

#define WF_MAX_ROPE_FACTORS 1024

struct wf_rope_factors {
    size_t count; /* not 0 */
    float values[WF_MAX_ROPE_FACTORS];
};

/* With a NULL `decoder`, each is 1. */
bool wf_rope_read(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                  struct wf_rope_factors *factors, struct wf_error *error);

/* Gemma 4 stops all but this share of the frequencies, with a huge divisor. */
double wf_rope_share_of_ones(const struct wf_rope_factors *factors);

/* Llama 3's factor, original_max_position_embeddings and high_freq_factor. */
struct wf_llama3_scaling {
    double factor;
    double context;
    double high;
};

/* Finds those that give the factors back with a low_freq_factor of 1, or fails. */
bool wf_rope_fit_llama3(const struct wf_rope_factors *factors, double theta,
                        struct wf_llama3_scaling *scaling, struct wf_error *error);

#endif
