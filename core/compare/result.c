#include "core/compare/result.h"

const char *wf_verdict_name(enum wf_verdict verdict)
{
    static const char *const verdicts[] = {[WF_VERDICT_SAME] = "same",
                                           [WF_VERDICT_DIFFERENT] = "different",
                                           [WF_VERDICT_UNKNOWN] = "unknown"};
    return verdicts[verdict];
}

const char *wf_status_name(enum wf_status status)
{
    static const char *const names[WF_STATUS_COUNT] = {
        [WF_SAME] = "same",     [WF_CHANGED] = "changed", [WF_OTHER_SHAPE] = "shape",
        [WF_ONLY_A] = "only_a", [WF_ONLY_B] = "only_b",   [WF_RENAMED] = "renamed",
    };
    return names[status];
}

static bool is_integer(const struct wf_tensor *tensor)
{
    if (!tensor)
        return true;
    enum wf_number number = tensor->dtype ? tensor->dtype->number : WF_NUMBER_QUANTIZED;
    return number == WF_NUMBER_SIGNED || number == WF_NUMBER_UNSIGNED || number == WF_NUMBER_BOOL;
}

bool wf_is_integer_pair(struct wf_pair pair)
{
    return is_integer(pair.a) && is_integer(pair.b);
}

bool wf_is_in_overall(const struct wf_finding *finding)
{
    return finding->has_figures && finding->status != WF_OTHER_SHAPE &&
           !wf_is_integer_pair(finding->pair);
}

struct wf_figures wf_overall_figures(const struct wf_comparison *comparison)
{
    const struct wf_distance *overall = &comparison->overall;
    return overall->pairs > 0 ? wf_distance_figures(overall) : WF_NO_FIGURES;
}
