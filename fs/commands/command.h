/* The commands of the program, and what they share. usage.c has the table. */
#ifndef WF_COMMAND_H
#define WF_COMMAND_H

#include "fs/options/options.h"
#include "fs/tree/tree.h"

enum {
    WF_EXIT_OK = 0,
    WF_EXIT_FAILURE = 1,
    WF_EXIT_USAGE = 2,
};

/* Each returns the exit status. usage.c has checked how many operands there are. */
int wf_command_mount(const struct wf_options *options);
int wf_command_info(const struct wf_options *options);
int wf_command_ls(const struct wf_options *options);
int wf_command_cat(const struct wf_options *options);
int wf_command_cp(const struct wf_options *options);
int wf_command_diff(const struct wf_options *options);

/* Logs the first few of these lines, and how many more there are. */
void wf_log_warnings(struct wf_str lines);

/* A model with its context and its tree. */
struct wf_opened {
    struct wf_context *context;
    struct wf_model *model;
    struct wf_tree *tree;
};

/* Logs the model's warnings, or the reason for failing. Close `opened` even on failure. */
bool wf_opened_load(struct wf_opened *opened, const char *path, const struct wf_options *options);
void wf_opened_close(struct wf_opened *opened);

/* Writes the file at `path` in the tree, or logs why not. */
bool wf_output_file(const struct wf_opened *opened, const char *path);

#endif
