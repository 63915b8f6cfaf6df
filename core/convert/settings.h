/* Settings by name, and what is needed to read them from a model's keys and side files. */
#ifndef WF_CONVERT_SETTINGS_H
#define WF_CONVERT_SETTINGS_H

#include "core/json/json.h"
#include "core/model/model.h"
#include "core/ops/read.h"

/*
 * Numbers are equal if they are as f32, whatever their types. A list of equal numbers is that
 * number. NULL is null, and so are false, 0, and an empty text or list.
 */
bool wf_mean_the_same(const struct wf_value *a, const struct wf_value *b);

/* NaN for NULL, and for a value that is no number or bool. */
double wf_as_real(const struct wf_value *value);

static inline struct wf_value wf_text_value(struct wf_str text)
{
    return (struct wf_value){WF_STRING, .string = text};
}

static inline struct wf_value wf_bool_value(bool flag)
{
    return (struct wf_value){WF_BOOL, .natural = flag};
}

/* Settings by name. A zeroed list is empty. It borrows names and values. */
struct wf_setting {
    struct wf_str name;
    struct wf_value value;
};

struct wf_setting_list {
    struct wf_buffer items; /* check its `failed` at the end */
};

void wf_settings_add(struct wf_setting_list *list, struct wf_str name, struct wf_value value);

/* The next two need the list sorted. */
void wf_settings_sort(struct wf_setting_list *list);

/* The first value of that name, or NULL. */
const struct wf_value *wf_settings_find(const struct wf_setting_list *list, struct wf_str name);

/* Walks two lists side by side. Set `lists`, and zero the rest. */
struct wf_setting_pairs {
    const struct wf_setting_list *lists[2];
    size_t taken[2];

    struct wf_str name;
    const struct wf_value *values[2]; /* one may be NULL */
};

/* Several spellings may give a name several values. This picks one that the other side lacks. */
bool wf_settings_next_pair(struct wf_setting_pairs *pairs);

/*
 * Whether a model's settings are those of GGUF's keys. A GGUF that was made from a checkpoint may
 * still have that one's files, but a stored GGUF has a file only if a flag gave it one to use.
 */
bool wf_goes_by_keys(const struct wf_model *model, bool has_file);

/* Reads a whole side file into a new buffer. Fails with ENOENT if the model has none. */
bool wf_read_side_file(const struct wf_model *model, const char *name,
                       const struct wf_cancel *cancel, struct wf_buffer *text,
                       struct wf_error *error);

/* Whether a failure ends the whole job, rather than leaving one setting unread. */
static inline bool wf_is_fatal(const struct wf_error *error)
{
    return error->code == ENOMEM || error->code == EINTR || error->code == ESTALE;
}

#endif
