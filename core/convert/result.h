/* What a formula gives. */
#ifndef WF_RESULT_H
#define WF_RESULT_H

#include "core/base/arena.h"
#include "core/base/error.h"
#include "core/model/value.h"

enum wf_result_type {
    WF_RESULT_MISSING, /* `text` names the key or tensor */
    WF_RESULT_FAILED,  /* the error says why */
    WF_RESULT_OMITTED,
    WF_RESULT_BOOL,
    WF_RESULT_INTEGER,
    WF_RESULT_REAL,
    WF_RESULT_STRING,
    WF_RESULT_ARRAY,
    WF_RESULT_JSON,
};

struct wf_result {
    enum wf_result_type type;
    bool is_assumed;
    bool is_read; /* from a tensor, so that its text has a fixed width */
    double number;
    struct wf_str text;
    const struct wf_array *array;
};

static inline struct wf_result wf_result_number(enum wf_result_type type, double number)
{
    return (struct wf_result){.type = type, .number = number};
}

static inline struct wf_result wf_result_text(enum wf_result_type type, struct wf_str text)
{
    return (struct wf_result){.type = type, .text = text};
}

static inline bool wf_result_is_number(struct wf_result result)
{
    return result.type >= WF_RESULT_BOOL && result.type <= WF_RESULT_REAL;
}

static inline bool wf_result_is_lacking(struct wf_result result)
{
    return result.type == WF_RESULT_MISSING || result.type == WF_RESULT_FAILED;
}

/* With the fewest digits that read back, so that the float nearest 1e-5 is 1e-5 again. */
struct wf_result wf_result_real(double number, bool is_f32);

/* A number or an array. NULL, text and what JSON has no number for are missing. */
struct wf_result wf_result_of(const struct wf_value *value, struct wf_str name);

struct wf_result wf_result_at(const struct wf_array *array, uint64_t index, struct wf_str name);

/* For a bool, a number, a string or JSON. */
void wf_result_print(struct wf_buffer *out, const struct wf_result *result);

/* A list is made of elements that are added to a buffer, which finishing frees. */
void wf_result_list_add(struct wf_buffer *elements, struct wf_result element);
struct wf_result wf_result_list(struct wf_buffer *elements, struct wf_arena *arena,
                                struct wf_error *error);

#endif
