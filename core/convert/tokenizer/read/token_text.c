#include "core/convert/tokenizer/read/token_text.h"

static bool take_space(struct wf_str *text)
{
    return wf_str_strip_prefix(text, " ") || wf_str_strip_prefix(text, WF_SPACE_MARK);
}

/* The converter writes the spaces of an added token plainly. */
static bool differ_only_in_spaces(struct wf_str a, struct wf_str b)
{
    while (a.bytes > 0 && b.bytes > 0) {
        bool is_space = take_space(&a);
        if (is_space != take_space(&b) || (!is_space && a.data[0] != b.data[0]))
            return false;
        a = wf_str_from(a, !is_space);
        b = wf_str_from(b, !is_space);
    }
    return a.bytes == b.bytes;
}

static bool is_added_in_gguf(const struct wf_tokenizer *tokenizer, uint32_t id)
{
    return tokenizer->is_gguf && wf_token_flags(tokenizer, id);
}

bool wf_token_texts_differ(const struct wf_tokenizer *const sides[2], uint32_t id)
{
    struct wf_str a = wf_token_text(sides[0], id), b = wf_token_text(sides[1], id);
    if (!a.data || !b.data)
        return a.data != b.data;
    return !wf_str_equal(a, b) &&
           !(sides[0]->is_gguf != sides[1]->is_gguf &&
             is_added_in_gguf(sides[sides[1]->is_gguf], id) && differ_only_in_spaces(a, b));
}
