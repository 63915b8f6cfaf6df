/* The shape of the tree follows from the kinds and their children, starting at wf_kind_root. */
#include "fs/tree/tree.h"

#include "fs/tree/kind.h"

#include <assert.h>
#include <stdlib.h>

#define MAX_KINDS 64

/*
 * If a model has few files, each open checks all of them for changes. With many files that would
 * take quadratic time, so each further file delays the next full check by ten times its own cost.
 */
#define FEW_SOURCES 8
#define NANOSECONDS_PER_SOURCE 10000

extern const struct wf_kind wf_kind_root;

struct wf_tree {
    const struct wf_model *model;
    struct wf_common common;
    _Atomic uint64_t next_full_check;

    /* A kind's index in this array is part of its inode numbers. */
    struct numbered_kind {
        const struct wf_kind *kind;
        unsigned parent;
        enum wf_each items; /* its own `each`, or that of a directory above it */
        uint32_t item_count;
        const struct wf_paths *paths; /* its own, or those of its directory */
        void *state;
        bool owns_state;
        uint64_t cache_owner;
    } kinds[MAX_KINDS];
    unsigned kind_count;
};

static unsigned kind_number(const struct wf_tree *tree, const struct wf_kind *kind)
{
    unsigned number = 0;
    while (tree->kinds[number].kind != kind)
        number++;
    return number;
}

static struct wf_file file_of(const struct wf_tree *tree, struct wf_node node)
{
    void *state = node.kind->state ? tree->kinds[kind_number(tree, node.kind)].state : NULL;
    struct wf_common *common = (struct wf_common *)&tree->common; /* It has locks of its own. */
    return (struct wf_file){tree->model, common, state, node.kind->variant, node.item, false};
}

static bool open_state(struct wf_tree *tree, struct numbered_kind *entry, struct wf_error *error)
{
    const struct wf_state *type = entry->kind->state;
    const struct numbered_kind *first = tree->kinds;
    while (first->kind->state != type)
        first++;
    entry->state = first == entry ? calloc(1, type->bytes) : first->state;
    if (!entry->state)
        return wf_fail_memory(error);
    entry->owns_state = first == entry;
    struct wf_file file = file_of(tree, (struct wf_node){entry->kind, 0});
    return !entry->owns_state || !type->open || type->open(&file, error);
}

static uint32_t count_items(const struct wf_tree *tree, const struct wf_kind *kind)
{
    if (kind->each == WF_ONE)
        return 1;
    if (kind->each != WF_EACH_NAME)
        return kind->each == WF_EACH_KEY ? tree->model->key_count : tree->model->tensor_count;
    uint32_t count = 0;
    while (kind->name_at(count))
        count++;
    return count;
}

static const struct wf_paths *paths_of(const struct wf_tree *tree, const struct wf_kind *kind)
{
    return kind->paths || kind->each == WF_EACH_PATH ? tree->kinds[kind_number(tree, kind)].paths
                                                     : NULL;
}

static struct wf_node node_of_path(const struct wf_kind *folder, const struct wf_paths *paths,
                                   uint32_t item)
{
    return (struct wf_node){paths->entries[item].is_folder ? folder : folder->children[0], item};
}

static bool add_kind(struct wf_tree *tree, const struct wf_kind *kind, unsigned parent,
                     struct wf_error *error)
{
    assert(tree->kind_count < MAX_KINDS);
    unsigned number = tree->kind_count++;
    bool inherits = kind->each == WF_ONE && number > 0;
    tree->kinds[number] = (struct numbered_kind){
        kind, parent, .items = inherits ? tree->kinds[parent].items : kind->each,
        .item_count = inherits ? tree->kinds[parent].item_count : count_items(tree, kind),
        .cache_owner = wf_cache_new_owner()};
    struct numbered_kind *entry = &tree->kinds[number];
    bool ok = !kind->state || open_state(tree, entry, error);
    if (ok && (kind->paths || kind->each == WF_EACH_PATH)) {
        struct wf_file file = file_of(tree, (struct wf_node){kind, 0});
        entry->paths = kind->paths ? kind->paths(&file) : tree->kinds[parent].paths;
        assert(entry->paths);
        entry->item_count = entry->paths->count;
    }
    for (size_t i = 0; ok && kind->children && kind->children[i]; i++)
        ok = add_kind(tree, kind->children[i], number, error);
    return ok;
}

