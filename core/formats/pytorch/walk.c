#include "core/formats/pytorch/walk.h"

#include <inttypes.h>
#include <stdio.h>

#define BASE_ALLOWANCE (8 * WF_MIB)
#define ALLOWANCE_FOR_PICKLE_BYTE 64
#define STEP_COST 16
#define TENSOR_COST 256
#define ATTRIBUTE_ALLOWANCE (4 * WF_MIB)

/* A search shows a container under each of its names if that costs no more, as an enum does. */
#define MAX_REPEATED_COST 2048

/* This marks an object in which a search found no tensor. Other marks are the last search's id. */
#define NO_TENSORS UINT32_MAX

struct wf_note {
    enum wf_remark remark;
    struct wf_str subject;
    struct wf_str first_name;
    uint64_t others;
    struct wf_note *next;
};

/* For each remark, the words before the value's name and the words before the subject. */
static const char *const wordings[WF_REMARK_COUNT][2] = {
    [WF_REMARK_UNREAD] = {"skipped ", "weightfs does not read "},
    [WF_REMARK_LOST] = {"skipped ", "weightfs does not read "},
    [WF_REMARK_SEARCHED] = {"skipped all but the stored attributes of ", "weightfs does not read "},
    [WF_REMARK_CYCLE] = {"skipped ", ""},
    [WF_REMARK_FLAW] = {"skipped ", ""},
};

bool wf_walk_charge(struct wf_walk *walk, uint64_t cost)
{
    struct wf_torch_file *file = walk->file;
    file->unfolded_bytes += cost;
    return file->unfolded_bytes <=
               wf_min(BASE_ALLOWANCE + ALLOWANCE_FOR_PICKLE_BYTE * file->pickled_bytes,
                      WF_MAX_HEADER_BYTES) ||
           wf_fail(walk->error,
                   "the pickle's names and shared containers unfold to more than the limit of "
                   "8 MiB and %d times its size, or 1 GiB",
                   ALLOWANCE_FOR_PICKLE_BYTE);
}

static bool keep(struct wf_walk *walk, struct wf_str *text)
{
    if (!wf_walk_charge(walk, text->bytes))
        return false;
    if (walk->is_dry)
        return true;
    text->data = wf_arena_copy(&walk->file->model->arena, text->data, text->bytes);
    return text->data || wf_fail_memory(walk->error);
}

static bool keep_name(struct wf_walk *walk, const char *name_of_root, struct wf_str *name)
{
    *name = walk->labels > 0 ? (struct wf_str){walk->path.data, walk->path.bytes}
                             : wf_str_of(name_of_root);
    return keep(walk, name);
}

static bool loses_data(enum wf_remark remark)
{
    return remark == WF_REMARK_LOST || remark == WF_REMARK_FLAW;
}

static bool add_obstacles(struct wf_walk *walk, enum wf_remark remark)
{
    struct wf_warnings *warnings = &walk->file->model->warnings;
    struct wf_str name;
    if (!loses_data(remark))
        return true;
    if (!keep_name(walk, "", &name))
        return false;
    wf_warnings_add_obstacle(warnings, WF_INCOMPLETE, name, NULL);
    wf_warnings_add_obstacle(warnings, WF_PARTIAL, name, WF_PARTIAL_SKIPPED);
    return true;
}

bool wf_walk_remark(struct wf_walk *walk, enum wf_remark remark, struct wf_str subject)
{
    walk->file->model->warnings.lacks_keys |= remark == WF_REMARK_UNREAD;
    /* An object that is searched gets one warning, which covers all its parts but the tensors. */
    bool is_covered = walk->search && !loses_data(remark);
    if (walk->is_dry || is_covered)
        return true;
    if (!add_obstacles(walk, remark))
        return false;
    struct wf_map *notes = &walk->notes_by_subject[remark];
    struct wf_note *note = wf_map_get(notes, subject);
    if (note) {
        note->others++;
        return true;
    }
    note = wf_arena_alloc(&walk->file->pickle.arena, 1, sizeof *note);
    if (!note || !wf_map_put(notes, subject, note))
        return wf_fail_memory(walk->error);
    *note = (struct wf_note){.remark = remark, .subject = subject};
    *(walk->notes ? &walk->last_note->next : &walk->notes) = note;
    walk->last_note = note;
    return keep_name(walk, "the saved object", &note->first_name);
}

