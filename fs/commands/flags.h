/* Reading the command line: flags, -o options and operands, in any order. */
#ifndef WF_FLAGS_H
#define WF_FLAGS_H

#include "fs/options/options.h"

/* Reorders `argv`, which `options` then borrows. Any failure is a usage error. */
bool wf_flags_parse(struct wf_options *options, int argc, char **argv, struct wf_error *error);

/* How a flag is written, for messages. */
const char *wf_flag_name(enum wf_flag flag);

/* Appends the help for the flags in `taken`, and for those that every command takes. */
void wf_flags_describe(struct wf_buffer *out, unsigned taken);

#endif
