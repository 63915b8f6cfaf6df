#include "core/formats/impostor.h"

#include "core/base/text.h"
#include "core/json/json.h"
#include "core/model/name.h"

#include <stdio.h>

#define FAILED "not a model: the download failed; fetch it again"
#define UNREAD "which weightfs does not read; convert it to safetensors or GGUF"
#define SAVE_AGAIN "which weightfs does not read; save its state_dict() with torch.save"
#define FLAX "a Flax (msgpack) checkpoint, " UNREAD
#define MAGIC(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define SHOWN_BYTES 8

static const struct {
    size_t offset;
    struct wf_str magic;
    const char *message;
} binaries[] = {
    {0, MAGIC("\x1F\x8B\x08"), "a gzip file, not a model; unpack it with `gunzip`"},
    {0, MAGIC("\x28\xB5\x2F\xFD"), "a zstd file, not a model; unpack it with `unzstd`"},
    {0, MAGIC("\xFD\x37zXZ\0"), "an xz file, not a model; unpack it with `unxz`"},
    {0, MAGIC("BZh"), "a bzip2 file, not a model; unpack it with `bunzip2`"},
    {0, MAGIC("7z\xBC\xAF\x27\x1C"), "a 7-Zip archive, not a model; unpack it with `7z x`"},
    {0, MAGIC("Rar!\x1A\x07"), "a RAR archive, not a model; unpack it first"},
    {257, MAGIC("ustar"), "a tar archive, not a model; unpack it with `tar xf`"},
    {0, MAGIC("\x89HDF\r\n"), "an HDF5 (Keras) file, " UNREAD},
    {4, MAGIC("TFL3"), "a TensorFlow Lite model, " UNREAD},
    {0, MAGIC("\177ELF"), "a program or library, not a model"},
    {0, MAGIC("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
     "not a model: it starts with zeros, as a download does that failed or has not finished"},
};

/* These match the start of a file in any letter case, after any white space. */
static const struct {
    const char *start;
    const char *message;
} texts[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the model; fetch it with `git lfs pull`"},
    {"/annex/objects/", "a git-annex pointer, not the model; fetch it with `git annex get`"},
    {"<?xml", "an XML reply from a server, " FAILED},
    {"<", "an HTML page, " FAILED},
    {"{\"error", "a JSON error reply, " FAILED},
    {"{", "JSON, not a model, an index or a manifest; if it is a server's error reply, "
          "the download failed; if it is a config, name its folder"},
    {"Entry not found", "the reply \"Entry not found\", " FAILED},
    {"Repository not found", "the reply \"Repository not found\", " FAILED},
    {"Not found", "the reply \"Not Found\", " FAILED},
    {"404", "the reply \"404\", " FAILED},
    {"Found. Redirecting", "a redirection, " FAILED " with `curl -L`"},
    {"Temporary Redirect", "a redirection, " FAILED " with `curl -L`"},
    {"Invalid username or password", "a refusal to log in, " FAILED " with a token"},
    {"Invalid credentials", "a refusal to log in, " FAILED " with a token"},
    {"Access to model", "a gated model's refusal, " FAILED " with a token"},
};

/* These match the end of the name of any member of a zip. */
static const struct {
    const char *suffix;
    const char *message;
} zips[] = {
    {"/tensors/0", "a TorchScript archive of torch 1.0 or 1.1, " SAVE_AGAIN},
    {"/.data/extern_modules", "a torch.package archive, " SAVE_AGAIN},
    {"model.weights.h5", "a Keras archive, " UNREAD},
};

static const struct {
    const char *extension;
    const char *message;
} names[] = {
    {".h5", "an HDF5 (Keras) file, " UNREAD},
    {".keras", "a Keras archive, " UNREAD},
    {".tflite", "a TensorFlow Lite model, " UNREAD},
    {".msgpack", FLAX},
};

static bool has_at(struct wf_str head, size_t offset, struct wf_str magic)
{
    return head.bytes >= offset + magic.bytes &&
           memcmp(head.data + offset, magic.data, magic.bytes) == 0;
}

/* Flax writes a msgpack map with short string keys. An array is extension 1, with three items. */
static bool is_flax(struct wf_str head)
{
    const uint8_t *bytes = (const uint8_t *)head.data;
    if (head.bytes < 4 || (bytes[0] >> 4 != 0x8 && bytes[0] != 0xDE))
        return false;
    return bytes[bytes[0] == 0xDE ? 3 : 1] >> 5 == 0x5 && memmem(bytes, head.bytes, "\x01\x93", 2);
}

static const char *find_message(struct wf_str head)
{
    if (head.bytes == 0)
        return "an empty file, " FAILED;
    for (size_t i = 0; i < WF_COUNT(binaries); i++)
        if (has_at(head, binaries[i].offset, binaries[i].magic))
            return binaries[i].message;
    if (is_flax(head))
        return FLAX;

    struct wf_str text = wf_json_skip_lead(head);
    if (memchr(text.data, '\0', text.bytes))
        return NULL;
    for (size_t i = 0; i < WF_COUNT(texts); i++)
        if (wf_str_starts_with_any_case(text, texts[i].start))
            return texts[i].message;
    return NULL;
}

bool wf_impostor_is_known(struct wf_str head)
{
    return find_message(head) != NULL;
}

void wf_impostor_describe(struct wf_str head, const char *formats, struct wf_error *error)
{
    const char *message = find_message(head);
    if (message) {
        wf_error_set(error, "%s", message);
        return;
    }
    char hex[3 * SHOWN_BYTES + 1] = "";
    for (size_t i = 0; i < head.bytes && i < SHOWN_BYTES; i++)
        (void)snprintf(hex + 3 * i, 4, " %02x", (unsigned char)head.data[i]);
    if (head.bytes <= SHOWN_BYTES)
        wf_error_set(error, "not a model, or truncated at byte %zu: it holds only%s", head.bytes,
                     hex);
    else
        wf_error_set(error, "not a model in a known format (%s): its magic is%s", formats, hex);
}

void wf_impostor_describe_zip(const struct wf_zip *zip, struct wf_error *error)
{
    for (size_t i = 0; i < WF_COUNT(zips); i++) {
        if (wf_zip_find_suffix(zip, zips[i].suffix)) {
            wf_error_set(error, "%s", zips[i].message);
            return;
        }
    }
    if (zip->first)
        wf_error_set(error,
                     "a zip archive of something else (%s), not a model; unpack it with `unzip`",
                     WF_ESCAPED(zip->first->name));
    else
        wf_error_set(error, "an empty zip archive, not a model");
}

bool wf_impostor_check_pickle(struct wf_str head, struct wf_error *error)
{
    static const char module[] = "torch.distributed.checkpoint.";
    return !memmem(head.data, head.bytes, module, strlen(module)) ||
           wf_fail(error, "the index of a torch.distributed checkpoint, which opens only as the "
                          "file .metadata of its folder");
}

bool wf_impostor_check_name(const char *path, struct wf_error *error)
{
    for (size_t i = 0; i < WF_COUNT(names); i++)
        if (wf_str_ends_with(wf_str_of(path), names[i].extension))
            return wf_fail(error, "%s", names[i].message);
    return true;
}