static void warn_of_notes(const struct wf_walk *walk)
{
    for (const struct wf_note *note = walk->notes; note; note = note->next) {
        char others[48] = "";
        if (note->others > 0)
            (void)snprintf(others, sizeof others, " (and %" PRIu64 " more)", note->others);
        wf_model_warn(walk->file->model, walk->file->source->path, "%s%s%s: %s%s",
                      wordings[note->remark][0], WF_ESCAPED(note->first_name), others,
                      wordings[note->remark][1], WF_ESCAPED(note->subject));
    }
}

bool wf_walk_afford_attribute(struct wf_walk *walk, uint64_t cost)
{
    if (walk->attribute_bytes > ATTRIBUTE_ALLOWANCE)
        return false;
    walk->attribute_bytes += cost;
    if (walk->attribute_bytes <= ATTRIBUTE_ALLOWANCE)
        return true;
    struct wf_model *model = walk->file->model;
    model->warnings.lacks_keys = true;
    wf_model_warn(model, walk->file->source->path,
                  "skipped the plain attributes of objects past the limit of 4 MiB");
    return false;
}

bool wf_walk_add_key(struct wf_walk *walk, struct wf_value value)
{
    uint64_t cost =
        STEP_COST + walk->path.bytes + (value.type == WF_STRING ? value.string.bytes : 0);
    if (walk->search && !wf_walk_afford_attribute(walk, cost))
        return true;
    if (walk->keys++ == WF_MAX_KEYS)
        return wf_fail(walk->error, "more keys than the limit of %u", WF_MAX_KEYS);
    struct wf_str name;
    return keep_name(walk, "value", &name) &&
           (value.type != WF_STRING || keep(walk, &value.string)) &&
           (walk->is_dry || wf_model_add_key(walk->file->model, name, value, walk->error));
}

bool wf_walk_name_tensor(struct wf_walk *walk, struct wf_str *name)
{
    walk->tensors++;
    return wf_walk_charge(walk, TENSOR_COST) && keep_name(walk, "tensor", name);
}

static void add_label(struct wf_buffer *path, struct wf_py key, uint32_t place)
{
    if (key.kind == WF_PY_STRING)
        wf_buffer_add(path, key.text, key.count);
    else if (key.kind == WF_PY_INTEGER && key.integer < 0)
        wf_buffer_printf(path, "%" PRId64, key.integer);
    else if (key.kind == WF_PY_INTEGER || key.kind == WF_PY_UNSIGNED)
        wf_buffer_add_decimal(path, key.natural);
    else if (key.kind == WF_PY_BOOL)
        wf_buffer_add_text(path, key.natural ? "True" : "False");
    else if (key.kind == WF_PY_NONE)
        wf_buffer_add_text(path, "None");
    else
        wf_buffer_printf(path, "#%u", place);
}

bool wf_walk_child(struct wf_walk *walk, struct wf_py key, uint32_t place, struct wf_py value)
{
    size_t parent_bytes = walk->path.bytes;
    if (walk->labels > 0)
        wf_buffer_add_char(&walk->path, '.');
    add_label(&walk->path, key, place);
    if (walk->path.failed)
        return wf_fail_memory(walk->error);
    walk->labels++;
    bool ok = wf_walk_charge(walk, STEP_COST + walk->path.bytes - parent_bytes) &&
              walk->visit(walk, value);
    walk->labels--;
    walk->path.bytes = parent_bytes;
    return ok;
}

