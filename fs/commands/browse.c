/* `weightfs ls` and `weightfs cat`: the tree with no mount. */
#include "fs/commands/command.h"
#include "fs/terminal/log.h"
#include "fs/terminal/output.h"
#include "fs/terminal/progress.h"
#include "fs/tree/copy.h"
#include "fs/tree/path.h"

#include <inttypes.h>
#include <unistd.h>

static bool list_entry(struct wf_tree *tree, const struct wf_entry *entry, bool is_long,
                       struct wf_buffer *out)
{
    if (is_long) {
        struct wf_error error;
        uint64_t bytes;
        if (!wf_tree_size(tree, entry->node, &bytes, &error))
            return wf_log_error(&error);
        wf_buffer_printf(out, "%c %14" PRIu64 " ", wf_node_is_directory(entry->node) ? 'd' : '-',
                         bytes);
    }
    wf_buffer_printf(out, "%s\n", entry->name);
    return wf_output_if_full(out);
}

static bool list(struct wf_tree *tree, const char *path, bool is_long)
{
    struct wf_entry target;
    struct wf_error error;
    if (!wf_tree_resolve(tree, path, &target, &error))
        return wf_log_error(&error);

    struct wf_buffer out = {0};
    bool ok = true;
    if (wf_node_is_directory(target.node)) {
        struct wf_entry entry;
        for (uint64_t position = 0; ok && wf_tree_list(tree, target.node, &position, &entry);)
            ok = list_entry(tree, &entry, is_long, &out);
    } else {
        ok = list_entry(tree, &target, is_long, &out);
    }
    ok = ok && wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}

int wf_command_ls(const struct wf_options *options)
{
    const char *path = options->operand_count > 1 ? options->operands[1] : "";
    struct wf_opened opened;
    bool ok = wf_opened_load(&opened, options->operands[0], options) &&
              list(opened.tree, path, options->flags & WF_FLAG_LONG);
    wf_opened_close(&opened);
    return ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
}

static bool print_piece(void *context, struct wf_read piece, uint64_t total, struct wf_error *error)
{
    (void)context;
    /* From here on, the output itself shows progress. */
    if (piece.offset == 0 && isatty(STDOUT_FILENO))
        wf_progress_end();
    wf_progress_set((double)(piece.offset + piece.bytes) / (double)total);
    return wf_output_bytes(piece.out, piece.bytes, error);
}

bool wf_output_file(const struct wf_opened *opened, const char *path)
{
    struct wf_entry file;
    struct wf_error error;
    if (!wf_tree_resolve(opened->tree, path, &file, &error))
        return wf_log_error(&error);
    if (wf_node_is_directory(file.node)) {
        wf_log("%s: is a directory; `weightfs ls` lists it", path);
        return false;
    }
    wf_progress_begin(&opened->context->remote.traffic, "reading",
                      wf_tree_is_slow(opened->tree, file.node));
    bool ok =
        wf_tree_copy(opened->tree, file.node, &opened->context->decoder, print_piece, NULL, &error);
    wf_progress_end();
    return ok || wf_log_error(&error);
}

int wf_command_cat(const struct wf_options *options)
{
    struct wf_opened opened;
    bool ok = wf_opened_load(&opened, options->operands[0], options);
    for (int i = 1; opened.tree && i < options->operand_count; i++)
        if (!wf_output_file(&opened, options->operands[i]))
            ok = false;
    wf_opened_close(&opened);
    return ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
}
