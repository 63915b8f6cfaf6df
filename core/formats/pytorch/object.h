/* The values of a pickle, which may share parts and form cycles. */
#ifndef WF_PYTORCH_OBJECT_H
#define WF_PYTORCH_OBJECT_H

#include "core/base/arena.h"
#include "core/base/buffer.h"

/* Each comment names the field of struct wf_py that holds the value. */
enum wf_py_kind {
    WF_PY_NONE,
    WF_PY_BOOL,       /* integer */
    WF_PY_INTEGER,    /* integer */
    WF_PY_UNSIGNED,   /* natural: from 2^63 on */
    WF_PY_FLOAT,      /* real */
    WF_PY_STRING,     /* text */
    WF_PY_BYTES,      /* text */
    WF_PY_LONG_BYTES, /* natural: where `count` bytes lie in the pickle's source */
    WF_PY_GLOBAL,     /* text: "module.name", in a struct wf_import */
    WF_PY_OPAQUE,     /* text: what it is, for a value whose content is not kept */
    WF_PY_TUPLE,      /* items */
    WF_PY_PERSISTENT, /* items: the id of something that is stored outside the pickle */
    WF_PY_LIST,       /* object. The mutable kinds come last, from this one on. */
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

/* A mutable value. Later opcodes can add to it after the memo has a reference to it. */
struct wf_py_object {
    struct wf_py *items; /* a list's items, or a dict's keys and values in turn */
    uint32_t count;
    uint32_t capacity;
    struct wf_py callable;     /* This and the next three fields are for a call. */
    struct wf_py arguments;    /* a tuple */
    const struct wf_py *state; /* what BUILD gave it, or NULL */
    bool has_keys;             /* Its items came from SETITEMS, not APPENDS. */
    uint32_t mark;             /* for whoever walks the objects; 0 at first */
};

struct wf_pickle {
    size_t memory_limit; /* Set it to allow more than WF_MAX_PICKLE_MEMORY_BYTES. */
    struct wf_py root;
    uint64_t bytes;              /* its length in the file */
    struct wf_buffer persistent; /* each WF_PY_PERSISTENT, as a struct wf_py */
    struct wf_arena arena;
};

static inline struct wf_py wf_py_opaque(const char *what)
{
    return (struct wf_py){WF_PY_OPAQUE, (uint32_t)strlen(what), .text = what};
}

static inline struct wf_py wf_py_of_natural(uint64_t natural)
{
    return (struct wf_py){natural > INT64_MAX ? WF_PY_UNSIGNED : WF_PY_INTEGER, .natural = natural};
}

static inline struct wf_str wf_py_text(struct wf_py value)
{
    return (struct wf_str){value.text, value.count};
}

static inline bool wf_py_is(struct wf_py value, enum wf_py_kind kind, const char *text)
{
    return value.kind == kind && wf_str_is(wf_py_text(value), text);
}

/* Returns true for an integer from 0 to 2^63 - 1. */
static inline bool wf_py_as_natural(struct wf_py value, uint64_t *natural)
{
    *natural = value.natural;
    return value.kind == WF_PY_INTEGER && value.integer >= 0;
}

/* Returns the address that identifies a mutable value, like Python's id(); else NULL. */
static inline struct wf_py_object *wf_py_identity(struct wf_py value)
{
    return value.kind >= WF_PY_LIST ? value.object : NULL;
}

/* Returns the items of a tuple or a mutable value as a tuple; for anything else, an empty one. */
struct wf_py wf_py_items(struct wf_py value);

/* These return an item, an argument of a call, and a call's state; or None if there is none. */
struct wf_py wf_py_at(struct wf_py value, uint32_t index);
struct wf_py wf_py_argument(struct wf_py call, uint32_t index);
struct wf_py wf_py_state(struct wf_py call);

/* These return what a call calls, seeing through copyreg; and its name, or "" if it has none. */
struct wf_py wf_py_class(struct wf_py call);
struct wf_str wf_py_callee(struct wf_py call);

/* Returns the value of a string key in a dict, or None. It walks the whole dict. */
struct wf_py wf_py_get(struct wf_py dict, struct wf_str key);

#define WF_PY_GET(dict, literal) wf_py_get(dict, wf_str_of(literal))

/* Returns the dict of attributes in a state. A class with `__slots__` has a second, `slots`. */
struct wf_py wf_py_attributes(struct wf_py state, struct wf_py *slots);

/* Returns an attribute of an object that has few, as a dataclass does; else None. */
struct wf_py wf_py_field(struct wf_py call, const char *name);

/* An iterator over a dict, or over a call such as OrderedDict(). Set `mapping`; zero the rest. */
struct wf_py_pairs {
    struct wf_py mapping;
    uint32_t taken;
    bool is_malformed;

    struct wf_py key;
    struct wf_py value;
    uint32_t place;
};

bool wf_py_next_pair(struct wf_py_pairs *pairs);

/* Fills `naturals` from a tuple or list. Fails unless it holds exactly `count` natural numbers. */
bool wf_py_as_naturals(struct wf_py values, uint32_t count, uint64_t *naturals);

/* The number of items in a tuple, a list or a torch.Size. */
uint32_t wf_py_length(struct wf_py values);

/* Returns the value's type for a message, such as "argparse.Namespace" or "bytes". */
struct wf_str wf_py_describe(struct wf_py value);

#endif
