/*
 * Replaces the network: the fuzzer's link sends wf_http_send here, so no socket is opened.
 *
 * A script is a list of replies, each after SEPARATOR and a line with a part of a URL. A request
 * gets the first unused reply whose line it contains, else the last such one again, else a 404.
 */
#ifndef TESTS_FUZZ_REPLIES_H
#define TESTS_FUZZ_REPLIES_H

#include "core/base/base.h"

#define SEPARATOR "\n==> "

/* Takes what comes before the first `end`, or else all, and drops that `end`. */
struct wf_str take_until(struct wf_str *rest, const char *end);

/* Borrows the script until the next call. Call it while no request is under way. */
void set_replies(struct wf_str script);

#endif
