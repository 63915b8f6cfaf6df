#include "core/open/context.h"

#include "core/analysis/pass.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

struct wf_context_options wf_context_defaults(void)
{
    return (struct wf_context_options){.cache_bytes = 64 * WF_MIB,
                                       .simd = wf_simd_best(),
                                       .connections = 64,
                                       .timeout = 30 * WF_SECOND};
}

static unsigned count_processors(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN); /* there are more than a cpu_set_t can hold */
    return online > 0 ? (unsigned)online : 1;
}

struct wf_context *wf_context_new(const struct wf_context_options *options, struct wf_error *error)
{
    struct wf_context *context = wf_alloc(sizeof *context, error);
    if (!context)
        return NULL;
    context->decoder.simd = options->simd;
    context->decoder.threads = options->threads ? options->threads : count_processors();
    wf_watcher_init(&context->watcher);
    wf_remote_init(&context->remote, options->cache_bytes, options->connections, options->timeout);
    context->stores =
        (struct wf_store_runtime){&context->watcher, &context->remote, options->on_local_file};
    if ((context->decoder.cache = wf_cache_new(options->cache_bytes, error)) &&
        (context->pool = wf_pool_new(&context->decoder, error)))
        return context;
    wf_context_free(context);
    return NULL;
}

void wf_context_free(struct wf_context *context)
{
    if (!context)
        return;
    wf_pool_free(context->pool);
    wf_cache_free(context->decoder.cache);
    wf_remote_destroy(&context->remote);
    wf_watcher_destroy(&context->watcher);
    free(context);
}

void wf_context_stop_threads(struct wf_context *context)
{
    wf_pool_stop(context->pool);
    wf_remote_stop_threads(&context->remote);
}
