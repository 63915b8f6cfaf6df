/* Just enough letters for the legend of a picture. */
#ifndef WF_FONT_H
#define WF_FONT_H

#include "core/base/base.h"

#define WF_LETTER_WIDTH 12U /* in pixels, with the gap to the next */
#define WF_LETTER_HEIGHT 14U

/* Paints row `y` of the text, for which `pixels` must have room. An unknown letter is a gap. */
void wf_font_paint(const char *text, unsigned y, uint8_t color, uint8_t *pixels);

#endif