static bool fill_tree(struct wf_tree *tree, struct wf_pool *pool, struct wf_error *error)
{
    struct wf_common *common = &tree->common;
    common->passes.pool = pool;
    if (!(common->texts = wf_texts_new()))
        return wf_fail_memory(error);
    wf_buffer_add(&common->warnings, tree->model->warnings.lines.data,
                  tree->model->warnings.lines.bytes);
    return add_kind(tree, &wf_kind_root, 0, error) &&
           (!common->warnings.failed || wf_fail_memory(error));
}

struct wf_tree *wf_tree_open(struct wf_context *context, const struct wf_model *model,
                             struct wf_error *error)
{
    struct wf_tree *tree = calloc(1, sizeof *tree);
    if (!tree) {
        wf_error_set_memory(error);
        return NULL;
    }
    tree->model = model;
    if (fill_tree(tree, context->pool, error))
        return tree;
    wf_tree_close(tree);
    return NULL;
}

void wf_tree_close(struct wf_tree *tree)
{
    if (!tree)
        return;
    for (unsigned i = tree->kind_count; i-- > 0;) {
        if (!tree->kinds[i].owns_state)
            continue;
        if (tree->kinds[i].kind->state->close)
            tree->kinds[i].kind->state->close(tree->kinds[i].state);
        free(tree->kinds[i].state);
    }
    wf_pass_group_wait(&tree->common.passes);
    wf_texts_free(tree->common.texts);
    wf_buffer_free(&tree->common.warnings);
    free(tree);
}

struct wf_str wf_tree_warnings(const struct wf_tree *tree)
{
    return (struct wf_str){tree->common.warnings.data, tree->common.warnings.bytes};
}

void wf_tree_explain(const struct wf_tree *tree, struct wf_buffer *out)
{
    if (tree->model->warnings.why_partial)
        wf_buffer_printf(out, "views/model.* are absent: %s\n", tree->model->warnings.why_partial);
    for (unsigned i = 0; i < tree->kind_count; i++) {
        const struct wf_kind *kind = tree->kinds[i].kind;
        struct wf_file file = file_of(tree, (struct wf_node){kind, 0});
        if (kind->explain)
            kind->explain(&file, out);
    }
}

struct wf_node wf_tree_root(void)
{
    return (struct wf_node){&wf_kind_root, 0};
}

bool wf_node_is_directory(struct wf_node node)
{
    return node.kind->children != NULL;
}

enum wf_cost wf_node_cost(struct wf_node node)
{
    return node.kind->cost;
}

static bool exists(const struct wf_tree *tree, struct wf_node node)
{
    struct wf_file file = file_of(tree, node);
    return !node.kind->exists || node.kind->exists(&file);
}

uint64_t wf_tree_inode(const struct wf_tree *tree, struct wf_node node)
{
    return (uint64_t)node.item * MAX_KINDS + kind_number(tree, node.kind) + 1;
}

uint64_t wf_tree_last_inode(const struct wf_tree *tree)
{
    uint64_t items = 1;
    for (unsigned i = 0; i < tree->kind_count; i++)
        items = wf_max(items, tree->kinds[i].item_count);
    return items * MAX_KINDS;
}

bool wf_tree_node(const struct wf_tree *tree, uint64_t inode, struct wf_node *node)
{
    uint64_t number = (inode - 1) % MAX_KINDS;
    uint64_t item = (inode - 1) / MAX_KINDS;
    if (number >= tree->kind_count || item >= tree->kinds[number].item_count)
        return false;
    *node = (struct wf_node){tree->kinds[number].kind, (uint32_t)item};
    const struct wf_paths *paths = tree->kinds[number].paths;
    return (!paths || paths->entries[item].is_folder == wf_node_is_directory(*node)) &&
           exists(tree, *node);
}

uint64_t wf_tree_cache_owner(const struct wf_tree *tree, struct wf_node node)
{
    return tree->kinds[kind_number(tree, node.kind)].cache_owner;
}

bool wf_tree_is_slow(const struct wf_tree *tree, struct wf_node file)
{
    struct wf_file own = file_of(tree, file);
    return file.kind->is_slow && file.kind->is_slow(&own);
}

struct wf_node wf_tree_parent(const struct wf_tree *tree, struct wf_node node)
{
    unsigned parent = tree->kinds[kind_number(tree, node.kind)].parent;
    const struct wf_paths *paths = paths_of(tree, node.kind);
    if (paths && node.item > 0)
        return (struct wf_node){node.kind->paths ? node.kind : tree->kinds[parent].kind,
                                paths->entries[node.item].parent};
    return (struct wf_node){tree->kinds[parent].kind, node.kind->each == WF_ONE ? node.item : 0};
}

