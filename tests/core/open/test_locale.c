/* A program that links the library may set any locale, and may use cJSON for itself. */
#include "core/base/text.h"
#include "core/json/json.h"
#include "core/open/open.h"
#include "fs/tree/tree.h"

#include <cJSON.h>
#include <libgen.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* tests/locale.mk builds it beside this program. */
#define TURKISH "tr_TR.ISO-8859-9"

static int use_turkish(void **state)
{
    (void)state;
    char half[8] = "";
    if (setlocale(LC_ALL, TURKISH))
        (void)snprintf(half, sizeof half, "%g", 0.5);
    return strcmp(half, "0,5") == 0 ? 0 : -1;
}

/* Appends the names and contents of all that lies below a directory. */
static void add_directory(struct wf_context *context, struct wf_tree *tree,
                          struct wf_node directory, struct wf_buffer *out)
{
    struct wf_error error;
    struct wf_entry entry;
    assert_true(wf_tree_enter(tree, directory, &error));
    unsigned pictures = 0; /* They take long to paint, and one shows the numbers of a legend. */
    for (uint64_t position = 0; wf_tree_list(tree, directory, &position, &entry);) {
        wf_buffer_add_text(out, entry.name);
        uint64_t bytes;
        assert_true(wf_tree_size(tree, entry.node, &bytes, &error));
        if (wf_node_is_directory(entry.node)) {
            add_directory(context, tree, entry.node, out);
        } else if (!strstr(entry.name, ".png") || pictures++ == 0) {
            struct wf_read read = {0, bytes, wf_buffer_extend(out, bytes), &context->decoder};
            assert_true(read.out && wf_tree_read(tree, entry.node, &read, &error));
        }
    }
}

static struct wf_buffer read_tree(const char *path)
{
    struct wf_error error;
    struct wf_context_options options = wf_context_defaults();
    struct wf_context *context = wf_context_new(&options, &error);
    assert_non_null(context);
    struct wf_model *model = wf_model_open(context, path, &(struct wf_open_options){0}, &error);
    struct wf_tree *tree = model ? wf_tree_open(context, model, &error) : NULL;
    if (!tree)
        fail_msg("%s", error.text);
    struct wf_buffer all = {0};
    add_directory(context, tree, wf_tree_root(), &all);
    wf_tree_close(tree);
    wf_model_close(model);
    wf_context_free(context);
    return all;
}

static void trees_are_the_same_in_any_locale(void **state)
{
    static const char *const paths[] = {
        "docs/demo/base.gguf",
        "docs/demo/original",
        "tests/fixtures/lora/peft/dora",
        "tests/fixtures/quantized/bnb-nf4-nested.safetensors",
    };
    for (size_t i = 0; i < WF_COUNT(paths); i++) {
        assert_int_equal(use_turkish(state), 0);
        struct wf_buffer turkish = read_tree(paths[i]);
        assert_non_null(setlocale(LC_ALL, "C"));
        struct wf_buffer plain = read_tree(paths[i]);
        assert_int_equal(turkish.bytes, plain.bytes);
        assert_memory_equal(turkish.data, plain.data, plain.bytes);
        wf_buffer_free(&turkish);
        wf_buffer_free(&plain);
    }
}

static void text_functions_ignore_the_locale_and_leave_it_alone(void **state)
{
    (void)state;
    struct wf_error error;
    wf_error_set_errno(&error, ENOENT, "%g", wf_strtod("0.25", NULL));
    assert_string_equal(error.text, "0.25: No such file or directory");
    assert_true(wf_str_is_any_case(wf_str_of("MODEL.BIN"), "model.bin"));
    assert_false(wf_glob_matches("[[:alpha:]]", "\xE7", 0));
    assert_string_equal(localeconv()->decimal_point, ",");
}

static size_t host_allocations;

static void *allocate_for_host(size_t bytes)
{
    host_allocations++;
    return malloc(bytes);
}

static void the_hosts_json_allocator_stays(void **state)
{
    (void)state;
    cJSON_InitHooks(&(cJSON_Hooks){allocate_for_host, free});
    struct wf_arena arena = {0};
    struct wf_error error;
    const struct wf_json *list = wf_json_parse(wf_str_of("[null, 0.25]"), &arena, &error);
    assert_true(wf_json_is_null(wf_json_at(list, 0)));
    assert_true(wf_json_number(wf_json_at(list, 1)) == 0.25);
    wf_arena_free(&arena);

    host_allocations = 0;
    cJSON_Delete(cJSON_CreateNull());
    assert_int_equal(host_allocations, 1);
    cJSON_InitHooks(NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    setenv("LOCPATH", dirname(argv[0]), true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_hosts_json_allocator_stays, use_turkish),
        cmocka_unit_test_setup(text_functions_ignore_the_locale_and_leave_it_alone, use_turkish),
        cmocka_unit_test(trees_are_the_same_in_any_locale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
