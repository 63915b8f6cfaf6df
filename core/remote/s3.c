/* The store for s3://BUCKET/KEY. It finds keys, region and endpoint as the AWS tools do. */
#include "core/base/text.h"
#include "core/remote/libcurl.h"
#include "core/remote/site.h"

#include <limits.h>
#include <stdio.h>

#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_CHARACTERS REGION_CHARACTERS "._ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Older versions leave the port, a session token or the body's hash out of the signature. */
#define FIRST_SIGNING_VERSION CURL_VERSION_BITS(7, 87, 0)

wf_store_opener wf_s3_store_open;

struct bucket {
    struct wf_site *site;
    const char *name;
    const char *endpoint; /* empty for Amazon's */

    const char *profile;
    const char *credentials_text;
    const char *config_text;
};

/* Returns a value from the profile's section, or "". Indented lines are nested, and skipped. */
static const char *find_in(struct bucket *bucket, const char *ini, const char *prefix,
                           const char *key)
{
    struct wf_env *env = &bucket->site->env;
    const char *heading = wf_env_printf(env, "[%s%s]", prefix, bucket->profile);
    bool is_inside = false;
    bool is_nested = false;
    for (struct wf_str rest = wf_str_of(ini); rest.bytes > 0;) {
        struct wf_str line = wf_str_take_until(&rest, '\n');
        if (is_nested && line.bytes > 0 && strchr(" \t", *line.data))
            continue;
        line = wf_str_trim(line);
        if (wf_str_starts_with(line, "["))
            is_inside = wf_str_starts_with(line, heading);
        is_nested = wf_str_ends_with(line, "=") && memchr(line.data, '=', line.bytes - 1) == NULL;
        struct wf_str name = wf_str_trim(wf_str_take_until(&line, '='));
        if (is_inside && wf_str_is_any_case(name, key))
            return wf_env_copy(env, wf_str_trim(line));
    }
    return "";
}

static const char *from_files(struct bucket *bucket, const char *key)
{
    const char *value = find_in(bucket, bucket->credentials_text, "", key);
    if (!*value)
        value = find_in(bucket, bucket->config_text, "profile ", key);
    if (!*value && strcmp(bucket->profile, "default") == 0)
        value = find_in(bucket, bucket->config_text, "", key);
    return value;
}

static const char *or_from_files(struct bucket *bucket, const char *value, const char *key)
{
    return *value ? value : from_files(bucket, key);
}

