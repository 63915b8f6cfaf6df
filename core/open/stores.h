/* Opens the kind of store that a path or URL calls for. */
#ifndef WF_STORES_H
#define WF_STORES_H

#include "core/io/store.h"

wf_store_opener wf_store_open;

#endif
