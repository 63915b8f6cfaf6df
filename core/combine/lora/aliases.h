/*
 * The other names under which libraries know a model's tensors. transformers 5 renames, splits and
 * stacks tensors as it loads them, and diffusers has other names than a model's first release.
 * Each rule is used in both directions. alias_table.c has them.
 */
#ifndef WF_LORA_ALIASES_H
#define WF_LORA_ALIASES_H

#include "core/combine/lora/change.h"

#define WF_MAX_ALIASED_EXPERTS 4096

/* How the rows of one tensor are shared among those that the other side has in its place. */
enum wf_sharing {
    WF_EQUAL_PARTS,
    WF_SQUARE_PARTS,   /* each but the last has as many rows as columns */
    WF_SWAPPED_HALVES, /* there is one part, with its halves exchanged */
};

/*
 * Each side has whole steps of a name, without .weight or .bias. Several, with spaces between them,
 * are the parts of one weight in the order of their rows. A # is a number that both sides have. A *
 * is an expert's number; a side without it has the experts stacked in one tensor.
 */
struct wf_alias_rule {
    const char *sides[2];
    enum wf_sharing sharing;
};

/* Each list may be NULL, and ends with an empty row. */
struct wf_alias_set {
    const struct wf_alias_rule *paths;   /* each in turn renames steps anywhere in a name */
    const struct wf_alias_rule *modules; /* each that fits the end of a name gives an alias */
};

/* Every set in turn, then NULL. */
const struct wf_alias_set *wf_alias_set_at(size_t index);

/* A range of the elements of a tensor. */
struct wf_target_place {
    const struct wf_tensor *tensor;
    uint64_t first;
    uint64_t elements;
};

/* What goes by `name` has the elements of `place`, as its part number `part`. */
struct wf_alias {
    struct wf_str name;
    struct wf_target_place place;
    uint64_t part;
    uint64_t parts_per_expert;
    bool is_stacked; /* its parts are those of one expert after another */
};

typedef bool wf_alias_visitor(const struct wf_alias *alias, void *context, struct wf_error *error);

/*
 * Visits the aliases of a tensor whose name is on side `from` of the set's rules. That name has at
 * most WF_MAX_TARGET_BYTES, and no NUL. So has each alias's, which lasts until the visit returns.
 */
bool wf_aliases_visit(const struct wf_alias_set *set, size_t from, const struct wf_tensor *tensor,
                      wf_alias_visitor *visit, void *context, struct wf_error *error);

#endif
