/* The kinds of store. A new one is a file that defines its opener, and a row in stores.c. */
#ifndef WF_STORES_H
#define WF_STORES_H

#include "core/io/store.h"

/* A new store for a path or URL that a user gave. */
wf_store_opener wf_store_open;

#endif
