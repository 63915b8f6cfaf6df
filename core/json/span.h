/* Finding one member of a large JSON text without parsing the others. */
#ifndef WF_JSON_SPAN_H
#define WF_JSON_SPAN_H

#include "core/base/base.h"

/*
 * The text of the object's last member of that name, for the caller to parse; empty if there is
 * none, or the object is cut short. It follows only quotes and brackets, and checks nothing else.
 */
struct wf_str wf_json_span(struct wf_str object, const char *name);

#endif
