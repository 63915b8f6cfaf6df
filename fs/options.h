/* The command line: flags, -o options and operands, in any order. */
#ifndef WF_OPTIONS_H
#define WF_OPTIONS_H

#include "core/decode/dtype.h"
#include "core/open/open.h"

/* Flags that only some commands take. */
enum wf_flag {
    WF_FLAG_FOREGROUND = 1 << 0,
    WF_FLAG_LONG = 1 << 1,
    WF_FLAG_TSV = 1 << 2,
    WF_FLAG_TOLERANCE = 1 << 3,
    WF_FLAG_HELP = 1 << 4,
    WF_FLAG_VERSION = 1 << 5,
    WF_FLAG_NAMES = 1 << 6, /* every command takes it, so it is never set */
    WF_FLAG_ALL = 1 << 7,
    WF_FLAG_MINUS = 1 << 8, /* also set by -o minus= */
    WF_FLAG_LORA = 1 << 9,  /* these two are like WF_FLAG_NAMES */
    WF_FLAG_LORA_SCALE = 1 << 10,
};

struct wf_options {
    unsigned flags; /* those that were given */
    double tolerance;

    size_t cache_bytes;
    unsigned threads; /* 0: as suits the machine */
    enum wf_simd simd;
    bool page_cache;
    bool sloppy;
    struct wf_open_options open;
    struct wf_arena paths;         /* those in `open` that came from -o */
    struct wf_buffer fuse_options; /* the other -o options, as typed, each ended by NUL */

    char **operands;
    int operand_count;
};

/* Reorders `argv`, which `options` then borrows. An error is one of usage. Free either way. */
bool wf_options_parse(struct wf_options *options, int argc, char **argv, struct wf_error *error);

void wf_options_free(struct wf_options *options);

/* How a flag is written, for messages. */
const char *wf_flag_name(enum wf_flag flag);

/* The part of --help that lists flags and options. */
void wf_options_describe(struct wf_buffer *out);

#endif
