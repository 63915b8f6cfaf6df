/* Which store a path or URL belongs to. */
#ifndef WF_STORES_H
#define WF_STORES_H

#include "core/io/store.h"

wf_store_opener wf_store_open;

#endif