const char *wf_tree_awaited(const struct wf_tree *tree, struct wf_node directory)
{
    for (const struct wf_kind *const *child = directory.kind->children; child && *child; child++) {
        if (!(*child)->prepare_waits)
            continue;
        struct wf_file file = file_of(tree, (struct wf_node){*child, 0});
        if ((*child)->prepare_waits(&file))
            return (*child)->name;
    }
    return NULL;
}

bool wf_tree_enter_for(const struct wf_tree *tree, struct wf_node directory, const char *name,
                       struct wf_error *error)
{
    for (const struct wf_kind *const *child = directory.kind->children; child && *child; child++) {
        bool is_needed = !(*child)->prepare_waits || !name || strcmp(name, (*child)->name) == 0;
        if (!(*child)->prepare || !is_needed)
            continue;
        struct wf_file file = file_of(tree, (struct wf_node){*child, 0});
        if (!(*child)->prepare(&file, error))
            return false;
    }
    return true;
}

bool wf_tree_enter(const struct wf_tree *tree, struct wf_node directory, struct wf_error *error)
{
    return wf_tree_enter_for(tree, directory, NULL, error);
}

static bool find_item(const struct wf_tree *tree, const struct wf_kind *kind, const char *name,
                      uint32_t *item)
{
    char shown[NAME_MAX + 1];
    struct wf_str stem = wf_str_of(name);
    if (stem.bytes > NAME_MAX || !wf_str_strip_suffix(&stem, kind->name))
        return false;
    if (kind->each == WF_EACH_NAME) {
        for (*item = 0; kind->name_at(*item) && !wf_str_is(stem, kind->name_at(*item));)
            ++*item;
        return kind->name_at(*item) != NULL;
    }
    memcpy(shown, stem.data, stem.bytes);
    shown[stem.bytes] = '\0';
    return kind->each == WF_EACH_KEY ? wf_model_find_key(tree->model, shown, item)
                                     : wf_model_find_tensor(tree->model, shown, item);
}

/* Moves `*position` on to the next of the paths that lies in the directory itself. */
static bool next_path(const struct wf_paths *paths, struct wf_node directory, uint64_t *position,
                      struct wf_node *child)
{
    for (*position = wf_max(*position, 1); *position < paths->count; ++*position) {
        *child = node_of_path(directory.kind, paths, (uint32_t)*position);
        if (paths->entries[*position].parent == directory.item)
            return true;
    }
    return false;
}

bool wf_tree_lookup(const struct wf_tree *tree, struct wf_node directory, const char *name,
                    struct wf_node *child)
{
    const struct wf_kind *const *children = directory.kind->children;
    const struct wf_paths *paths = children ? paths_of(tree, directory.kind) : NULL;
    for (uint64_t i = 0; paths && next_path(paths, directory, &i, child); i++)
        if (strcmp(paths->entries[i].name, name) == 0)
            return exists(tree, *child);
    for (size_t i = 0; !paths && children && children[i]; i++) {
        *child = (struct wf_node){children[i], directory.item};
        if (children[i]->each == WF_ONE ? strcmp(name, children[i]->name) == 0
                                        : find_item(tree, children[i], name, &child->item))
            return exists(tree, *child);
    }
    return false;
}

/* Finds the node at a position in the directory, whether or not that node exists. */
static bool child_at(const struct wf_tree *tree, struct wf_node directory, uint64_t position,
                     struct wf_node *child)
{
    const struct wf_kind *const *children = directory.kind->children;
    if (children[0]->each != WF_ONE) {
        *child = (struct wf_node){children[0], (uint32_t)position};
        return position < count_items(tree, children[0]);
    }
    for (; *children && position > 0; position--)
        children++;
    *child = (struct wf_node){*children, directory.item};
    return *children != NULL;
}

static const char *item_name(const struct wf_tree *tree, struct wf_node node)
{
    if (node.kind->each == WF_ONE)
        return "";
    if (node.kind->each == WF_EACH_NAME)
        return node.kind->name_at(node.item);
    return node.kind->each == WF_EACH_KEY ? tree->model->keys[node.item]->name.shown
                                          : tree->model->tensors[node.item]->name.shown;
}

bool wf_tree_list(const struct wf_tree *tree, struct wf_node directory, uint64_t *position,
                  struct wf_entry *entry)
{
    const struct wf_paths *paths = paths_of(tree, directory.kind);
    while (paths ? next_path(paths, directory, position, &entry->node)
                 : child_at(tree, directory, *position, &entry->node)) {
        ++*position;
        if (!exists(tree, entry->node))
            continue;
        /* Even the longest name leaves room for a duplicate's "~N" and for any suffix. */
        if (paths)
            stpcpy(entry->name, paths->entries[entry->node.item].name);
        else
            stpcpy(stpcpy(entry->name, item_name(tree, entry->node)), entry->node.kind->name);
        return true;
    }
    return false;
}

