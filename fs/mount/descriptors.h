/* The open descriptors of this process, but for the three standard ones. */
#ifndef WF_DESCRIPTORS_H
#define WF_DESCRIPTORS_H

/* Closes those that came from the caller, such as the lock of flock(1). */
void wf_descriptors_close_inherited(void);

/* From now on, a program that we start gets all of them. */
void wf_descriptors_keep_on_exec(void);

#endif
