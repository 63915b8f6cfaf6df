#include "core/remote/aws.h"

#include "core/base/text.h"
#include "core/remote/ini.h"

#include <stdlib.h>

struct profile {
    struct wf_env *env;
    const struct wf_ini *config;
    const struct wf_ini_section *in_credentials; /* Either section may be NULL. */
    const struct wf_ini_section *in_config;
};

/* Takes a word as a shell would, with quotes and backslashes, and returns whether it is `wanted`.
 */
static bool take_word(const char **text, const char *wanted)
{
    bool is_same = true;
    char quote = '\0';
    const char *next = *text + strspn(*text, " \t");
    for (; *next && (quote || !strchr(" \t", *next)); next++) {
        if (quote ? *next == quote : strchr("\"'", *next) != NULL) {
            quote = (char)(quote ? '\0' : *next);
            continue;
        }
        if (*next == '\\' && next[1] && (!quote || (quote == '"' && strchr("\"\\", next[1]))))
            next++;
        is_same = is_same && *wanted++ == *next;
    }
    *text = next + strspn(next, " \t");
    return is_same && !*wanted && !quote;
}

/* Finds the last section that is headed [KIND NAME], or else [PLAIN]. Either may be NULL. */
static const struct wf_ini_section *find_section(const struct wf_ini *ini, const char *kind,
                                                 const char *name, const char *plain)
{
    for (const struct wf_ini_section *each = ini->last; each; each = each->previous) {
        const char *rest = each->name;
        if ((plain && strcmp(rest, plain) == 0) ||
            (kind && take_word(&rest, kind) && take_word(&rest, name) && !*rest))
            return each;
    }
    return NULL;
}

