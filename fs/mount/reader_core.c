#include "fs/mount/reader_core.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In /proc/PID/stat, counted from the name, which may hold any byte but ends at the last ")". */
#define CORE_FIELD 37

/* Returns CPU_SETSIZE if there is no telling. */
static size_t core_of(pid_t thread)
{
    char text[1024];
    (void)snprintf(text, sizeof text, "/proc/%ld/task/%ld/stat", (long)thread, (long)thread);
    FILE *file = fopen(text, "re");
    if (!file)
        return CPU_SETSIZE;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    (void)fclose(file);

    const char *field = strrchr(text, ')');
    for (int i = 0; field && i < CORE_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoul(field, NULL, 10) : CPU_SETSIZE;
}

void wf_move_to_core_of(pid_t thread)
{
    size_t core = core_of(thread);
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
