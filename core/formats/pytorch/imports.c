#include "core/formats/pytorch/imports.h"

#include "core/base/escape.h"
#include "core/formats/pytorch/known_globals.h"

#include <inttypes.h>

/* A longer module or name is cut. No known global is that long, so it still gets its warning. */
#define MAX_PART_BYTES 255
#define MAX_ALL_NAME_BYTES (16 * WF_MIB)

static struct wf_str name_of(const struct wf_import *import)
{
    return (struct wf_str){import->name, import->bytes};
}

static struct wf_import *add(struct wf_imports *imports, struct wf_str name, struct wf_error *error)
{
    imports->name_bytes += name.bytes;
    if (imports->name_bytes > MAX_ALL_NAME_BYTES) {
        wf_error_set(error, "the names of the pickle's globals pass the limit of 16 MiB");
        return NULL;
    }
    struct wf_import *import = wf_arena_alloc(&imports->arena, 1, sizeof *import + name.bytes);
    if (import) {
        import->bytes = (uint32_t)name.bytes;
        memcpy(import->name, name.data, name.bytes);
    }
    if (!import || !wf_map_put(&imports->by_name, name_of(import), import)) {
        wf_error_set_memory(error);
        return NULL;
    }
    *(imports->last ? &imports->last->next : &imports->first) = import;
    return imports->last = import;
}

bool wf_imports_add(struct wf_imports *imports, struct wf_str module, struct wf_str name,
                    struct wf_py *global, struct wf_error *error)
{
    char text[2 * MAX_PART_BYTES + 1];
    name.bytes = (size_t)wf_min(name.bytes, MAX_PART_BYTES);
    char *end = mempcpy(text, module.data, (size_t)wf_min(module.bytes, MAX_PART_BYTES));
    *end++ = '.';
    end = mempcpy(end, name.data, name.bytes);
    struct wf_str whole = {text, (size_t)(end - text)};

    struct wf_import *import = wf_map_get(&imports->by_name, whole);
    if (!import && !(import = add(imports, whole, error)))
        return false;
    /* A name with dots can reach into any module, so its own module says nothing about it. */
    import->may_get_payload |= memchr(name.data, '.', name.bytes) != NULL;
    *global = (struct wf_py){WF_PY_GLOBAL, import->bytes, .text = import->name};
    return true;
}

static struct wf_import *import_of(struct wf_py value)
{
    /* The older format names the class of a module in a persistent id. */
    if (value.kind == WF_PY_PERSISTENT && value.count > 1)
        value = value.items[1];
    return value.kind == WF_PY_GLOBAL
               ? (struct wf_import *)(void *)(value.text - offsetof(struct wf_import, name))
               : NULL;
}

void wf_import_mark_read(struct wf_py value)
{
    struct wf_import *import = import_of(value);
    if (import)
        import->is_read = true;
}

void wf_import_mark_may_get_payload(struct wf_py value)
{
    struct wf_import *import = import_of(value);
    if (import)
        import->may_get_payload = true;
}

void wf_imports_allow(struct wf_imports *imports, const char *words)
{
    for (struct wf_str rest = wf_str_of(words); rest.bytes > 0;) {
        struct wf_import *import = wf_map_get(&imports->by_name, wf_str_take_until(&rest, ' '));
        if (import)
            import->is_allowed = true;
    }
}

/*
 * Any call can be given the state of a module, so being read is not enough. The class must also be
 * made as pickle makes a plain object, with no arguments, and come from where such classes do.
 */
static bool is_expected(const struct wf_import *import)
{
    return import->is_allowed || wf_global_is_known(name_of(import)) ||
           (import->is_read && !import->may_get_payload && !wf_global_is_pythons(name_of(import)));
}

static void report(const struct wf_imports *imports, struct wf_model *model)
{
    const char *path = model->sources[0]->path;
    model->has_pickles |= imports->has_pickles;
    for (const struct wf_import *import = imports->first; import; import = import->next) {
        wf_escape_line(&model->imports, name_of(import));
        wf_buffer_add_char(&model->imports, '\n');
        if (!is_expected(import))
            wf_model_warn(model, path, "a pickle names %s: " WF_MAY_RUN " it",
                          WF_ESCAPED(name_of(import)));
    }
    if (imports->extensions > 0)
        wf_model_warn(model, path,
                      "a pickle names a global only by its extension code, %" PRIu64
                      "%s: " WF_MAY_RUN " it",
                      imports->first_extension, imports->extensions > 1 ? " (and more)" : "");
}

/* Damage does not make a file harmless, because unpickling runs all that comes before it. */
static void add_to_error(const struct wf_imports *imports, struct wf_error *error)
{
    const struct wf_import *import = imports->first;
    while (import && (!import->may_get_payload || is_expected(import)))
        import = import->next;
    if (!import)
        return;
    struct wf_error cause = *error;
    wf_error_set(error, "%s; also, a pickle names %s: " WF_MAY_RUN " it", cause.text,
                 WF_ESCAPED(name_of(import)));
    error->code = cause.code;
}

bool wf_imports_end(struct wf_imports *imports, struct wf_model *model, bool ok,
                    struct wf_error *error)
{
    if (ok)
        report(imports, model);
    else if (error->code != ENOMEM)
        add_to_error(imports, error);
    wf_imports_free(imports);
    return ok;
}

void wf_imports_free(struct wf_imports *imports)
{
    wf_map_free(&imports->by_name);
    wf_arena_free(&imports->arena);
}
