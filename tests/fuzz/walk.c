#include "tests/fuzz/walk.h"

#include "core/base/utf8.h"
#include "fs/tree/tree.h"
#include "tests/fuzz/reopen.h"

/* A tiny file may describe a huge model, through strides of 0 or tensors that share their bytes. */
#define MAX_ENTRIES 48
#define MAX_PASS_ELEMENTS (UINT64_C(1) << 18)
#define MAX_REOPENED_BYTES WF_MIB
#define END_BYTES 1500
#define CACHE_BYTES (256 * WF_KIB)

struct walk {
    struct wf_tree *tree;
    const struct wf_decoder *decoder;
    bool affords_passes;
    bool paints;
};

void require_clean_error(const struct wf_error *error)
{
    REQUIRE(error->code != 0 && error->text[0] != '\0');
    for (struct wf_str rest = wf_str_of(error->text); rest.bytes > 0;)
        REQUIRE(wf_utf8_take(&rest).class == WF_CHAR_PRINTABLE);
}

/* Reads into a block of exactly that size, so that AddressSanitizer sees a write past it. */
static char *read_range(struct walk *walk, struct wf_node file, uint64_t offset, size_t bytes)
{
    char *out = malloc(bytes);
    REQUIRE(out);
    struct wf_error error;
    struct wf_read read = {offset, bytes, out, walk->decoder};
    if (!wf_tree_read(walk->tree, file, &read, &error)) {
        require_clean_error(&error);
        free(out);
        return NULL;
    }
    REQUIRE(read.bytes == bytes);
    return out;
}

/* Whether byte `at` may belong to an f32 or BF16 NaN, whose bits may differ between reads. */
static bool may_be_in_nan(const char *data, size_t bytes, size_t at)
{
    for (size_t top = at / 2 * 2; top <= at / 4 * 4 + 2 && top + 2 <= bytes; top += 2)
        if ((wf_load_u16(data + top) & 0x7F80) == 0x7F80)
            return true;
    return false;
}

static void visit_file(struct walk *walk, struct wf_node file)
{
    struct wf_error error;
    uint64_t file_bytes;
    REQUIRE(wf_tree_size(walk->tree, file, &file_bytes, &error));
    REQUIRE(file_bytes <= INT64_MAX);
    if (!wf_tree_check(walk->tree, file, walk->decoder, &error)) {
        require_clean_error(&error);
        return;
    }
    if (file_bytes == 0 || (wf_node_cost(file) >= WF_COST_PASS && !walk->affords_passes))
        return;

    /* The ends are odd ranges, and where they overlap they must agree. */
    size_t head_bytes = (size_t)wf_min(file_bytes, END_BYTES);
    size_t tail_bytes = (size_t)wf_min(file_bytes / 2 + 1, END_BYTES - 1);
    uint64_t tail_offset = file_bytes - tail_bytes;
    char *head = read_range(walk, file, 0, head_bytes);
    char *tail = read_range(walk, file, tail_offset, tail_bytes);
    if (head && tail && tail_offset < head_bytes &&
        memcmp(head + tail_offset, tail, head_bytes - (size_t)tail_offset) != 0)
        for (size_t at = (size_t)tail_offset; at < head_bytes; at++)
            REQUIRE(head[at] == tail[at - tail_offset] || may_be_in_nan(head, head_bytes, at));
    free(head);
    free(tail);
}

static void require_same_node(struct wf_node a, struct wf_node b)
{
    REQUIRE(a.kind == b.kind && a.item == b.item);
}

static void visit_directory(struct walk *walk, struct wf_node directory)
{
    struct wf_entry entry;
    uint64_t position = 0;
    REQUIRE(wf_tree_enter(walk->tree, directory, &(struct wf_error){0}));
    for (int i = 0; i < MAX_ENTRIES && wf_tree_list(walk->tree, directory, &position, &entry);
         i++) {
        REQUIRE(entry.name[0] != '\0' && entry.name[0] != '.' && !strchr(entry.name, '/'));
        struct wf_node found;
        REQUIRE(wf_tree_lookup(walk->tree, directory, entry.name, &found));
        require_same_node(found, entry.node);
        REQUIRE(wf_tree_node(walk->tree, wf_tree_inode(walk->tree, entry.node), &found));
        require_same_node(found, entry.node);
        require_same_node(wf_tree_parent(walk->tree, entry.node), directory);

        if (wf_node_is_directory(entry.node))
            visit_directory(walk, entry.node);
        else if (walk->paints || !wf_str_ends_with(wf_str_of(entry.name), ".png"))
            visit_file(walk, entry.node);
    }
}

static void reopen_views(struct walk *walk, const struct wf_model *model)
{
    static const char *const names[] = {"model.gguf", "model.f32.safetensors",
                                        "model.bf16.safetensors"};
    struct wf_node views;
    REQUIRE(wf_tree_lookup(walk->tree, wf_tree_root(), "views", &views));
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        struct wf_node file;
        struct wf_error error;
        uint64_t bytes;
        if (!wf_tree_lookup(walk->tree, views, names[i], &file))
            continue;
        REQUIRE(wf_tree_size(walk->tree, file, &bytes, &error));
        char *view = bytes <= MAX_REOPENED_BYTES ? read_range(walk, file, 0, (size_t)bytes) : NULL;
        if (view)
            require_same_model(walk->decoder, model, (struct wf_str){view, (size_t)bytes});
        free(view);
    }
}

static bool affords_passes(const struct wf_model *model)
{
    uint64_t elements = 0;
    for (uint32_t i = 0; i < model->tensor_count && elements <= MAX_PASS_ELEMENTS; i++)
        elements += model->tensors[i]->elements;
    return elements <= MAX_PASS_ELEMENTS;
}

static struct wf_context *new_context(void)
{
    struct wf_context_options options = {CACHE_BYTES, .threads = 1, .simd = wf_simd_best(),
                                         .connections = 2, .timeout = 5 * WF_MILLISECOND};
    struct wf_context *context = wf_context_new(&options, &(struct wf_error){0});
    REQUIRE(context);
    return context;
}

struct wf_context *shared_context(void)
{
    static struct wf_context *context;
    if (!context)
        context = new_context();
    return context;
}

void walk_model(const struct wf_model *model, bool paints)
{
    struct wf_error error;
    struct wf_context *context = new_context();
    struct walk walk = {wf_tree_open(context, model, &error), &context->decoder,
                        affords_passes(model), paints};
    if (walk.tree) {
        visit_directory(&walk, wf_tree_root());
        reopen_views(&walk, model);
    } else {
        require_clean_error(&error);
    }
    wf_tree_close(walk.tree);
    wf_context_free(context);
}
