#include "fs/tree/text.h"

#include "core/base/map.h"

#include <pthread.h>
#include <stdlib.h>

/* A read starts rendering at the last bookmark before its range. Shorter texts have none. */
#define BOOKMARK_SPACING (16 * WF_KIB)

/* A fragment this long, such as a whole tokenizer in one string, is kept and not rendered again. */
#define KEPT_FRAGMENT_BYTES (256 * WF_KIB)

/* A listing gives up on the size of a text that is longer than this. */
#define LISTED_BYTES WF_KIB

struct bookmark {
    uint64_t offset;
    struct wf_place place;
    struct wf_buffer kept; /* if not empty, all the text up to the next bookmark */
};

struct text {
    struct text_key {
        wf_render *render;
        const void *state;
        unsigned variant;
        uint32_t item;
    } key;
    uint64_t bytes;
    struct wf_buffer bookmarks;
    struct text *next;
};

struct wf_texts {
    pthread_mutex_t lock; /* a text does not change once it is listed here */
    struct wf_map by_key;
    struct text *all;
};

static size_t count_bookmarks(const struct text *text)
{
    return text->bookmarks.bytes / sizeof(struct bookmark);
}

static struct bookmark *bookmark_at(const struct text *text, size_t index)
{
    return (struct bookmark *)text->bookmarks.data + index;
}

static void free_bookmarks(struct text *text)
{
    for (size_t i = 0; i < count_bookmarks(text); i++)
        wf_buffer_free(&bookmark_at(text, i)->kept);
    wf_buffer_free(&text->bookmarks);
}

struct wf_texts *wf_texts_new(void)
{
    struct wf_texts *texts = calloc(1, sizeof *texts);
    if (texts)
        pthread_mutex_init(&texts->lock, NULL);
    return texts;
}

void wf_texts_free(struct wf_texts *texts)
{
    if (!texts)
        return;
    while (texts->all) {
        struct text *text = texts->all;
        texts->all = text->next;
        free_bookmarks(text);
        free(text);
    }
    wf_map_free(&texts->by_key);
    pthread_mutex_destroy(&texts->lock);
    free(texts);
}

static struct text_key key_of(const struct wf_file *file, wf_render *render)
{
    return (struct text_key){render, file->state, file->variant, file->item};
}

static struct wf_str key_bytes(const struct text_key *key)
{
    return (struct wf_str){(const char *)key, sizeof *key};
}

static const struct text *recall(struct wf_texts *texts, struct text_key key)
{
    pthread_mutex_lock(&texts->lock);
    const struct text *text = wf_map_get(&texts->by_key, key_bytes(&key));
    pthread_mutex_unlock(&texts->lock);
    return text;
}

/* Takes ownership of the bookmarks, unless it fails or another thread stored the text first. */
static bool remember(struct wf_texts *texts, struct text *measured)
{
    pthread_mutex_lock(&texts->lock);
    bool ok = wf_map_get(&texts->by_key, key_bytes(&measured->key)) != NULL;
    struct text *text = ok ? NULL : malloc(sizeof *text);
    if (text) {
        *text = *measured;
        ok = wf_map_put(&texts->by_key, key_bytes(&text->key), text);
        if (ok) {
            text->next = texts->all;
            texts->all = text;
            measured->bookmarks = (struct wf_buffer){0};
        } else {
            free(text);
        }
    }
    pthread_mutex_unlock(&texts->lock);
    return ok;
}

/* Renders the whole text, for its size and bookmarks. */
static bool measure(const struct wf_file *file, struct text *text, struct wf_error *error)
{
    struct wf_buffer fragment = {0};
    struct wf_place place = {0};
    uint64_t next_bookmark = BOOKMARK_SPACING;

    bool more = true;
    while (more && !fragment.failed && !(file->is_listed && text->bytes > LISTED_BYTES)) {
        struct bookmark here = {.offset = text->bytes, .place = place};
        fragment.bytes = 0;
        more = text->key.render(file, &place, &fragment);
        text->bytes += fragment.bytes;

        bool keep = fragment.bytes >= KEPT_FRAGMENT_BYTES && !fragment.failed;
        if (!keep && here.offset < next_bookmark)
            continue;
        struct bookmark *added = wf_buffer_extend(&text->bookmarks, sizeof here);
        if (!added)
            break;
        *added = here;
        next_bookmark = keep ? text->bytes : here.offset + BOOKMARK_SPACING;
        if (keep) {
            added->kept = fragment;
            fragment = (struct wf_buffer){0};
        }
    }
    bool ok = !fragment.failed && !text->bookmarks.failed;
    wf_buffer_free(&fragment);
    if (!ok)
        return wf_fail_memory(error);
    return !more || wf_fail_errno(error, EAGAIN, "the size is not known yet");
}

bool wf_text_size(const struct wf_file *file, wf_render *render, uint64_t *bytes,
                  struct wf_error *error)
{
    struct text text = {.key = key_of(file, render)};
    const struct text *known = recall(file->common->texts, text.key);
    if (known) {
        *bytes = known->bytes;
        return true;
    }
    bool ok = measure(file, &text, error) &&
              (text.bytes < BOOKMARK_SPACING || remember(file->common->texts, &text) ||
               wf_fail_memory(error));
    free_bookmarks(&text);
    *bytes = text.bytes;
    return ok;
}

bool wf_header_size(const struct wf_file *file, wf_render *render, _Atomic uint64_t *known,
                    uint64_t *bytes, struct wf_error *error)
{
    *bytes = *known;
    if (*bytes > 0)
        return true;
    if (!wf_text_size(file, render, bytes, error))
        return false;
    *known = *bytes;
    return true;
}

/* How many bookmarks lie at or before `offset`. */
static size_t count_bookmarks_to(const struct text *text, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = count_bookmarks(text); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (bookmark_at(text, middle)->offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Copies the part of a fragment at `offset` that lies within `read`. Returns the fragment's end. */
static uint64_t copy_overlap(const struct wf_read *read, uint64_t offset,
                             const struct wf_buffer *fragment)
{
    uint64_t start = wf_max(offset, read->offset);
    uint64_t end = wf_min(offset + fragment->bytes, read->offset + read->bytes);
    if (start < end)
        memcpy(read->out + (start - read->offset), fragment->data + (start - offset), end - start);
    return offset + fragment->bytes;
}

bool wf_text_read(const struct wf_file *file, wf_render *render, const struct wf_read *read,
                  struct wf_error *error)
{
    static const struct text short_text;
    const struct text *text = recall(file->common->texts, key_of(file, render));
    if (!text)
        text = &short_text;

    const uint64_t end = read->offset + read->bytes;
    size_t next = count_bookmarks_to(text, read->offset);
    struct bookmark at = next > 0 ? *bookmark_at(text, next - 1) : (struct bookmark){0};
    struct wf_buffer fragment = {0};

    for (bool more = true; more && at.offset < end && !fragment.failed;) {
        fragment.bytes = 0;
        if (at.kept.bytes == 0)
            more = render(file, &at.place, &fragment);
        at.offset = copy_overlap(read, at.offset, at.kept.bytes > 0 ? &at.kept : &fragment);
        if (next < count_bookmarks(text) && bookmark_at(text, next)->offset == at.offset)
            at = *bookmark_at(text, next++);
    }
    bool ok = !fragment.failed;
    wf_buffer_free(&fragment);
    return ok || wf_fail_memory(error);
}
