#include "fs/commands/command.h"

#include "core/open/derivations.h"
#include "fs/terminal/log.h"
#include "fs/terminal/progress.h"

#include <sched.h>
#include <unistd.h>

#define MAX_LOGGED_WARNINGS 20

static unsigned count_processors(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN); /* more than the set can hold */
    return online > 0 ? (unsigned)online : 1;
}

void wf_log_warnings(struct wf_str lines)
{
    size_t count = 0;
    while (lines.bytes > 0) {
        size_t bytes = (size_t)((const char *)memchr(lines.data, '\n', lines.bytes) - lines.data);
        if (++count <= MAX_LOGGED_WARNINGS)
            wf_log("warning: %.*s", (int)bytes, lines.data);
        lines = (struct wf_str){lines.data + bytes + 1, lines.bytes - bytes - 1};
    }
    if (count > MAX_LOGGED_WARNINGS)
        wf_log("warning: %zu more are in warnings.txt", count - MAX_LOGGED_WARNINGS);
}

bool wf_decoder_init(struct wf_decoder *decoder, const struct wf_options *options,
                     struct wf_error *error)
{
    *decoder = (struct wf_decoder){
        .simd = options->simd,
        .cache = wf_cache_new(options->cache_bytes, error),
        .threads = options->threads ? options->threads : count_processors(),
    };
    return decoder->cache != NULL;
}

bool wf_opened_load(struct wf_opened *opened, const char *path, const struct wf_options *options)
{
    struct wf_error error;
    wf_progress_begin("opening", false);
    struct wf_model *stored = wf_model_open(path, &options->open, &error);
    *opened = (struct wf_opened){.model = wf_apply_derivations(stored, &options->open, &error)};
    wf_progress_end();
    if (opened->model && wf_decoder_init(&opened->decoder, options, &error))
        opened->tree = wf_tree_open(opened->model, &opened->decoder, &error);
    if (!opened->tree)
        return wf_log_error(&error);
    wf_log_warnings(wf_tree_warnings(opened->tree));
    return true;
}

void wf_opened_close(struct wf_opened *opened)
{
    wf_tree_close(opened->tree);
    wf_cache_free(opened->decoder.cache);
    wf_model_close(opened->model);
}
