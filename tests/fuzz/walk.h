/* Uses a model as a mount would, within bounds, and aborts where the tree breaks a promise. */
#ifndef WF_TESTS_WALK_H
#define WF_TESTS_WALK_H

#include "core/model/model.h"
#include "core/open/context.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

/* A context to open models in, which lasts as long as the process. */
struct wf_context *shared_context(void);

/* Looks up each entry of the tree and reads both ends of each file; heat maps only if `paints`. */
void walk_model(const struct wf_model *model, bool paints);

/* An error is one line of printable text. */
void require_clean_error(const struct wf_error *error);

#endif
