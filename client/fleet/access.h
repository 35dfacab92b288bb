/* access: whom "profctl serve" answers. It runs with the right to see every process, and TCP does not say who a client
 * is, so a client must present a token: as a bearer token, or as the password of the user "profd".
 * The token counts in Proxy-Authorization too. go tool pprof takes a password only within a URL, and that of a proxy
 * is the one that it reads from the environment instead of its command line, which every user can see. */
#pragma once

#include "common/options.h"

#define ALLOWED_HOSTS_MAX 16

/* Zeroed to begin with. The strings are those of argv, or NULL. */
struct access_options {
	const char *token_file;
	bool needs_no_token;
	const char *hosts[ALLOWED_HOSTS_MAX];
	size_t n_hosts;
};

/* Their target is a struct access_options. */
extern const struct opt access_opts[];

int access_options_validate(const struct access_options *options, struct complaint *why);

struct access;
struct evhttp_request;

/* Reads the token's file, and makes it if there is none. The arguments outlive the result. Logs its failures. */
int access_new(const struct access_options *options, const char *listen_host, bool is_on_loopback, struct access **ret);
void access_free(struct access *access);
DEFINE_CLEANUP(struct access *, access_free);

/* NULL if no token is needed. */
const char *access_token_path(const struct access *access);

/* 0 if the request may be answered. Otherwise the HTTP status, with the headers that go with it added to the reply. */
int access_judge(const struct access *access, struct evhttp_request *request, struct complaint *why);
