#include "fs/tree/font.h"

#define ZOOM 2U
#define LETTERS_ACROSS 11U

static const char letters[] = "0123456789+-.[]adefinx";

static const char *const sheet[] = {
    ".###. ..#.. .###. ####. ...#. ##### .###. ##### .###. .###. ..... ",
    "#...# .##.. #...# ....# ..##. #.... #.... ....# #...# #...# ..#.. ",
    "#..## ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...# ..#.. ",
    "#.#.# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .#### ##### ",
    "##..# ..#.. ..#.. ....# ##### ....# #...# ..#.. #...# ....# ..#.. ",
    "#...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ....# ..#.. ",
    ".###. .###. ##### ####. ...#. .###. .###. .#... .###. .###. ..... ",
    "..... ..... ..##. .##.. ..... ....# ..... ..### ..#.. ..... ..... ",
    "..... ..... ..#.. ..#.. ..... ....# ..... .#... ..... ..... ..... ",
    "..... ..... ..#.. ..#.. .###. .#### .###. ####. .##.. ####. #...# ",
    "##### ..... ..#.. ..#.. ....# #...# #...# .#... ..#.. #...# .#.#. ",
    "..... ..... ..#.. ..#.. .#### #...# ##### .#... ..#.. #...# ..#.. ",
    "..... .##.. ..#.. ..#.. #...# #...# #.... .#... ..#.. #...# .#.#. ",
    "..... .##.. ..##. .##.. .#### .#### .###. .#... .###. #...# #...# ",
};

bool wf_font_has_ink(struct wf_str text, unsigned x, unsigned y)
{
    if (x / WF_LETTER_WIDTH >= text.bytes || y >= WF_LETTER_HEIGHT)
        return false;
    const char *letter = memchr(letters, text.data[x / WF_LETTER_WIDTH], sizeof letters - 1);
    if (!letter)
        return false;
    size_t index = (size_t)(letter - letters);
    size_t row = (index / LETTERS_ACROSS * WF_LETTER_HEIGHT + y) / ZOOM;
    size_t column = (index % LETTERS_ACROSS * WF_LETTER_WIDTH + x % WF_LETTER_WIDTH) / ZOOM;
    return sheet[row][column] == '#';
}
