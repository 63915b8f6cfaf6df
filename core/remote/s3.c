/* The store for s3://BUCKET/KEY. It finds keys, region and endpoint as the AWS tools do. */
#include "core/base/text.h"
#include "core/remote/aws.h"
#include "core/remote/libcurl.h"
#include "core/remote/site.h"

#include <limits.h>
#include <stdio.h>

#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_CHARACTERS REGION_CHARACTERS "._ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Older versions leave the port, a session token or the body's hash out of the signature. */
#define FIRST_SIGNING_VERSION CURL_VERSION_BITS(7, 87, 0)

wf_store_opener wf_s3_store_open;

/* A region's name tells which of Amazon's separate clouds it is in. The last row takes the rest. */
static const struct partition {
    const char *region_prefix;
    const char *domain;
} partitions[] = {
    {"cn-", "amazonaws.com.cn"},   {"eusc-", "amazonaws.eu"},      {"us-iso-", "c2s.ic.gov"},
    {"us-isob-", "sc2s.sgov.gov"}, {"eu-isoe-", "cloud.adc-e.uk"}, {"us-isof-", "csp.hci.ic.gov"},
    {"", "amazonaws.com"},
};

struct bucket {
    struct wf_site *site;
    const char *name;
    const char *folder; /* the key up to its last slash, encoded, after a slash; or "" */
    struct wf_aws_settings settings;
};

static bool set_keys(const struct bucket *bucket, struct wf_error *error)
{
    const struct wf_aws_settings *settings = &bucket->settings;
    if (!*settings->key_id)
        return true;
    const curl_version_info_data *curl = wf_curl.version_info(CURLVERSION_NOW);
    if (curl->version_num < FIRST_SIGNING_VERSION)
        return wf_fail(error,
                       "libcurl %s cannot sign for S3; install 7.87 or later, or use a link "
                       "from `aws s3 presign`",
                       curl->version);
    struct wf_site *site = bucket->site;
    site->is_private = true;
    site->client.credentials.user = settings->key_id;
    site->client.credentials.password = settings->secret;
    if (*settings->session_token)
        site->client.credentials.header =
            wf_env_printf(&site->env, "X-Amz-Security-Token: %s", settings->session_token);
    return true;
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && strlen(text) <= NAME_MAX && !text[strspn(text, characters)];
}

/* A name with a dot would not match the server's certificate. Without TLS, that does not matter. */
static bool fits_in_host(const char *name, bool is_secure)
{
    size_t bytes = strlen(name);
    return consists_of(name, is_secure ? REGION_CHARACTERS : REGION_CHARACTERS ".") && bytes >= 3 &&
           bytes <= 63 && wf_is_letter_or_digit(*name) && wf_is_letter_or_digit(name[bytes - 1]);
}

static bool is_ip_address(struct wf_str host)
{
    return *host.data == '[' || strspn(host.data, "0123456789.:") >= host.bytes;
}

static const char *url_at_endpoint(const struct bucket *bucket)
{
    const struct wf_aws_settings *settings = &bucket->settings;
    struct wf_env *env = &bucket->site->env;
    struct wf_url_parts parts = wf_url_split(settings->endpoint);
    if (strcmp(settings->addressing_style, "virtual") != 0 || is_ip_address(parts.host) ||
        !fits_in_host(bucket->name, !wf_str_is_any_case(parts.scheme, "http://")))
        return wf_env_printf(env, "%s/%s", settings->endpoint, bucket->name);
    return wf_env_printf(env, "%.*s%s.%s", (int)parts.scheme.bytes, parts.scheme.data, bucket->name,
                         parts.host.data);
}

static const char *url_at_amazon(const struct bucket *bucket, const char *region)
{
    const struct wf_aws_settings *settings = &bucket->settings;
    struct wf_env *env = &bucket->site->env;
    const struct partition *partition = partitions;
    while (!wf_str_starts_with(wf_str_of(region), partition->region_prefix))
        partition++;
    const char *dualstack = settings->uses_dualstack ? ".dualstack" : "";
    if (settings->uses_accelerate)
        return wf_env_printf(env, "https://%s.s3-accelerate%s.%s", bucket->name, dualstack,
                             partition->domain);
    const char *host = wf_env_printf(env, "s3%s%s.%s.%s", settings->uses_fips ? "-fips" : "",
                                     dualstack, region, partition->domain);
    return strcmp(settings->addressing_style, "path") != 0 && fits_in_host(bucket->name, true)
               ? wf_env_printf(env, "https://%s.%s", bucket->name, host)
               : wf_env_printf(env, "https://%s/%s", host, bucket->name);
}

