/* The values of a pickle, as pickle.h reads them. They may share parts and hold cycles. */
#ifndef WF_PYTORCH_OBJECT_H
#define WF_PYTORCH_OBJECT_H

#include "core/base/arena.h"
#include "core/base/buffer.h"

enum wf_py_kind {
    WF_PY_NONE,
    WF_PY_BOOL,       /* integer */
    WF_PY_INTEGER,    /* integer */
    WF_PY_UNSIGNED,   /* natural: from 2^63 on */
    WF_PY_FLOAT,      /* real */
    WF_PY_STRING,     /* text */
    WF_PY_BYTES,      /* text */
    WF_PY_LONG_BYTES, /* natural: where `count` bytes lie in the pickle's source */
    WF_PY_GLOBAL,     /* text: "module.name" */
    WF_PY_OPAQUE,     /* text: what it is, for a value whose content is not kept */
    WF_PY_TUPLE,      /* items */
    WF_PY_PERSISTENT, /* items: the id of something that is stored outside the pickle */
    WF_PY_LIST,       /* object, as all from here on */
    WF_PY_DICT,       /* object */
    WF_PY_SET,        /* object */
    WF_PY_CALL,       /* object */
};

struct wf_py {
    enum wf_py_kind kind;
    uint32_t count; /* of bytes in `text`, or of `items` */
    union {
        int64_t integer;
        uint64_t natural;
        double real;
        const char *text;
        const struct wf_py *items;
        struct wf_py_object *object;
    };
};

/* What can still be filled after the memo has a reference to it. */
struct wf_py_object {
    struct wf_py *items; /* those that were appended; or keys and values in turn */
    uint32_t count;
    uint32_t capacity;
    struct wf_py callable;     /* of a call */
    struct wf_py arguments;    /* the same; a tuple */
    const struct wf_py *state; /* the same; what BUILD gave it, or NULL */
    bool has_keys;             /* the same; its items were set, not appended */
    uint32_t mark;             /* for whoever walks the objects; 0 at first */
};

struct wf_pickle {
    struct wf_py root;
    uint64_t bytes;              /* its length in the file */
    struct wf_buffer persistent; /* each WF_PY_PERSISTENT, as a struct wf_py */
    struct wf_arena arena;
};

static inline struct wf_str wf_py_text(struct wf_py value)
{
    return (struct wf_str){value.text, value.count};
}

static inline bool wf_py_is(struct wf_py value, enum wf_py_kind kind, const char *text)
{
    return value.kind == kind && wf_str_is(wf_py_text(value), text);
}

/* True for an integer from 0 to 2^63 - 1. */
static inline bool wf_py_as_natural(struct wf_py value, uint64_t *natural)
{
    *natural = value.natural;
    return value.kind == WF_PY_INTEGER && value.integer >= 0;
}

/* What an object is known by; NULL for a value that cannot hold itself. */
static inline struct wf_py_object *wf_py_identity(struct wf_py value)
{
    return value.kind >= WF_PY_LIST ? value.object : NULL;
}

/* The items of a tuple or an object as a tuple; for anything else, an empty one. */
struct wf_py wf_py_items(struct wf_py value);

/* These give None for what is not there: one of those items, and an argument of a call. */
struct wf_py wf_py_at(struct wf_py value, uint32_t index);
struct wf_py wf_py_argument(struct wf_py call, uint32_t index);
struct wf_py wf_py_state(struct wf_py call);

/* The name of what a call calls, or of the class that copyreg makes for it. Else empty. */
struct wf_str wf_py_callee(struct wf_py call);

/* The value under a string in a dict, or None. It walks the whole dict. */
struct wf_py wf_py_get(struct wf_py dict, struct wf_str key);

#define WF_PY_GET(dict, literal) wf_py_get(dict, wf_str_of(literal))

/* The dict of attributes in a state. With `__slots__` that is a pair, and then `slots` has more. */
struct wf_py wf_py_attributes(struct wf_py state, struct wf_py *slots);

/* Goes through the items of a dict, or of a call of a class like OrderedDict. Zero the rest. */
struct wf_py_pairs {
    struct wf_py mapping;
    uint32_t taken;
    bool is_malformed;

    struct wf_py key;
    struct wf_py value;
    uint32_t place;
};

bool wf_py_next_pair(struct wf_py_pairs *pairs);

/* Fills `naturals` from a tuple or list of just `count` of them. */
bool wf_py_as_naturals(struct wf_py values, uint32_t count, uint64_t *naturals);

/* For messages: "argparse.Namespace", "bytes". */
struct wf_str wf_py_describe(struct wf_py value);

#endif
