/* Finds the secrets in URLs as people type them, which is often without percent-encoding. */
#ifndef WF_SECRETS_H
#define WF_SECRETS_H

#include "core/base/base.h"

/*
 * Takes what follows a URL's "://", and returns how many of its bytes may be a login, with the "@".
 * That is more than the URL's grammar says if a password seems to hold a "/", "?" or "#".
 */
size_t wf_login_bytes(const char *rest);

/*
 * Takes the login and the query out of each URL in a text, in place, and returns whether there were
 * any. A URL may hold spaces, so it is taken to last until ": " or the end of the text.
 */
bool wf_hide_secrets(char *text);

#endif
