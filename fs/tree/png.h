/* PNG files with a palette and no compression, whose size follows from their width and height. */
#ifndef WF_PNG_H
#define WF_PNG_H

#include "core/base/buffer.h"

#define WF_PNG_COLORS 256

struct wf_color {
    uint8_t red;
    uint8_t green;
    uint8_t blue;
};

struct wf_picture {
    unsigned width; /* from 1 to 65534 */
    unsigned height;
    const struct wf_color *palette; /* WF_PNG_COLORS of them */
    void (*paint_row)(const void *context, unsigned y, uint8_t *pixels);
    const void *context;
};

size_t wf_png_bytes(unsigned width, unsigned height);

void wf_png_write(struct wf_buffer *out, const struct wf_picture *picture);

#endif
