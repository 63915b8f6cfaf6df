/*
 * The report's grid: a row for each role, and a column for each layer. The first number in a name
 * is its layer, and later ones, such as an expert's, are merged:
 *
 *     model.layers.  12  .mlp.experts.7.up_proj.weight
 *     stack        layer  role: mlp.experts.N.up_proj
 */
#include "fs/commands/diff_report.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_LAYER_DIGITS 6
#define MAX_COLUMNS 64      /* more layers than that share columns */
#define MAX_WIDE_COLUMNS 20 /* with up to this many columns, a cell is two characters wide */
#define MAX_ROLE_WIDTH 48
#define MAX_STACKS 4 /* --all lifts this limit and the next */
#define MAX_ROLES 32
#define SHADES 4

/* If the tensors of a cell have different marks, the cell shows the one that comes last here. */
enum mark {
    EMPTY,
    SAME,
    FIRST_SHADE,
    OTHER_SHAPE = FIRST_SHADE + SHADES,
    RENAMED,
    ONLY_A,
    ONLY_B,
    UNREAD,
    UNDECODED,
    NONFINITE,
    MARK_COUNT,
};

static const struct {
    const char *glyph;
    const char *meaning;
} marks[MARK_COUNT] = {
    [EMPTY] = {" ", NULL},
    [SAME] = {"·", "same"},
    [FIRST_SHADE] = {"░", NULL},
    {"▒", NULL},
    {"▓", NULL},
    {"█", NULL},
    [OTHER_SHAPE] = {"s", "another shape"},
    [RENAMED] = {"r", "renamed"},
    [ONLY_A] = {"-", "only in A"},
    [ONLY_B] = {"+", "only in B"},
    [UNREAD] = {"?", "unreadable"},
    [UNDECODED] = {"x", "other bytes"},
    [NONFINITE] = {"!", "NaN or infinity"},
};

struct entry {
    const char *stack; /* NULL outside the layers */
    const char *role;
    unsigned layer;
    enum mark mark;
    const struct wf_finding *finding;
};

/* A range of the sorted entries. */
struct span {
    const struct entry *first;
    const struct entry *end;
};

struct grid {
    struct wf_buffer *out;
    bool in_full;
    int role_width;
    unsigned cells_width; /* of the last grid of layers */
    bool is_used[MARK_COUNT];
};

/* The columns of one stack. */
struct columns {
    unsigned first_layer;
    unsigned layers_in_each;
    unsigned count;
    unsigned width;
};

static enum mark mark_of(const struct wf_finding *finding, double darkest)
{
    static const enum mark by_status[WF_STATUS_COUNT] = {
        [WF_SAME] = SAME,     [WF_OTHER_SHAPE] = OTHER_SHAPE, [WF_ONLY_A] = ONLY_A,
        [WF_ONLY_B] = ONLY_B, [WF_RENAMED] = RENAMED,         [WF_UNREAD] = UNREAD,
    };
    if (wf_distance_is_unmeasured(&finding->distance))
        return finding->has_figures ? NONFINITE : UNDECODED;
    if (finding->status != WF_CHANGED)
        return by_status[finding->status];
    double shade = fmin(fmax(ceil(SHADES * finding->figures.rel_l2 / darkest), 1), SHADES);
    return (enum mark)(FIRST_SHADE + (int)shade - 1);
}

static bool parse_name(struct entry *entry, const char *name, struct wf_arena *arena)
{
    char role[WF_NAME_MAX_BYTES + sizeof "~4294967295"];
    size_t bytes = 0;
    for (const char *part = name; *part;) {
        size_t length = strcspn(part, ".");
        size_t with_dot = length + (part[length] == '.');
        bool is_number =
            length > 0 && length <= MAX_LAYER_DIGITS && strspn(part, "0123456789") == length;
        if (is_number && !entry->stack) {
            entry->stack = wf_arena_copy(arena, name, (size_t)(part - name));
            if (!entry->stack)
                return false;
            entry->layer = (unsigned)strtoul(part, NULL, 10);
            bytes = 0;
        } else {
            size_t skipped = is_number ? length - 1 : 0;
            memcpy(role + bytes, part + skipped, with_dot - skipped);
            if (is_number)
                role[bytes] = 'N';
            bytes += with_dot - skipped;
        }
        part += with_dot;
    }
    struct wf_str kept = {role, bytes};
    wf_str_strip_suffix(&kept, ".weight");
    entry->role = wf_arena_copy(arena, kept.data, kept.bytes);
    return entry->role != NULL;
}