/* Fails where botocore would refuse too, or would use a host that weightfs does not know. */
static bool check_settings(const struct bucket *bucket, struct wf_error *error)
{
    const struct wf_aws_settings *settings = &bucket->settings;
    struct wf_str name = wf_str_of(bucket->name);
    if (settings->uses_accelerate &&
        (*settings->endpoint || settings->uses_fips || !fits_in_host(bucket->name, true)))
        return wf_fail(error, "use_accelerate_endpoint does not go with another endpoint, FIPS, or "
                              "a bucket of such a name");
    if (*settings->endpoint)
        return true;
    if (strstr(settings->region, "fips"))
        return wf_fail(error,
                       "the region has \"fips\" in it; name a real one, and set use_fips_endpoint");
    return !(wf_str_ends_with(name, "--x-s3") || wf_str_ends_with(name, "--xa-s3") ||
             wf_str_ends_with(name, "--op-s3")) ||
           wf_fail(error,
                   "S3 Express and Outposts are not supported; use a link from `aws s3 presign`");
}

static bool set_region(const struct bucket *bucket, const char *region, struct wf_error *error)
{
    struct wf_site *site = bucket->site;
    struct wf_env *env = &site->env;
    if (!*region || strcmp(region, "aws-global") == 0)
        region = "us-east-1";
    if (!consists_of(region, BUCKET_CHARACTERS) || strchr(region, '.'))
        return wf_fail(error, "\"%.100s\" is not the name of a region", region);
    if (site->is_private)
        site->client.credentials.signing = wf_env_printf(env, "aws:amz:%s:s3", region);
    const char *url =
        *bucket->settings.endpoint ? url_at_endpoint(bucket) : url_at_amazon(bucket, region);
    return wf_site_set_url(site, wf_env_printf(env, "%s%s", url, bucket->folder), error);
}

/* Copies the word that follows `tag` in an error's XML, or "". */
static void find_word(const struct wf_http_reply *reply, const char *tag, char word[WF_FIELD_BYTES])
{
    const char *found = strstr(reply->excerpt, tag);
    found = found ? found + strlen(tag) : "";
    (void)snprintf(word, WF_FIELD_BYTES, "%.*s", (int)strspn(found, BUCKET_CHARACTERS), found);
}

/* Makes a trial request. If the region is wrong, the reply names the right one. */
static bool follow_region(const struct bucket *bucket, struct wf_str name, struct wf_error *error)
{
    struct wf_site *site = bucket->site;
    struct wf_exchange exchange = {.client = &site->client, .stays_at_origin = true, .bytes = 1};
    const char *encoded = wf_url_encode(&site->arena, name, "");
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
    return !*region || wf_http_reply_is_success(reply) || set_region(bucket, region, error);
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
    const char *name = url + strlen("s3://");
    const char *key = name + strcspn(name, "/"); /* with the slash before it */
    struct bucket bucket = {site,
                            .name = wf_env_copy(env, (struct wf_str){name, (size_t)(key - name)})};
    if (!consists_of(bucket.name, BUCKET_CHARACTERS))
        return !env->failed && wf_fail(error, "expected s3://BUCKET/KEY, with no login in it");

    /* The root holds the key's folder as it was typed, since "a//b" and "a/b" are different keys.
     */
    const char *slash = *key ? strrchr(key, '/') : key;
    struct wf_str folder = {key, (size_t)(slash - key)};
    struct wf_str last_step = wf_str_of(*slash ? slash + 1 : "");
    bucket.folder = wf_env_checked(env, wf_url_encode(&site->arena, folder, "/"));
    site->root = wf_env_printf(env, "s3://%s%.*s", bucket.name, (int)folder.bytes, folder.data);
    site->store.start =
        last_step.bytes > 0 ? wf_env_printf(env, "%s%s", site->root, slash) : site->root;

    if (!wf_aws_settings_read(env, &bucket.settings))
        return wf_fail_in(error, "%s", site->store.start);
    if (*bucket.settings.ca_file) {
        site->client.ca_file = bucket.settings.ca_file;
        site->client.ca_folder = NULL;
    }
    site->client.proxies = wf_proxies_read(env, false);
    site->client.explain = explain;
    return (check_settings(&bucket, error) && set_keys(&bucket, error) &&
            set_region(&bucket, bucket.settings.region, error) &&
            follow_region(&bucket, last_step, error)) ||
           wf_fail_in(error, "%s", site->store.start);
}

struct wf_store *wf_s3_store_open(const char *url, const struct wf_store_runtime *runtime,
                                  struct wf_error *error)
{
    struct wf_site *site = wf_site_new(runtime, error);
    return site ? wf_site_finish(site, configure(site, url, error)) : NULL;
}
