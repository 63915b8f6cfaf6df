#include "fs/mount/reader_signals.h"

#include "core/base/base.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))

#define REQUESTS_TO_END (BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM))
#define NOT_FATAL                                                                                  \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU) |     \
     BIT(SIGURG) | BIT(SIGWINCH))

struct masks {
    uint64_t pending;
    uint64_t inert; /* blocked or ignored */
    uint64_t caught;
};

static bool read_masks(pid_t thread, struct masks *masks)
{
    const struct {
        const char *label;
        uint64_t *mask;
    } fields[] = {
        {"SigPnd:", &masks->pending}, {"ShdPnd:", &masks->pending}, {"SigBlk:", &masks->inert},
        {"SigIgn:", &masks->inert},   {"SigCgt:", &masks->caught},
    };
    char line[256];
    (void)snprintf(line, sizeof line, "/proc/%ld/status", (long)thread);
    FILE *status = fopen(line, "re");
    if (!status)
        return false;

    size_t found = 0;
    while (fgets(line, sizeof line, status)) {
        for (size_t i = 0; i < WF_COUNT(fields); i++) {
            if (wf_str_starts_with(wf_str_of(line), fields[i].label)) {
                *fields[i].mask |= strtoull(line + strlen(fields[i].label), NULL, 16);
                found++;
            }
        }
    }
    (void)fclose(status);
    return found == WF_COUNT(fields);
}

enum wf_reader_fate wf_reader_fate(pid_t thread)
{
    struct masks masks = {0};
    if (!read_masks(thread, &masks))
        return WF_READER_ASKED_TO_END;
    uint64_t due = masks.pending & ~masks.inert;
    if (due & ~masks.caught & ~NOT_FATAL)
        return WF_READER_DIES;
    return due & REQUESTS_TO_END ? WF_READER_ASKED_TO_END : WF_READER_GOES_ON;
}