static void read_files(struct bucket *bucket)
{
    struct wf_env *env = &bucket->site->env;
    const char *profile = wf_env_variable(env, "AWS_PROFILE", "AWS_DEFAULT_PROFILE");
    bucket->profile = *profile ? profile : "default";
    bucket->credentials_text =
        wf_env_file(env, wf_env_path(env, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
    bucket->config_text = wf_env_file(env, wf_env_path(env, "AWS_CONFIG_FILE", "~/.aws/config"));
}

static bool find_keys(struct bucket *bucket, struct wf_error *error)
{
    struct wf_env *env = &bucket->site->env;
    const char *id = wf_env_variable(env, "AWS_ACCESS_KEY_ID");
    const char *secret = wf_env_variable(env, "AWS_SECRET_ACCESS_KEY");
    const char *token = wf_env_variable(env, "AWS_SESSION_TOKEN");
    if (!*id && !*secret) {
        id = from_files(bucket, "aws_access_key_id");
        secret = from_files(bucket, "aws_secret_access_key");
        token = from_files(bucket, "aws_session_token");
    }
    wf_env_check_header(env, id, "the AWS access key");
    wf_env_check_header(env, token, "the AWS session token");
    if (env->failed || (!*id && !*secret))
        return !env->failed;
    if (!*id || !*secret)
        return wf_fail(error, "only one of the AWS access key and its secret is set; set both");

    const curl_version_info_data *curl = wf_curl.version_info(CURLVERSION_NOW);
    if (curl->version_num < FIRST_SIGNING_VERSION)
        return wf_fail(error,
                       "libcurl %s cannot sign for S3; install 7.87 or later, or use a link "
                       "from `aws s3 presign`",
                       curl->version);
    bucket->site->is_private = true;
    bucket->site->client.credentials = (struct wf_credentials){
        id, secret, *token ? wf_env_printf(env, "X-Amz-Security-Token: %s", token) : NULL, NULL};
    return true;
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && strlen(text) <= NAME_MAX && !text[strspn(text, characters)];
}

static bool set_region(const struct bucket *bucket, const char *region, struct wf_error *error)
{
    struct wf_site *site = bucket->site;
    struct wf_env *env = &site->env;
    if (!consists_of(region, BUCKET_CHARACTERS) || strchr(region, '.'))
        return wf_fail(error, "\"%.100s\" is not the name of a region", region);
    if (site->is_private)
        site->client.credentials.signing = wf_env_printf(env, "aws:amz:%s:s3", region);

    /* A bucket name with a dot would not match Amazon's certificate if it were in the host. */
    const char *domain = wf_str_starts_with(wf_str_of(region), "cn-") ? "com.cn" : "com";
    const char *url;
    if (*bucket->endpoint)
        url = wf_env_printf(env, "%s/%s", bucket->endpoint, bucket->name);
    else if (consists_of(bucket->name, REGION_CHARACTERS))
        url = wf_env_printf(env, "https://%s.s3.%s.amazonaws.%s", bucket->name, region, domain);
    else
        url = wf_env_printf(env, "https://s3.%s.amazonaws.%s/%s", region, domain, bucket->name);
    return wf_site_set_url(site, url, error);
}

/* Copies the word that follows `tag` in an error's XML, or "". */
static void find_word(const struct wf_http_reply *reply, const char *tag, char word[WF_FIELD_BYTES])
{
    const char *found = strstr(reply->excerpt, tag);
    found = found ? found + strlen(tag) : "";
    (void)snprintf(word, WF_FIELD_BYTES, "%.*s", (int)strspn(found, BUCKET_CHARACTERS), found);
}

/* Makes a trial request. If the region is wrong, the reply names the right one. */
static bool follow_region(const struct bucket *bucket, const char *key, struct wf_error *error)
{
    struct wf_site *site = bucket->site;
    struct wf_exchange exchange = {.client = &site->client, .stays_at_origin = true, .bytes = 1};
    const char *encoded = wf_url_encode(&site->arena, wf_str_of(key), "/");
    (void)snprintf(exchange.url, sizeof exchange.url, "%s/%s", site->url,
                   wf_env_checked(&site->env, encoded));
    if (!wf_exchange_run(&exchange, error))
        return false;

    const struct wf_http_reply *reply = &exchange.reply;
    char word[WF_FIELD_BYTES];
    find_word(reply, "<Code>", word);
    if (strcmp(word, "NoSuchBucket") == 0)
        return wf_fail(error, "there is no such bucket; check its name, and AWS_ENDPOINT_URL");
    find_word(reply, "<Region>", word);
    const char *region = *reply->bucket_region ? reply->bucket_region : word;
    return !*region || set_region(bucket, region, error);
}

/* S3's own message is left out, since it may quote the access key. */
static bool explain(const struct wf_client *client, const struct wf_http_reply *reply,
                    struct wf_error *error)
{
    if (reply->status != 400 && reply->status != 403)
        return false;
    char code[WF_FIELD_BYTES];
    find_word(reply, "<Code>", code);
    const char *advice = "check the AWS keys, the region and this machine's clock";
    if (!client->credentials.user)
        advice = "no keys were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    else if (strcmp(code, "AccessDenied") == 0)
        advice = "check your rights. Without s3:ListBucket a missing file is denied too, and "
                 "-o single asks for no other";
    wf_error_set(error, "S3 refuses (HTTP %u%s%.40s); %s", reply->status, *code ? ", " : "", code,
                 advice);
    return true;
}

static bool configure(struct wf_site *site, const char *url, struct wf_error *error)
{
    struct wf_env *env = &site->env;
    struct wf_str key = wf_str_of(url + strlen("s3://"));
    struct bucket bucket = {site, .name = wf_env_copy(env, wf_str_take_until(&key, '/'))};
    if (!consists_of(bucket.name, BUCKET_CHARACTERS))
        return !env->failed && wf_fail(error, "expected s3://BUCKET/KEY, with no login in it");
    site->root = wf_env_printf(env, "s3://%s", bucket.name);
    bool is_folder = wf_str_strip_suffix(&key, "/") || key.bytes == 0;
    const char *name = wf_env_copy(env, key);
    site->store.start = wf_env_printf(env, "%s%s%s", site->root, *name ? "/" : "", name);

    read_files(&bucket);
    const char *endpoint = wf_env_variable(env, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    bucket.endpoint = wf_env_base_url(env, or_from_files(&bucket, endpoint, "endpoint_url"));
    const char *region = wf_env_variable(env, "AWS_REGION", "AWS_DEFAULT_REGION");
    region = or_from_files(&bucket, region, "region");
    const char *ca_file = wf_env_real_path(env, "AWS_CA_BUNDLE");
    if (ca_file) {
        site->client.ca_file = ca_file;
        site->client.ca_folder = NULL;
    }
    site->client.explain = explain;
    return (find_keys(&bucket, error) &&
            set_region(&bucket, *region ? region : "us-east-1", error) &&
            follow_region(&bucket, name, error) &&
            (!is_folder || wf_entries_add(&site->entries, key, WF_PATH_FOLDER, error))) ||
           wf_fail_in(error, "%s", site->store.start);
}

struct wf_store *wf_s3_store_open(const char *url, const struct wf_store_runtime *runtime,
                                  struct wf_error *error)
{
    struct wf_site *site = wf_site_new(runtime, error);
    return site ? wf_site_finish(site, configure(site, url, error)) : NULL;
}
