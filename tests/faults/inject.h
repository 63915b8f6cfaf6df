/*
 * Makes one call fail, out of those that faults.mk has the linker wrap. cJSON's allocations are
 * among them, since inject.c sets its hooks, as a program may.
 */
#ifndef WF_TESTS_INJECT_H
#define WF_TESTS_INJECT_H

#include <stdatomic.h>
#include <stdint.h>

/*
 * Each call lowers it, and the one that takes it to 0 fails. If the variable WEIGHTFS_COUNTDOWN
 * names a file, the counter lies in that file, so that another process can set it.
 */
extern _Atomic int64_t *countdown;

#endif
