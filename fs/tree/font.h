/* Just enough letters for the legend of a picture. */
#ifndef WF_FONT_H
#define WF_FONT_H

#include "core/base/base.h"

#define WF_LETTER_WIDTH 12U /* in pixels, with the gap to the next */
#define WF_LETTER_HEIGHT 14U

/* Whether that pixel of a line of text is ink. One outside it, or of an unknown letter, is not. */
bool wf_font_has_ink(struct wf_str text, unsigned x, unsigned y);

#endif
