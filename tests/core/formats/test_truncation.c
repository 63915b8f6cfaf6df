/* A small file of each format, cut at every byte: a clean refusal, or a warning and right bytes. */
#include "core/open/open.h"
#include "tests/fuzz/walk.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cmocka.h>

static const char *program_folder;

static struct wf_model *open_single(const char *path, struct wf_error *error)
{
    return wf_model_open(shared_context(), path, &(struct wf_open_options){.single = true}, error);
}

/* Whatever can be read lies where it does in the whole file, and is all there. */
static void assert_part_of(const struct wf_model *cut, const struct wf_model *whole)
{
    /* Nothing marks the end of an ONNX file, whose last fields are keys. */
    assert_in_range(cut->key_count, whole->graph ? 1 : whole->key_count, whole->key_count);
    for (uint32_t i = 0; i < cut->tensor_count; i++) {
        const struct wf_tensor *tensor = cut->tensors[i];
        uint32_t index;
        assert_true(wf_model_find_tensor(whole, tensor->name.shown, &index));
        const struct wf_tensor *original = whole->tensors[index];
        assert_int_equal(tensor->elements, original->elements);
        assert_ptr_equal(tensor->dtype, original->dtype);
        if (tensor->unreadable) {
            assert_true(cut->warnings.lines.bytes > 0);
            continue;
        }
        assert_int_equal(tensor->offset, original->offset);
        assert_int_equal(tensor->raw_bytes, original->raw_bytes);
        assert_true(!tensor->source ||
                    tensor->offset + tensor->raw_bytes <= cut->sources[0]->bytes);
    }
}

/* Returns whether tensors were lost with no warning. */
static bool check_cut(const char *path, const struct wf_model *whole)
{
    struct wf_error error;
    struct wf_model *cut = open_single(path, &error);
    if (!cut) {
        require_clean_error(&error);
        return false;
    }
    assert_part_of(cut, whole);
    walk_model(cut, cut->sources[0]->bytes % 32 == 0); /* Painting every cut would be slow. */
    bool is_silent = cut->warnings.lines.bytes == 0 && cut->tensor_count < whole->tensor_count;
    wf_model_close(cut);
    return is_silent;
}

static void cut_everywhere(void **state)
{
    const char *seed = *state;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/../../../seeds/%s", program_folder, seed);
    struct wf_error error;
    struct wf_model *whole = open_single(path, &error);
    REQUIRE(whole);
    assert_true(whole->tensor_count > 0);
    assert_int_equal(whole->warnings.lines.bytes, 0);

    size_t bytes = (size_t)whole->sources[0]->bytes;
    int copy = memfd_create("cut", MFD_CLOEXEC);
    int original = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(sendfile(copy, original, NULL, bytes), bytes);
    close(original);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    uint32_t silent_cuts = 0;
    while (bytes-- > 0) {
        assert_int_equal(ftruncate(copy, (off_t)bytes), 0);
        silent_cuts += check_cut(path, whole);
    }

    /* A legacy file has no count of tensors: cut right before a record, it is a smaller model. */
    bool is_legacy = wf_str_starts_with(wf_str_of(seed), "legacy/");
    assert_in_range(silent_cuts, 0, is_legacy ? whole->tensor_count : 0);
    close(copy);
    wf_model_close(whole);
}

#define CUT(seed)                                                                                  \
    {                                                                                              \
        .name = (seed), .test_func = cut_everywhere, .initial_state = (seed)                       \
    }

int main(int argc, char **argv)
{
    (void)argc;
    program_folder = dirname(argv[0]);
    const struct CMUnitTest tests[] = {
        CUT("gguf/small-v3"),
        CUT("gguf/small-v1-big"),
        CUT("legacy/small-ggml"),
        CUT("legacy/small-ggjt3"),
        CUT("safetensors/small"),
        CUT("zip/small"),
        CUT("pickle/small"),
        CUT("objects/small"),
        CUT("objects/script"),
        CUT("objects/module-older.pt"),
        CUT("pt2/small"),
        CUT("numpy/small"),
        CUT("numpy/stored"),
        CUT("numpy/deflated"),
        CUT("llamafile/small"),
        CUT("onnx/small"),
        CUT("onnx/n-bits"),
        /* Cut short, the header of one family must not be mistaken for that of another. */
        CUT("legacy/gpt2"),
        CUT("legacy/gptj"),
        CUT("legacy/gptneox-par_res"),
        CUT("legacy/gptneox"),
        CUT("legacy/mpt"),
        CUT("legacy/replit"),
        CUT("legacy/bloom"),
        CUT("legacy/falcon"),
        CUT("legacy/whisper"),
        CUT("legacy/parakeet"),
        CUT("legacy/silero"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
