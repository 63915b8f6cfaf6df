/* What the comparisons of configs, tokenizers and other files share. */
#ifndef WF_REVIEW_H
#define WF_REVIEW_H

#include "core/compare/changes.h"
#include "core/json/json.h"
#include "core/ops/read.h"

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

/* Whether a failure ends the whole diff, rather than leaving one setting unread. */
static inline bool wf_is_fatal(const struct wf_error *error)
{
    return error->code == ENOMEM || error->code == EINTR || error->code == ESTALE;
}

#endif
