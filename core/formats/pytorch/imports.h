/*
 * The globals that the pickles of one file name. Unpickling imports each of them and may call it,
 * wherever it stands, so they are recorded as their opcodes run and not from the saved object.
 */
#ifndef WF_PYTORCH_IMPORTS_H
#define WF_PYTORCH_IMPORTS_H

#include "core/base/map.h"
#include "core/formats/pytorch/object.h"
#include "core/model/model.h"

/* The start of the clause that ends each warning about a pickle. */
#define WF_MAY_RUN "torch.load, or any other unpickling, may run"

struct wf_import {
    struct wf_import *next;
    uint32_t bytes;
    bool is_read;         /* An instance of it is shown as a module, a dict or a tensor. */
    bool is_allowed;      /* It belongs to the format of this one file. */
    bool may_get_payload; /* It is called with arguments, or handed to what might do that. */
    char name[];          /* The text of each WF_PY_GLOBAL points here. */
};

/* A zeroed one is empty. */
struct wf_imports {
    bool has_pickles;
    uint64_t extensions; /* how many globals were named by a number instead */
    uint64_t first_extension;
    uint64_t scanned_bytes; /* see scan.h */

    struct wf_import *first, *last;
    size_t name_bytes;
    struct wf_map by_name;
    struct wf_arena arena;
};

/* Records `module.name`, and sets `global` to it. The value lasts until wf_imports_end. */
bool wf_imports_add(struct wf_imports *imports, struct wf_str module, struct wf_str name,
                    struct wf_py *global, struct wf_error *error);

/* These set the flag of that name. They do nothing for a value that is not a global. */
void wf_import_mark_read(struct wf_py value);
void wf_import_mark_may_get_payload(struct wf_py value);

/* Sets `is_allowed` for those of the globals recorded so far that are among the words. */
void wf_imports_allow(struct wf_imports *imports, const char *words);

/*
 * If the file has loaded (`ok`), this gives the model the names and a warning for each that could
 * run. If not, it adds the first such name to the error. It frees `imports`, and returns `ok`.
 */
bool wf_imports_end(struct wf_imports *imports, struct wf_model *model, bool ok,
                    struct wf_error *error);

/* For a caller that reports nothing. */
void wf_imports_free(struct wf_imports *imports);

#endif
