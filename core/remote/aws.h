/* The settings of the AWS tools for S3, from variables and a profile, in botocore's order. */
#ifndef WF_AWS_H
#define WF_AWS_H

#include "core/remote/environment.h"

/* A text that is not set is "". */
struct wf_aws_settings {
    const char *key_id;
    const char *secret;
    const char *session_token;

    const char *region;
    const char *endpoint;
    const char *addressing_style;
    bool uses_fips;
    bool uses_dualstack;
    bool uses_accelerate;
    const char *ca_file;
};

/* Fails, naming the setting, if botocore would get its keys in a way that weightfs does not. */
bool wf_aws_settings_read(struct wf_env *env, struct wf_aws_settings *settings);

#endif
