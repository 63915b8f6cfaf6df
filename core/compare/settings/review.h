/* What the comparisons of configs, tokenizers and other files share. */
#ifndef WF_REVIEW_H
#define WF_REVIEW_H

#include "core/compare/changes.h"
#include "core/convert/settings.h"

/* The settings of two models that are being compared, and where the results go. */
struct wf_review {
    const struct wf_model *models[2];
    const struct wf_decoder *decoder;
    struct wf_changes *changes;
    struct wf_buffer *doubts;
    struct wf_error *error;
};

/* Notes that something of side `s` could not be compared, and why. */
void wf_review_doubt(const struct wf_review *review, unsigned s, const char *what, const char *why);

/* Adds a change unless the values mean the same. One of them may be NULL. */
void wf_review_compare(const struct wf_review *review, struct wf_str name, const struct wf_value *a,
                       const struct wf_value *b);

/* Lists a setting that the other side cannot hold, or holds only in part. It does not count. */
void wf_review_not_held(const struct wf_review *review, struct wf_str name, unsigned s,
                        const struct wf_value *value);

#endif
