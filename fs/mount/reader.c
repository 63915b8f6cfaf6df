#include "fs/mount/reader.h"

#include "core/base/base.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))

#define REQUESTS_TO_END (BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM))
#define NOT_FATAL                                                                                  \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU) |     \
     BIT(SIGURG) | BIT(SIGWINCH))

/* The position of the core in /proc/PID/stat, counted from the ")" that ends the thread's name. */
#define CORE_FIELD 37

/* Returns the text of one of the thread's files, which the caller frees, or NULL. */
static char *read_proc(pid_t thread, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%ld/task/%ld/%s", (long)thread, (long)thread, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', file) < 0) {
        free(text);
        text = NULL;
    }
    (void)fclose(file);
    return text;
}

static uint64_t mask_of(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, 16) : 0;
}

enum wf_reader_state wf_reader_state(pid_t reader)
{
    char *status = read_proc(reader, "status");
    if (!status || !strstr(status, "\nSigCgt:")) {
        free(status);
        return WF_READER_ASKED_TO_END;
    }
    uint64_t pending = mask_of(status, "\nSigPnd:") | mask_of(status, "\nShdPnd:");
    pending &= ~mask_of(status, "\nSigBlk:") & ~mask_of(status, "\nSigIgn:");
    uint64_t caught = mask_of(status, "\nSigCgt:");
    free(status);
    if (pending & ~caught & ~NOT_FATAL)
        return WF_READER_DYING;
    return pending & REQUESTS_TO_END ? WF_READER_ASKED_TO_END : WF_READER_CONTINUING;
}

void wf_reader_share_core(pid_t reader)
{
    char *stat = read_proc(reader, "stat");
    const char *field = stat ? strrchr(stat, ')') : NULL; /* The name itself may contain ")". */
    for (int i = 0; field && i < CORE_FIELD; i++)
        field = strchr(field + 1, ' ');
    size_t core = field ? strtoul(field, NULL, 10) : CPU_SETSIZE;
    free(stat);

    cpu_set_t allowed;
    if (core >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        !CPU_ISSET(core, &allowed))
        return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    if (sched_setaffinity(0, sizeof only, &only) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
