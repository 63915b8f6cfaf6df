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

/* Lists and looks up the tree's entries, and reads the two ends of each file, views included. */
void walk_model(const struct wf_model *model);

/* An error is one line of printable text. */
void require_clean_error(const struct wf_error *error);

#endif