static bool find_profile(struct wf_env *env, struct profile *profile)
{
    const char *chosen = wf_env_variable(env, "AWS_DEFAULT_PROFILE", "AWS_PROFILE");
    const char *name = *chosen ? chosen : "default";
    const char *credentials = wf_env_path(env, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
    const char *config = wf_env_path(env, "AWS_CONFIG_FILE", "~/.aws/config");
    *profile = (struct profile){env, .config = wf_ini_read(env, config)};
    profile->in_credentials = find_section(wf_ini_read(env, credentials), NULL, NULL, name);
    profile->in_config =
        find_section(profile->config, "profile", name, strcmp(name, "default") == 0 ? name : NULL);
    if (env->failed)
        return false;
    return !*chosen || profile->in_credentials || profile->in_config ||
           wf_fail(env->error, "%s names the profile \"%.100s\", which is in neither %s nor %s",
                   *wf_env_variable(env, "AWS_DEFAULT_PROFILE") ? "AWS_DEFAULT_PROFILE"
                                                                : "AWS_PROFILE",
                   name, credentials, config);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static const struct wf_ini_section *section_with(const struct profile *profile, const char *key)
{
    return wf_ini_get(profile->env, profile->in_credentials, key) ? profile->in_credentials
                                                                  : profile->in_config;
}

static const char *get(const struct profile *profile, const char *key)
{
    return or_empty(wf_ini_get(profile->env, section_with(profile, key), key));
}

static const char *get_for_s3(const struct profile *profile, const char *key)
{
    return or_empty(wf_ini_get_nested(profile->env, section_with(profile, "s3"), "s3", key));
}

static bool is_true(const char *value)
{
    return wf_str_is_any_case(wf_str_of(value), "true");
}

/* A variable that is set overrides the profile, even if it is empty. */
static bool is_on(const struct profile *profile, const char *variable, const char *key)
{
    return is_true(getenv(variable) ? wf_env_variable(profile->env, variable) : get(profile, key));
}

static bool find_endpoint(const struct profile *profile, const char **endpoint)
{
    struct wf_env *env = profile->env;
    *endpoint = "";
    if (is_on(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls"))
        return true;
    const char *url = wf_env_variable(env, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *name = wf_ini_get(env, section_with(profile, "services"), "services");
    if (!*url && name) {
        const struct wf_ini_section *services =
            find_section(profile->config, "services", name, NULL);
        if (!services || services->values.count == 0)
            return wf_fail(env->error,
                           "the profile names [services %.100s], which is missing or empty", name);
        url = or_empty(wf_ini_get_nested(env, services, "s3", "endpoint_url"));
    }
    *endpoint = wf_env_base_url(env, *url ? url : get(profile, "endpoint_url"));
    /* A plugin of the AWS CLI reads this one. Whoever wrote it does not mean Amazon. */
    return **endpoint || !*get_for_s3(profile, "endpoint_url") ||
           wf_fail(env->error,
                   "the profile has endpoint_url below \"s3 =\", where botocore does not "
                   "read it; move it out, or set AWS_ENDPOINT_URL");
}

/* The three values come from one place, so a key is never sent with another key's token. */
static bool take_keys(struct wf_env *env, const struct wf_ini_section *section,
                      struct wf_aws_settings *settings)
{
    const char *id = wf_ini_get(env, section, "aws_access_key_id");
    if (!id)
        return false;
    const char *token = wf_ini_get(env, section, "aws_security_token");
    settings->key_id = id;
    settings->secret = or_empty(wf_ini_get(env, section, "aws_secret_access_key"));
    settings->session_token =
        or_empty(token ? token : wf_ini_get(env, section, "aws_session_token"));
    return true;
}

/* Each of these makes botocore ask a service or run a program. Those in capitals are variables. */
static const char *const before_credentials_file[] = {"role_arn",
                                                      "AWS_WEB_IDENTITY_TOKEN_FILE",
                                                      "web_identity_token_file",
                                                      "sso_role_name",
                                                      "sso_account_id",
                                                      NULL};
static const char *const before_config_file[] = {"login_session", "credential_process", NULL};
static const char *const after_both_files[] = {"AWS_CREDENTIAL_FILE",
                                               "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                                               "AWS_CONTAINER_CREDENTIALS_FULL_URI", NULL};

static bool check_unset(const struct profile *profile, const char *const *names)
{
    for (; *names; names++)
        if (*(**names == 'A' ? wf_env_variable(profile->env, *names) : get(profile, *names)))
            return wf_fail(profile->env->error,
                           "%s is set, and weightfs cannot get keys that way; first run "
                           "eval \"$(aws configure export-credentials --format env)\"",
                           *names);
    return true;
}

static bool find_keys(const struct profile *profile, struct wf_aws_settings *settings)
{
    struct wf_env *env = profile->env;
    settings->key_id = wf_env_variable(env, "AWS_ACCESS_KEY_ID");
    if (*settings->key_id) {
        settings->secret = wf_env_variable(env, "AWS_SECRET_ACCESS_KEY");
        settings->session_token = wf_env_variable(env, "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN");
        return true;
    }
    settings->secret = settings->session_token = "";
    if (!check_unset(profile, before_credentials_file))
        return false;
    if (take_keys(env, profile->in_credentials, settings))
        return true;
    return check_unset(profile, before_config_file) &&
           (take_keys(env, profile->in_config, settings) || check_unset(profile, after_both_files));
}

bool wf_aws_settings_read(struct wf_env *env, struct wf_aws_settings *settings)
{
    struct profile profile;
    if (!find_profile(env, &profile) || !find_endpoint(&profile, &settings->endpoint) ||
        !find_keys(&profile, settings))
        return false;

    const char *region = wf_env_variable(env, "AWS_REGION", "AWS_DEFAULT_REGION");
    settings->region = *region ? region : get(&profile, "region");
    settings->addressing_style = get_for_s3(&profile, "addressing_style");
    settings->uses_fips = is_on(&profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
    settings->uses_dualstack =
        is_true(get_for_s3(&profile, "use_dualstack_endpoint")) ||
        is_on(&profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
    settings->uses_accelerate = is_true(get_for_s3(&profile, "use_accelerate_endpoint"));
    const char *ca_file = wf_env_variable(env, "AWS_CA_BUNDLE");
    ca_file = *ca_file ? ca_file : get(&profile, "ca_bundle");
    settings->ca_file =
        wf_env_absolute(env, *ca_file ? ca_file : wf_env_variable(env, "REQUESTS_CA_BUNDLE"));

    wf_env_check_header(env, settings->key_id, "the AWS access key");
    wf_env_check_header(env, settings->session_token, "the AWS session token");
    return !env->failed &&
           (!*settings->key_id == !*settings->secret ||
            wf_fail(env->error, "only one of the AWS access key and its secret is set; set both"));
}
