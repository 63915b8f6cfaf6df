#include "core/convert/export/tokenizer/draft.h"

static void add(struct wf_tokenizer_draft *draft, const char *name, struct wf_value value)
{
    draft->lacks_memory |= !wf_model_add_key(draft->gguf, wf_str_of(name), value, draft->error);
}

static const char *keep(struct wf_tokenizer_draft *draft, const char *data, size_t bytes)
{
    const char *copy = wf_arena_copy(&draft->gguf->arena, data, bytes);
    draft->lacks_memory |= !copy;
    return copy;
}

void wf_draft_add_flag(struct wf_tokenizer_draft *draft, const char *name, bool flag)
{
    add(draft, name, wf_bool_value(flag));
}

void wf_draft_add_number(struct wf_tokenizer_draft *draft, const char *name, uint32_t number)
{
    add(draft, name, (struct wf_value){WF_U32, .natural = number});
}

void wf_draft_add_text(struct wf_tokenizer_draft *draft, const char *name, struct wf_str text)
{
    if ((text.data = keep(draft, text.data, text.bytes)))
        add(draft, name, wf_text_value(text));
}

void wf_draft_add_list(struct wf_tokenizer_draft *draft, const char *name, enum wf_type type,
                       uint64_t count, const struct wf_buffer *encoded)
{
    const char *copy = keep(draft, encoded->data, encoded->bytes);
    draft->lacks_memory |= encoded->failed;
    if (!draft->lacks_memory)
        add(draft, name, wf_value_array(type, count, copy, encoded->bytes));
}

struct wf_str wf_draft_part(const struct wf_tokenizer_draft *draft, const char *name)
{
    const struct wf_value *part = wf_tokenizer_part(draft->tokenizer, name);
    return part && part->type == WF_STRING ? part->string : wf_str_of("");
}
