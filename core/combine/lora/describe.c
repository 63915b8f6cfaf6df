/* What `weightfs info` says of an adapter. */
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/combine/lora/adapter.h"
#include "core/combine/lora/lora.h"

#include <math.h>

#define MAX_SHOWN_TARGETS 24

struct range {
    double least;
    double most;
};

static void widen(struct range *range, double value)
{
    *range = (struct range){fmin(range->least, value), fmax(range->most, value)};
}

static void print_range(struct wf_buffer *out, const char *label, struct range range)
{
    wf_buffer_printf(out, "%s: %g", label, range.least);
    if (range.most > range.least)
        wf_buffer_printf(out, " to %g", range.most);
    wf_buffer_add_char(out, '\n');
}

/*
 * The kind of a module, such as q_proj or to_out.0. In kohya's names it is what follows the last
 * index.
 */
static const char *kind_of(const char *module)
{
    char separator = strchr(module, '.') || strncmp(module, "lora_", 5) != 0 ? '.' : '_';
    const char *kind = module;
    for (const char *at = module; *at; at++)
        if (*at == separator && wf_is_letter(at[1]) &&
            (separator == '.' || (wf_is_digit(at[-1]) && at[-2] == '_')))
            kind = at + 1;
    return kind;
}

/* The kinds of module that get a product, or else the tensors that are replaced. */
static void print_targets(struct wf_buffer *out, const struct wf_adapter *adapter, bool replaced)
{
    const char *shown[MAX_SHOWN_TARGETS];
    size_t count = 0;
    for (const struct wf_change *change = adapter->changes; change; change = change->next) {
        if (replaced ? !change->tensors[WF_ROLE_WHOLE] && !change->tensors[WF_ROLE_TOKENS]
                     : !change->tensors[WF_ROLE_UP])
            continue;
        const char *name = replaced ? change->target : kind_of(change->module);
        size_t i = 0;
        while (i < count && strcmp(shown[i], name) != 0)
            i++;
        if (i < count)
            continue;
        if (count == MAX_SHOWN_TARGETS) {
            wf_buffer_add_text(out, ", ...");
            break;
        }
        wf_buffer_add_text(out, count > 0 ? ", " : replaced ? "replaces: " : "targets: ");
        wf_escape_line(out, wf_str_of(name));
        shown[count++] = name;
    }
    wf_buffer_add_text(out, count > 0 ? "\n" : "");
}

static struct wf_str base_of(const struct wf_model *model)
{
    static const char *const keys[] = {
        "adapter_config.base_model_name_or_path",
        "adapter_config.model",
        "general.base_model.0.repo_url",
        "general.base_model.0.name",
        "ss_sd_model_name",
        "ss_base_model_version",
    };
    for (size_t i = 0; i < WF_COUNT(keys); i++) {
        const struct wf_value *value = wf_model_value(model, keys[i]);
        if (value && value->type == WF_STRING && value->string.bytes > 0)
            return value->string;
    }
    return wf_str_of("-");
}

static void print_adapter(struct wf_buffer *out, const struct wf_adapter *adapter)
{
    struct range ranks = {INFINITY, -INFINITY};
    struct range alphas = ranks;
    struct range scales = ranks;
    size_t modules = 0;
    bool is_dora = false;
    bool is_rank_stabilized = false;
    for (const struct wf_change *change = adapter->changes; change; change = change->next) {
        if (!change->tensors[WF_ROLE_UP])
            continue;
        widen(&ranks, (double)change->rank);
        widen(&alphas, change->alpha);
        widen(&scales, wf_change_scale(change));
        is_dora |= change->tensors[WF_ROLE_MAGNITUDE] != NULL;
        is_rank_stabilized |= change->is_rank_stabilized;
        modules++;
    }
    wf_buffer_printf(out, "adapter: %s%s on %zu module%s\n", is_rank_stabilized ? "rs" : "",
                     is_dora ? "DoRA" : "LoRA", modules, modules == 1 ? "" : "s");
    if (modules > 0) {
        print_range(out, "rank", ranks);
        print_range(out, "alpha", alphas);
        print_range(out, "scale", scales);
    }
    print_targets(out, adapter, false);
    print_targets(out, adapter, true);
}

void wf_lora_describe(const struct wf_model *model, struct wf_buffer *out)
{
    struct wf_adapter adapter;
    struct wf_error error;
    if (wf_adapter_open(&adapter, model, &error))
        print_adapter(out, &adapter);
    else if (error.code == ENOMEM)
        out->failed = true;
    else
        wf_buffer_printf(out, "adapter: cannot be merged: %s\n", error.text);
    wf_adapter_close(&adapter);
    wf_buffer_add_text(out, "base: ");
    wf_escape_line(out, base_of(model));
    wf_buffer_add_char(out, '\n');
}
