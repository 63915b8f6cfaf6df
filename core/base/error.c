#include "core/base/error.h"

#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/base/utf8.h"

#include <stdio.h>
#include <stdlib.h>

void wf_message_format(char text[WF_MESSAGE_BYTES], const char *format, va_list arguments)
{
    static const char widest_character[] = "\\xe2\\x80\\xa8";
    char raw[4 * WF_MESSAGE_BYTES]; /* A signed URL is long, until its query is hidden. */
    if (wf_vsnprintf(raw, sizeof raw, format, arguments) < 0)
        raw[0] = '\0';
    wf_hide_secrets(raw);

    struct wf_str rest = wf_str_of(raw);
    char *end = text;
    while (rest.bytes > 0 && end + sizeof widest_character <= text + WF_MESSAGE_BYTES) {
        struct wf_char character = wf_utf8_take(&rest);
        for (size_t i = 0; i < character.encoded.bytes; i++) {
            if (character.class == WF_CHAR_PRINTABLE && !wf_char_reorders(character))
                *end++ = character.encoded.data[i];
            else
                end += snprintf(end, sizeof "\\xhh", "\\x%02x", (uint8_t)character.encoded.data[i]);
        }
    }
    *end = '\0';
}

void wf_error_set(struct wf_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(error->text, format, arguments);
    va_end(arguments);
    error->code = EIO;
}

static void join(struct wf_error *error, int code, const char *place, const char *cause)
{
    wf_error_set(error, "%s: %s", place, cause);
    error->code = code;
}

void wf_error_set_errno(struct wf_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(error->text, format, arguments);
    va_end(arguments);
    join(error, code, error->text, strerror_l(code, wf_c_locale()));
}

void wf_error_set_memory(struct wf_error *error)
{
    wf_error_set(error, "out of memory");
    error->code = ENOMEM;
}

void *wf_alloc(size_t bytes, struct wf_error *error)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        wf_error_set_memory(error);
    return memory;
}

void wf_error_prefix(struct wf_error *error, const char *format, ...)
{
    char place[WF_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(place, format, arguments);
    va_end(arguments);

    /* If the message is too long, the start of the prefix is cut and the cause is kept. */
    size_t place_bytes = strlen(place);
    size_t room = WF_MESSAGE_BYTES - 16 - wf_min(strlen(error->text), WF_MESSAGE_BYTES / 2);
    size_t cut = place_bytes > room ? place_bytes - room : 0;
    if (cut > 0)
        memset(place + cut, '.', 3);
    join(error, error->code, place + cut, error->text);
}

void wf_name_list_add(struct wf_name_list *list, const char *name)
{
    char *end = list->text + list->bytes;
    size_t room = sizeof list->text - list->bytes;
    bool is_first = list->count++ == 0;
    bool fits = list->bytes + strlen(name) < WF_MESSAGE_BYTES / 2;
    if (is_first || (fits && list->kept + 1 == list->count)) {
        (void)snprintf(end, room, "%s%.*s", is_first ? "" : ", ", WF_MESSAGE_BYTES / 2, name);
        list->bytes += strlen(end);
        list->kept++;
    } else {
        (void)snprintf(end, room, " and %zu more", list->count - list->kept);
    }
}
