/* A llamafile: a program that is also a zip, with a GGUF file among its members. */
#include "core/formats/format.h"

extern const struct wf_format wf_format_gguf;

static bool recognizes(struct wf_str head)
{
    return wf_str_starts_with(head, "MZqFpD") || wf_str_starts_with(head, "jartsr='");
}

static bool is_gguf(const struct wf_zip_member *member)
{
    return wf_str_ends_with(member->name, ".gguf") || wf_str_ends_with(member->name, ".GGUF");
}

/* The largest GGUF wins, but never a projector, which can be larger than a small model. */
static bool is_better(const struct wf_zip_member *a, const struct wf_zip_member *b)
{
    bool a_is_model = !wf_str_contains(a->name, "mmproj");
    bool b_is_model = !wf_str_contains(b->name, "mmproj");
    return a_is_model != b_is_model ? a_is_model : a->bytes > b->bytes;
}

static const struct wf_zip_member *choose(struct wf_model *model, const struct wf_zip *zip)
{
    const struct wf_zip_member *best = NULL;
    for (const struct wf_zip_member *member = zip->first; member; member = member->next)
        if (is_gguf(member) && (!best || is_better(member, best)))
            best = member;
    struct wf_name_list others = {0};
    for (const struct wf_zip_member *member = zip->first; member; member = member->next)
        if (is_gguf(member) && member != best)
            wf_name_list_add(&others, WF_ESCAPED(member->name));
    if (best && others.count > 0)
        wf_model_warn_incomplete(model, zip->source->path,
                                 "%s is shown, and not %s; take those out with `unzip`",
                                 WF_ESCAPED(best->name), others.text);
    return best;
}

static bool load_member(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    const struct wf_zip_member *member = choose(model, zip);
    struct wf_range content;
    if (!member)
        return wf_fail(error, "a llamafile with no GGUF in it, only the program");
    if (!wf_zip_open_header(zip, member, &content, error))
        return false;

    /* The GGUF loader checks sizes against the first source, so the member takes its place. */
    struct wf_slice slice = wf_slice_of(content);
    model->sources[0] = &slice.source;
    bool ok = wf_format_gguf.load(model, &slice.source, error);
    model->sources[0] = zip->source;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        model->tensors[i]->source = content.source;
        model->tensors[i]->offset += content.offset;
    }
    return ok || wf_fail_in(error, "%s", WF_ESCAPED(member->name));
}

static bool load(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_zip zip = {.source = source};
    bool ok = wf_zip_read(&zip, error) && load_member(model, &zip, error);
    wf_zip_free(&zip);
    return ok;
}

const struct wf_format wf_format_llamafile = {
    .title = "llamafile",
    .recognizes = recognizes,
    .load = load,
    .extensions = {"llamafile"},
    .preference = 40,
    .is_fallback = true,
};
