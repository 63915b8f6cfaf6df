/* The file system as a store. */
#ifndef WF_LOCAL_H
#define WF_LOCAL_H

#include "core/io/store.h"

wf_store_opener wf_local_store_open;

#endif
