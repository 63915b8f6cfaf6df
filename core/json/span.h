/* Finds one member of a large JSON text without parsing the others. */
#ifndef WF_JSON_SPAN_H
#define WF_JSON_SPAN_H

#include "core/base/base.h"

/*
 * Returns the text of the value of the object's last member of that name, for the caller to parse.
 * It is empty if there is none, or if the object is truncated. Only quotes and brackets are
 * checked.
 */
struct wf_str wf_json_span(struct wf_str object, const char *name);

#endif
