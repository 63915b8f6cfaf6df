#include "core/compare/settings/review.h"

void wf_review_doubt(const struct wf_review *review, unsigned s, const char *what, const char *why)
{
    wf_buffer_printf(review->doubts, "the %s of %c could not be compared (%s)\n", what, "AB"[s],
                     why);
}

void wf_review_compare(const struct wf_review *review, struct wf_str name, const struct wf_value *a,
                       const struct wf_value *b)
{
    if (!wf_mean_the_same(a, b))
        wf_changes_add_copy(review->changes, name, (const struct wf_value *[]){a, b}, true, NULL);
}

void wf_review_not_held(const struct wf_review *review, struct wf_str name, unsigned s,
                        const struct wf_value *value)
{
    const struct wf_value *values[2] = {0};
    values[s] = value;
    wf_changes_add_copy(review->changes, name, values, false, NULL);
}
