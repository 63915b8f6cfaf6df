/* The table of commands: choosing one, checking how it was called, and --help. */
#ifndef WF_USAGE_H
#define WF_USAGE_H

/* Runs what the command line asks for, and returns the exit status. */
int wf_usage_run(int argc, char **argv);

#endif
