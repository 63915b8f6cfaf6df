/* The members of one model's config, each under one name however the file spells it. */
#ifndef WF_CONVERT_MEMBERS_H
#define WF_CONVERT_MEMBERS_H

#include "core/convert/settings.h"

struct wf_members {
    struct wf_setting_list list; /* sorted */
    bool exists;
    bool is_gguf;
    /* For a GGUF: why it has no config, or why that does not cover all its keys. Else empty. */
    struct wf_error gap;
    struct wf_model *scratch; /* holds the names and values that the model does not */
};

/*
 * With `as_text_model`, the members of a text_config take the place of the outer ones. This fails
 * only for a lack of memory or a cancellation. Free the members even then.
 */
bool wf_members_load(struct wf_members *members, const struct wf_model *model,
                     const struct wf_decoder *decoder, bool as_text_model, struct wf_error *error);

void wf_members_free(struct wf_members *members);

/* Takes a name such as "vision_config." off the member's name, and returns it. It may be empty. */
struct wf_str wf_take_section(struct wf_str *name);

struct wf_member_spelling {
    char text[2][WF_NAME_MAX_BYTES];
};

/* The spelling that the list has for a name, which may lie in `room`, and for a value. */
struct wf_str wf_member_name(struct wf_str name, struct wf_member_spelling *room);
struct wf_str wf_member_word(struct wf_str word);

/* A member of that section, or NULL. */
const struct wf_value *wf_members_find(const struct wf_members *members, struct wf_str section,
                                       const char *name);

/* The model_type of a section; empty if it has none. */
struct wf_str wf_members_type(const struct wf_members *members, struct wf_str section);

/* What a member that the config leaves out stands for. Returns false for null. */
bool wf_members_default(const struct wf_members *members, struct wf_str name,
                        struct wf_value *value);

/* A member's number, or that of its default. NaN if there is neither. */
double wf_members_number(const struct wf_members *members, struct wf_str section, const char *name);

#endif
