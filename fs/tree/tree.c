/* Walking the tree. It is all derived from the kinds, starting at wf_kind_root. */
#include "fs/tree/kind.h"
#include "fs/tree/views/views.h"

#include <assert.h>
#include <stdlib.h>

static void number_kinds(struct wf_tree *tree, const struct wf_kind *kind, unsigned parent)
{
    assert(tree->kind_count < WF_MAX_KINDS);
    unsigned number = tree->kind_count++;
    tree->kinds[number].kind = kind;
    tree->kinds[number].parent = parent;
    tree->kinds[number].items = kind->each != WF_ONE ? kind->each : tree->kinds[parent].items;
    for (size_t i = 0; kind->children && kind->children[i]; i++)
        number_kinds(tree, kind->children[i], number);
}

struct wf_tree *wf_tree_open(const struct wf_model *model, const struct wf_decoder *decoder,
                             struct wf_error *error)
{
    struct wf_tree *tree = calloc(1, sizeof *tree);
    if (tree) {
        tree->model = model;
        tree->decoder = decoder;
        tree->texts = wf_texts_new();
        wf_buffer_add(&tree->warnings, model->warnings.data, model->warnings.bytes);
        number_kinds(tree, &wf_kind_root, 0);
    }
    if (!tree || !tree->texts || tree->warnings.failed)
        wf_error_set_memory(error);
    else if (wf_views_open(tree, error))
        return tree;
    wf_tree_close(tree);
    return NULL;
}

void wf_tree_close(struct wf_tree *tree)
{
    if (!tree)
        return;
    wf_views_close(tree->views);
    wf_texts_free(tree->texts);
    wf_buffer_free(&tree->warnings);
    free(tree);
}

struct wf_str wf_tree_warnings(const struct wf_tree *tree)
{
    return (struct wf_str){tree->warnings.data, tree->warnings.bytes};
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

static unsigned kind_number(const struct wf_tree *tree, const struct wf_kind *kind)
{
    unsigned number = 0;
    while (tree->kinds[number].kind != kind)
        number++;
    return number;
}

static uint32_t count_items(const struct wf_tree *tree, enum wf_each each)
{
    if (each == WF_ONE)
        return 1;
    return each == WF_EACH_KEY ? tree->model->key_count : tree->model->tensor_count;
}

static bool exists(const struct wf_tree *tree, struct wf_node node)
{
    return !node.kind->exists || node.kind->exists(tree, node.item);
}

uint64_t wf_tree_inode(const struct wf_tree *tree, struct wf_node node)
{
    return (uint64_t)node.item * WF_MAX_KINDS + kind_number(tree, node.kind) + 1;
}

bool wf_tree_node(const struct wf_tree *tree, uint64_t inode, struct wf_node *node)
{
    uint64_t number = (inode - 1) % WF_MAX_KINDS;
    uint64_t item = (inode - 1) / WF_MAX_KINDS;
    if (number >= tree->kind_count || item >= count_items(tree, tree->kinds[number].items))
        return false;
    *node = (struct wf_node){tree->kinds[number].kind, (uint32_t)item};
    return exists(tree, *node);
}

struct wf_node wf_tree_parent(const struct wf_tree *tree, struct wf_node node)
{
    unsigned parent = tree->kinds[kind_number(tree, node.kind)].parent;
    return (struct wf_node){tree->kinds[parent].kind, node.kind->each == WF_ONE ? node.item : 0};
}

static bool find_item(const struct wf_tree *tree, const struct wf_kind *kind, const char *name,
                      uint32_t *item)
{
    char shown[NAME_MAX + 1];
    struct wf_str stem = wf_str_of(name);
    if (stem.bytes > NAME_MAX || !wf_str_strip_suffix(&stem, kind->name))
        return false;
    memcpy(shown, stem.data, stem.bytes);
    shown[stem.bytes] = '\0';
    return kind->each == WF_EACH_KEY ? wf_model_find_key(tree->model, shown, item)
                                     : wf_model_find_tensor(tree->model, shown, item);
}

bool wf_tree_lookup(const struct wf_tree *tree, struct wf_node directory, const char *name,
                    struct wf_node *child)
{
    const struct wf_kind *const *children = directory.kind->children;
    for (size_t i = 0; children && children[i]; i++) {
        *child = (struct wf_node){children[i], directory.item};
        if (children[i]->each == WF_ONE ? strcmp(name, children[i]->name) == 0
                                        : find_item(tree, children[i], name, &child->item))
            return exists(tree, *child);
    }
    return false;
}

/* What would be at that position of the directory, whether or not it exists. */
static bool child_at(const struct wf_tree *tree, struct wf_node directory, uint64_t position,
                     struct wf_node *child)
{
    const struct wf_kind *const *children = directory.kind->children;
    if (children[0]->each != WF_ONE) {
        *child = (struct wf_node){children[0], (uint32_t)position};
        return position < count_items(tree, children[0]->each);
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
    return node.kind->each == WF_EACH_KEY ? tree->model->keys[node.item]->name.shown
                                          : tree->model->tensors[node.item]->name.shown;
}

bool wf_tree_list(const struct wf_tree *tree, struct wf_node directory, uint64_t *position,
                  struct wf_entry *entry)
{
    while (child_at(tree, directory, *position, &entry->node)) {
        ++*position;
        if (!exists(tree, entry->node))
            continue;
        /* The longest name leaves room for "~" with a count, and for any suffix. */
        stpcpy(stpcpy(entry->name, item_name(tree, entry->node)), entry->node.kind->name);
        return true;
    }
    return false;
}

uint64_t wf_tree_count_subdirectories(const struct wf_tree *tree, struct wf_node directory)
{
    uint64_t count = 0;
    for (const struct wf_kind *const *child = directory.kind->children; *child; child++)
        if ((*child)->children)
            count += count_items(tree, (*child)->each);
    return count;
}

bool wf_tree_size(struct wf_tree *tree, struct wf_node node, uint64_t *bytes,
                  struct wf_error *error)
{
    *bytes = 0;
    if (node.kind->render)
        return wf_text_size(tree, node.kind->render, node.item, bytes, error);
    return wf_node_is_directory(node) || node.kind->size(tree, node.item, bytes, error);
}

bool wf_tree_check(struct wf_tree *tree, struct wf_node file, struct wf_error *error)
{
    return wf_model_check(tree->model, WF_CHECK_FULLY, error) &&
           (!file.kind->check || file.kind->check(tree, file.item, error));
}

bool wf_tree_check_unchanged(const struct wf_tree *tree, struct wf_node file,
                             struct wf_error *error)
{
    /* A model may have hundreds of files, too many to examine for each read of one tensor. */
    if (tree->kinds[kind_number(tree, file.kind)].items == WF_EACH_TENSOR)
        return wf_source_check(tree->model->tensors[file.item]->source, WF_CHECK_FULLY, error);
    return wf_model_check(tree->model, WF_CHECK_FULLY, error);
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
    if (file.kind->render)
        return wf_text_read(tree, file.kind->render, file.item, read, error);
    return file.kind->read(tree, file.item, read, error);
}

void wf_tree_leave(struct wf_tree *tree, struct wf_node file)
{
    if (file.kind->leave)
        file.kind->leave(tree);
}