static int compare_stacks(const struct entry *a, const struct entry *b)
{
    return a->stack && b->stack ? wf_name_compare(a->stack, b->stack) : !a->stack - !b->stack;
}

static int compare_roles(const struct entry *a, const struct entry *b)
{
    return wf_name_compare(a->role, b->role);
}

static int compare_entries(const void *a, const void *b)
{
    int order = compare_stacks(a, b);
    return order != 0 ? order : compare_roles(a, b);
}

/* Splits off the leading entries of a nonempty span that compare equal to its first one. */
static struct span take_alike(struct span *rest,
                              int (*compare)(const struct entry *, const struct entry *))
{
    const struct entry *first = rest->first;
    while (rest->first < rest->end && compare(first, rest->first) == 0)
        rest->first++;
    return (struct span){first, rest->first};
}

static bool has_change(struct span span)
{
    for (const struct entry *entry = span.first; entry < span.end; entry++)
        if (entry->mark != SAME)
            return true;
    return false;
}

static struct columns columns_of(struct span stack)
{
    unsigned first = stack.first->layer;
    unsigned last = first;
    for (const struct entry *entry = stack.first; entry < stack.end; entry++) {
        first = (unsigned)wf_min(first, entry->layer);
        last = (unsigned)wf_max(last, entry->layer);
    }
    unsigned in_each = (last - first) / MAX_COLUMNS + 1;
    unsigned count = (last - first) / in_each + 1;
    return (struct columns){first, in_each, count, count > 1 && count <= MAX_WIDE_COLUMNS ? 2 : 1};
}

static void print_heading(struct grid *grid, const char *stack, struct columns columns)
{
    if (!stack) {
        wf_buffer_add_text(grid->out, "Outside the layers:\n");
        return;
    }
    wf_buffer_printf(grid->out, "Change by layer, in %sN", stack);
    if (columns.layers_in_each > 1)
        wf_buffer_printf(grid->out, " (%u layers in each column)", columns.layers_in_each);
    wf_buffer_printf(grid->out, ":\n  %*s  ", grid->role_width, "");
    grid->cells_width = columns.count * columns.width;
    unsigned step = columns.width == 1 ? 5 : 2;
    for (unsigned column = 0; column < columns.count; column += step) {
        int room = (int)(wf_min(step, columns.count - column) * columns.width);
        char label[16];
        int bytes = snprintf(label, sizeof label, "%u",
                             columns.first_layer + column * columns.layers_in_each);
        wf_buffer_printf(grid->out, "%-*s", room, bytes < room ? label : "");
    }
    wf_buffer_printf(grid->out, " %9s\n", "rel_l2");
}

static void print_row(struct grid *grid, struct span row, struct columns columns)
{
    enum mark cells[MAX_COLUMNS] = {EMPTY};
    struct wf_distance total = {0};
    for (const struct entry *entry = row.first; entry < row.end; entry++) {
        enum mark *cell = &cells[(entry->layer - columns.first_layer) / columns.layers_in_each];
        *cell = entry->mark > *cell ? entry->mark : *cell;
        wf_distance_add(&total, &entry->finding->distance);
    }
    wf_buffer_printf(grid->out, "  %-*s  ", grid->role_width, row.first->role);
    for (unsigned i = 0; i < columns.count * columns.width; i++) {
        wf_buffer_add_text(grid->out, marks[cells[i / columns.width]].glyph);
        grid->is_used[cells[i / columns.width]] = true;
    }
    if (total.pairs + total.skipped > 0)
        wf_buffer_printf(grid->out, " %*.3g",
                         (int)(grid->cells_width - columns.count * columns.width) + 9,
                         wf_distance_figures(&total).rel_l2);
    wf_buffer_add_char(grid->out, '\n');
}