static bool visit_labelled(struct wf_walk *walk, struct wf_str label, struct wf_py value)
{
    return wf_walk_child(
        walk, (struct wf_py){WF_PY_STRING, (uint32_t)label.bytes, .text = label.data}, 0, value);
}

bool wf_walk_named(struct wf_walk *walk, const char *name, struct wf_py value)
{
    return visit_labelled(walk, wf_str_of(name), value);
}

bool wf_walk_sequence(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py values = wf_py_items(value);
    for (uint32_t i = 0; i < values.count; i++)
        if (!wf_walk_child(walk, (struct wf_py){WF_PY_INTEGER, .integer = i}, i, values.items[i]))
            return false;
    return true;
}

bool wf_walk_mapping(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py_pairs pairs = {.mapping = value};
    while (wf_py_next_pair(&pairs))
        if (!wf_walk_child(walk, pairs.key, pairs.place, pairs.value))
            return false;
    return !pairs.is_malformed || wf_walk_flaw(walk, "its items are not pairs");
}

bool wf_walk_enter(struct wf_walk *walk, struct wf_py container, wf_visitor *visit_items)
{
    struct wf_py_object *object = wf_py_identity(container);
    bool is_searched = object && walk->search;
    if (is_searched && (object->mark == NO_TENSORS || object->mark == walk->search))
        return true;
    for (uint32_t i = 0; object && i < walk->depth; i++)
        if (walk->ancestors[i] == object)
            return wf_walk_remark(walk, WF_REMARK_CYCLE,
                                  wf_str_of("it is a container that contains itself"));
    if (walk->depth == WF_MAX_NESTING)
        return walk->search
                   ? wf_walk_flaw(walk, "it is nested deeper than the limit of 64")
                   : wf_fail(walk->error, "containers are nested deeper than the limit of %u",
                             WF_MAX_NESTING);

    uint32_t tensors = walk->tensors;
    uint64_t unfolded_bytes = walk->file->unfolded_bytes;
    walk->ancestors[walk->depth++] = object;
    bool ok = visit_items(walk, container);
    walk->depth--;
    uint64_t cost = walk->file->unfolded_bytes - unfolded_bytes;
    if (ok && is_searched && walk->tensors > tensors)
        object->mark = walk->search;
    else if (ok && is_searched &&
             (cost > MAX_REPEATED_COST || !wf_walk_afford_attribute(walk, cost)))
        object->mark = NO_TENSORS;
    return ok;
}

bool wf_walk_search(struct wf_walk *walk, struct wf_py object, wf_visitor *visit_parts)
{
    uint32_t outer = walk->search;
    if (!outer)
        walk->search = ++walk->searches;
    bool ok = visit_parts(walk, object);
    walk->search = outer;
    return ok;
}

static bool visit_root(struct wf_walk *walk, const struct wf_str *root)
{
    struct wf_py saved = walk->file->pickle.root;
    if (walk->file->visit_root)
        return walk->file->visit_root(walk, saved);
    return root ? visit_labelled(walk, *root, saved) : walk->visit(walk, saved);
}

bool wf_walk_run(struct wf_walk *walk, const struct wf_str *root)
{
    struct wf_torch_file *file = walk->file;
    uint64_t unfolded_bytes = file->unfolded_bytes;
    file->pickled_bytes += file->pickle.bytes;
    bool ok = visit_root(walk, root);
    if (ok) {
        warn_of_notes(walk);
    } else if (walk->error->code == ENOMEM) {
        /* Walk again without allocating, so that a passed limit is reported instead. */
        file->unfolded_bytes = unfolded_bytes;
        walk->is_dry = true;
        walk->keys = 0;
        visit_root(walk, root);
    }
    wf_buffer_free(&walk->path);
    for (size_t i = 0; i < WF_REMARK_COUNT; i++)
        wf_map_free(&walk->notes_by_subject[i]);
    return ok;
}
