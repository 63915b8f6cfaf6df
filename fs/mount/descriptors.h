/* These calls act on all open descriptors except the three standard ones. */
#ifndef WF_DESCRIPTORS_H
#define WF_DESCRIPTORS_H

/* Closes the descriptors that this process inherited, such as the lock of flock(1). */
void wf_descriptors_close_inherited(void);

/* Clears FD_CLOEXEC, so that starting a program closes no descriptor. */
void wf_descriptors_keep_on_exec(void);

#endif