/* If there are too many roles, those that changed in no layer are left out first. */
static void print_stack(struct grid *grid, struct span stack)
{
    size_t roles = 0;
    for (struct span rest = stack; rest.first < rest.end; roles++)
        take_alike(&rest, compare_roles);
    bool shows_all = grid->in_full || roles <= MAX_ROLES;

    struct columns columns = columns_of(stack);
    print_heading(grid, stack.first->stack, columns);
    size_t shown = 0;
    while (stack.first < stack.end) {
        struct span row = take_alike(&stack, compare_roles);
        if (shows_all || (shown < MAX_ROLES && has_change(row))) {
            print_row(grid, row, columns);
            shown++;
        }
    }
    if (shown < roles)
        wf_buffer_printf(grid->out, "  and %zu more, which --all shows\n", roles - shown);
}

static void print_legend(const struct grid *grid, double darkest)
{
    bool has_shade = false;
    for (int shade = 0; shade < SHADES; shade++)
        has_shade |= grid->is_used[FIRST_SHADE + shade];
    wf_buffer_add_text(grid->out, "Legend:");
    for (int mark = SAME; mark < MARK_COUNT; mark++) {
        if (marks[mark].meaning && grid->is_used[mark])
            wf_buffer_printf(grid->out, "  %s %s", marks[mark].glyph, marks[mark].meaning);
        else if (!marks[mark].meaning && has_shade)
            wf_buffer_printf(grid->out, "  %s %sup to %.2g", marks[mark].glyph,
                             mark == FIRST_SHADE ? "rel_l2 " : "",
                             darkest * (mark - FIRST_SHADE + 1) / SHADES);
    }
    wf_buffer_add_text(grid->out, "\n\n");
}

static void print_stacks(struct grid *grid, struct span rest, double darkest)
{
    size_t stacks = 0;
    size_t limit = grid->in_full ? SIZE_MAX : MAX_STACKS;
    struct span outside = {0};
    while (rest.first < rest.end) {
        struct span stack = take_alike(&rest, compare_stacks);
        if (!stack.first->stack)
            outside = stack;
        else if (columns_of(stack).count > 1 && has_change(stack) && stacks++ < limit)
            print_stack(grid, stack);
    }
    if (stacks == 0)
        return;
    if (stacks > limit)
        wf_buffer_printf(grid->out, "And %zu more grids, which --all shows.\n", stacks - limit);
    if (outside.first)
        print_stack(grid, outside);
    print_legend(grid, darkest);
}

void wf_diff_print_grid(struct wf_buffer *out, const struct wf_comparison *comparison,
                        double darkest, bool in_full)
{
    struct grid grid = {.out = out, .in_full = in_full};
    struct wf_arena arena = {0};
    struct entry *entries = wf_arena_alloc(&arena, comparison->count + 1, sizeof *entries);
    bool ok = entries != NULL;
    size_t count = 0;
    for (size_t i = 0; ok && i < comparison->count; i++) {
        const struct wf_finding *finding = &comparison->findings[i];
        if (finding->pair.is_exempt || wf_is_integer_pair(finding->pair))
            continue;
        struct entry *entry = &entries[count++];
        *entry = (struct entry){.mark = mark_of(finding, darkest), .finding = finding};
        ok = parse_name(entry, wf_finding_name(finding), &arena);
        int width = ok ? (int)wf_min(strlen(entry->role), MAX_ROLE_WIDTH) : 0;
        grid.role_width = width > grid.role_width ? width : grid.role_width;
    }
    if (ok) {
        qsort(entries, count, sizeof *entries, compare_entries);
        print_stacks(&grid, (struct span){entries, entries + count}, darkest);
    }
    out->failed |= !ok;
    wf_arena_free(&arena);
}
