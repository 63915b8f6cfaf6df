#include "core/remote/hub_address.h"

#include "core/base/text.h"
#include "core/remote/url.h"

#include <fnmatch.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define MAX_QUANT_DEPTH 4

/* The text must be followed by NUL, or by another character that is not allowed in names. */
static bool take_name(struct wf_str *text)
{
    size_t bytes = (size_t)wf_min(strspn(text->data, NAME_CHARACTERS), text->bytes);
    bool is_valid = bytes > 0 && text->data[0] != '.';
    *text = wf_str_from(*text, bytes);
    return is_valid;
}

/* A revision ends at a slash, except for the slashes within refs/pr/N and refs/convert/NAME. */
static const char *take_revision(struct wf_env *env, struct wf_str *rest)
{
    const char *start = rest->data;
    (void)(wf_str_strip_prefix(rest, "refs/pr/") || wf_str_strip_prefix(rest, "refs/convert/"));
    struct wf_str last = wf_str_take_until(rest, '/');
    struct wf_str revision = {start, (size_t)(last.data - start) + last.bytes};
    return wf_env_checked(env, wf_url_decode(env->arena, revision, ""));
}

static const char *take_type(struct wf_str *rest)
{
    static const char *const types[] = {"models", "datasets", "spaces", "kernels", "buckets"};
    struct wf_str after = *rest;
    struct wf_str first = wf_str_take_until(&after, '/');
    for (size_t i = 0; i < WF_COUNT(types); i++)
        if (wf_str_is(first, types[i])) {
            *rest = after;
            return types[i];
        }
    return "models";
}

static bool take_view(struct wf_str *rest)
{
    return wf_str_strip_prefix(rest, "/tree/") || wf_str_strip_prefix(rest, "/blob/") ||
           wf_str_strip_prefix(rest, "/resolve/") || wf_str_strip_prefix(rest, "/raw/") ||
           wf_str_strip_prefix(rest, "/blame/");
}

bool wf_hub_address_parse(struct wf_env *env, const char *url, struct wf_hub_address *address)
{
    bool is_page = !wf_str_starts_with_any_case(wf_str_of(url), "hf://");
    struct wf_str rest = is_page ? wf_url_split(url).path : wf_str_of(url + strlen("hf:/"));
    *address = (struct wf_hub_address){"", "", "", "", ""};
    wf_str_strip_prefix(&rest, "/");
    address->type = take_type(&rest);

    const char *start = rest.data;
    bool ok = take_name(&rest) && wf_str_strip_prefix(&rest, "/") && take_name(&rest);
    address->repository = wf_env_copy(env, (struct wf_str){start, (size_t)(rest.data - start)});

    const char *colon = memrchr(rest.data, ':', rest.bytes);
    struct wf_str quant = {colon ? colon + 1 : "",
                           colon ? rest.bytes - (size_t)(colon + 1 - rest.data) : 0};
    if (quant.bytes > 0 && strspn(quant.data, NAME_CHARACTERS) >= quant.bytes &&
        *rest.data != '/') {
        address->quant = wf_env_copy(env, quant);
        rest.bytes -= quant.bytes + 1;
    }
    bool has_marker = is_page ? take_view(&rest) : wf_str_strip_prefix(&rest, "@");
    if (has_marker && wf_hub_address_is_bucket(address)) {
        if (!is_page)
            return wf_fail(env->error, "a bucket has no revisions; leave out the @");
    } else if (has_marker) {
        address->revision = take_revision(env, &rest);
        ok = ok && *address->revision && *address->revision != '.' &&
             !strstr(address->revision, "..") && !strchr(address->revision, '?');
    } else {
        ok = ok && (rest.bytes == 0 || wf_str_strip_prefix(&rest, "/")) &&
             (!is_page || rest.bytes == 0);
    }
    while (wf_str_strip_suffix(&rest, "/"))
        continue;
    address->path =
        is_page ? wf_env_checked(env, wf_url_decode(env->arena, rest, "")) : wf_env_copy(env, rest);
    return !env->failed &&
           (ok ||
            wf_fail(env->error, "expected hf://ORG/NAME[@REV][/PATH or :QUANT], or the page of a "
                                "repository or of a file in it"));
}

/* Matches whole words, and "_" does not end one. So Q4_K is not in Q4_K_M, nor F16 in BF16. */
static bool has_word(const char *name, const char *word)
{
    size_t bytes = strlen(word);
    for (const char *at = name; *at; at++)
        if ((at == name || !wf_is_letter_or_digit(at[-1])) &&
            wf_str_starts_with_any_case(wf_str_of(at), word) && at[bytes] != '_' &&
            !wf_is_letter_or_digit(at[bytes]))
            return true;
    return false;
}

static bool is_like(const char *name, const char *pattern)
{
    return wf_glob_matches(pattern, name, FNM_CASEFOLD);
}

/* Of a split model, only the first part counts. */
static bool is_gguf_model(const char *name)
{
    /* These mark draft models. As in llama.cpp, "MTP-" in capitals is part of a model's name. */
    static const char *const drafts[] = {"mtp-", "dflash-", "eagle3-", "dspark-"};
    for (size_t i = 0; i < WF_COUNT(drafts); i++)
        if (strstr(name, drafts[i]))
            return false;
    return is_like(name, "*.gguf") && !is_like(name, "*mmproj*") && !is_like(name, "imatrix*") &&
           !is_like(name, "*[-._]imatrix.gguf") &&
           (!is_like(name, "*[0-9]-of-[0-9]*") || is_like(name, "*-00001-of-*"));
}

struct quant_search {
    struct wf_env *env;
    struct wf_store *store;
    const char *quant;
    size_t root_bytes;
    struct wf_name_list all;
    struct wf_name_list matches;
    const char *match;
};

static bool search_folder(struct quant_search *search, const char *folder, unsigned depth)
{
    struct wf_store *store = search->store;
    struct wf_error *error = search->env->error;
    struct wf_buffer names = {0};
    bool ok =
        store->ops->list(store, folder, &names, error) && (!names.failed || wf_fail_memory(error));
    for (size_t at = 0; ok && at < names.bytes; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        const char *path = wf_env_printf(search->env, "%s/%s", folder, name);
        enum wf_path_kind kind;
        ok = !search->env->failed && store->ops->stat(store, path, &kind, error);
        if (!ok || *name == '.')
            continue;
        if (kind == WF_PATH_FOLDER && depth < MAX_QUANT_DEPTH)
            ok = search_folder(search, path, depth + 1);
        if (kind != WF_PATH_FILE || !is_gguf_model(name))
            continue;
        wf_name_list_add(&search->all, path + search->root_bytes + 1);
        if (has_word(path + search->root_bytes + 1, search->quant)) {
            wf_name_list_add(&search->matches, path + search->root_bytes + 1);
            search->match = path;
        }
    }
    wf_buffer_free(&names);
    return ok;
}

const char *wf_hub_find_quant(struct wf_env *env, struct wf_store *store, const char *folder,
                              const char *quant)
{
    struct quant_search search = {env, store, quant, .root_bytes = strlen(folder)};
    if (!search_folder(&search, folder, 0))
        return NULL;
    if (search.matches.count == 1)
        return search.match;
    if (search.matches.count > 1)
        wf_error_set(env->error, "several files have the tag %s; name one of %s", quant,
                     search.matches.text);
    else if (search.all.count > 0)
        wf_error_set(env->error, "no GGUF has the tag %s; choose among %s", quant, search.all.text);
    else
        wf_error_set(env->error, "there is no GGUF here; leave out :%s", quant);
    return NULL;
}