uint64_t wf_tree_count_subdirectories(const struct wf_tree *tree, struct wf_node directory)
{
    uint64_t count = 0;
    const struct wf_paths *paths = paths_of(tree, directory.kind);
    struct wf_node below;
    for (uint64_t i = 0; paths && next_path(paths, directory, &i, &below); i++)
        count += wf_node_is_directory(below);
    for (const struct wf_kind *const *child = directory.kind->children; *child; child++)
        if ((*child)->children && exists(tree, (struct wf_node){*child, directory.item}))
            count += count_items(tree, *child);
    return count;
}

static bool find_size(const struct wf_kind *kind, const struct wf_file *file, uint64_t *bytes,
                      struct wf_error *error)
{
    *bytes = 0;
    if (kind->render)
        return wf_text_size(file, kind->render, bytes, error);
    return kind->children || kind->size(file, bytes, error);
}

bool wf_tree_size(struct wf_tree *tree, struct wf_node node, uint64_t *bytes,
                  struct wf_error *error)
{
    struct wf_file file = file_of(tree, node);
    return find_size(node.kind, &file, bytes, error);
}

bool wf_tree_size_waits(const struct wf_tree *tree, struct wf_node node)
{
    if (!node.kind->size_waits)
        return false;
    struct wf_file file = file_of(tree, node);
    return node.kind->size_waits(&file);
}

bool wf_tree_size_if_cheap(struct wf_tree *tree, struct wf_node node, uint64_t *bytes)
{
    struct wf_error ignored;
    struct wf_file file = file_of(tree, node);
    file.is_listed = true;
    return find_size(node.kind, &file, bytes, &ignored);
}

/* Makes a change to any one file soon fail the whole model. It never waits for a disk. */
static bool check_for_changes(struct wf_tree *tree, struct wf_error *error)
{
    const struct wf_model *model = tree->model;
    if (model->source_count <= FEW_SOURCES)
        return wf_model_check(model, WF_CHECK_KNOWN, error);
    if (wf_now() < tree->next_full_check) /* Every source reports a known change in any other. */
        return wf_source_check(model->sources[0], WF_CHECK_KNOWN, error);
    if (!wf_model_check(model, WF_CHECK_KNOWN, error))
        return false;
    tree->next_full_check =
        wf_now() + (uint64_t)(model->source_count - FEW_SOURCES) * NANOSECONDS_PER_SOURCE;
    return true;
}

static bool is_about_tensor(const struct wf_tree *tree, struct wf_node node)
{
    return tree->kinds[kind_number(tree, node.kind)].items == WF_EACH_TENSOR;
}

bool wf_tree_check(struct wf_tree *tree, struct wf_node file, const struct wf_decoder *decoder,
                   struct wf_error *error)
{
    struct wf_file own = file_of(tree, file);
    bool needs_all = file.kind->cost != WF_COST_TEXT && !is_about_tensor(tree, file);
    return (needs_all ? wf_model_check(tree->model, WF_CHECK_FULLY, error)
                      : check_for_changes(tree, error)) &&
           (!file.kind->check || file.kind->check(&own, decoder, error));
}

bool wf_tree_check_unchanged(struct wf_tree *tree, struct wf_node file, struct wf_error *error)
{
    if (file.kind->cost != WF_COST_TEXT && is_about_tensor(tree, file))
        return wf_tensor_check(tree->model->tensors[file.item], error);
    return check_for_changes(tree, error);
}

bool wf_tree_read(struct wf_tree *tree, struct wf_node file, struct wf_read *read,
                  struct wf_error *error)
{
    uint64_t size;
    if (!wf_tree_check_unchanged(tree, file, error) || !wf_tree_size(tree, file, &size, error))
        return false;
    read->bytes = (size_t)wf_min(read->bytes, size - wf_min(read->offset, size));
    if (read->bytes == 0)
        return true;
    struct wf_file own = file_of(tree, file);
    struct wf_read range = *read;
    return file.kind->render ? wf_text_read(&own, file.kind->render, &range, error)
                             : file.kind->read(&own, &range, error);
}

void wf_tree_leave(struct wf_tree *tree, struct wf_node file)
{
    struct wf_file own = file_of(tree, file);
    if (file.kind->leave)
        file.kind->leave(&own);
}
