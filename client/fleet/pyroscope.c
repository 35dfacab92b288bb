#include "client/fleet/pyroscope.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <event2/http.h>
#include <inttypes.h>
#include <signal.h>

#include "common/clock.h"

#define CONNECT_TIMEOUT_S 10L
#define TIMEOUT_S 30L

/* A connection serves one window, so that no server closes it just as a profile goes out. */
#define IDLE_CONNECTION_S 2L

/* For a profile that is on its way when we are told to stop. */
#define GRACE_NS (2 * NS_PER_S)

/* Linked in, curl and TLS would slow down the start of every other command. */
static void *libcurl;
#define CURL_CALL(name, ...) SYMBOL(libcurl, curl_##name)(__VA_ARGS__)
#define SET(server, option, value) CURL_CALL(easy_setopt, (server)->curl, CURLOPT_##option, value)

struct pyroscope {
	const struct destination *destination;
	CURL *curl;
	struct curl_slist *headers;

	/* Of the exchange under way. */
	const struct byte_vec *body;
	size_t n_sent, reply_size;
	uint64_t begin_ns;
	char reply[8 * KIB]; /* a refusal quotes the labels before its reason */
	char error[CURL_ERROR_SIZE];
};

/* There is no way to rewind, so curl cannot send a body twice by itself. */
static size_t give_body(char *buffer, size_t size, size_t n, void *userdata)
{
	struct pyroscope *server = userdata;
	size_t n_given = MIN(size * n, server->body->n - server->n_sent);

	memcpy(buffer, server->body->items + server->n_sent, n_given);
	server->n_sent += n_given;
	return n_given;
}

static size_t take_reply(char *bytes, size_t size, size_t n, void *userdata)
{
	struct pyroscope *server = userdata;
	size_t n_kept = MIN(size * n, sizeof(server->reply) - 1 - server->reply_size);

	memcpy(server->reply + server->reply_size, bytes, n_kept);
	server->reply_size += n_kept;
	return size * n;
}

static int must_stop(void *userdata, curl_off_t to_receive, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
	const struct pyroscope *server = userdata;
	sigset_t pending;

	return monotonic_ns() - server->begin_ns > GRACE_NS && sigpending(&pending) == 0 && !sigisemptyset(&pending);
}

/* At each request, since such files are replaced as the secrets expire. */
static int log_in(struct pyroscope *server, struct complaint *why)
{
	const struct destination *destination = server->destination;
	const char *path = destination->token_file ?: destination->auth_file;
	_cleanup_free_ char *secret = NULL;
	CURLcode result;

	if (!path)
		return 0;
	if (read_secret(path, &secret, why) < 0)
		return -EINVAL;
	if (destination->auth_file && !strchr(secret, ':'))
		return complain(why, "%s must hold USER:PASSWORD. For a token alone, use --token-file.", path);
	if (destination->token_file && strchr(secret, ' '))
		return complain(why, "%s must hold the token alone, which has no spaces.", path);
	SET(server, HTTPAUTH, destination->token_file ? CURLAUTH_BEARER : CURLAUTH_BASIC);
	if (destination->token_file)
		result = SET(server, XOAUTH2_BEARER, secret);
	else
		result = SET(server, USERPWD, secret);
	if (result != CURLE_OK)
		return complain(why, "Out of memory.");
	return 0;
}

static bool add_header(struct pyroscope *server, const char *name, const char *value)
{
	_cleanup_free_ char *line = NULL;
	struct curl_slist *longer;

	if (asprintf(&line, "%s: %s", name, value) < 0)
		return false;
	longer = CURL_CALL(slist_append, server->headers, line);
	if (!longer)
		return false;
	server->headers = longer;
	return true;
}

static int set_options(struct pyroscope *server)
{
	const CURLcode results[] = {
		SET(server, HTTPHEADER, server->headers),
		SET(server, USERAGENT, "profctl/" PROFD_VERSION),
		SET(server, SSLCERT, server->destination->cert_file),
		SET(server, SSLKEY, server->destination->key_file),
		SET(server, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1),
		SET(server, SUPPRESS_CONNECT_HEADERS, 1L),
		SET(server, CONNECTTIMEOUT, CONNECT_TIMEOUT_S),
		SET(server, TIMEOUT, TIMEOUT_S),
		SET(server, MAXAGE_CONN, IDLE_CONNECTION_S),
		SET(server, ERRORBUFFER, server->error),
		SET(server, READFUNCTION, give_body),
		SET(server, READDATA, server),
		SET(server, WRITEFUNCTION, take_reply),
		SET(server, WRITEDATA, server),
		SET(server, XFERINFOFUNCTION, must_stop),
		SET(server, XFERINFODATA, server),
		SET(server, NOPROGRESS, 0L),
	};

	ARRAY_FOREACH(result, results)
		if (*result != CURLE_OK)
			return -ENOMEM;
	return 0;
}

static int configure(struct pyroscope *server)
{
	const struct destination *destination = server->destination;

	/* With Expect, a proxy that has lost its server hangs up before the body, which spares sending a copy. */
	if (!add_header(server, "Content-Type", "application/octet-stream") ||
	    !add_header(server, "Expect", "100-continue") ||
	    (destination->tenant && !add_header(server, "X-Scope-OrgID", destination->tenant)))
		return -ENOMEM;
	if (destination->ca_file && (SET(server, CAINFO, destination->ca_file) || SET(server, CAPATH, NULL)))
		return -ENOMEM;
	return set_options(server);
}

int pyroscope_new(const struct destination *destination, struct pyroscope **ret, struct complaint *why)
{
	_cleanup_(pyroscope_freep) struct pyroscope *server = NULL;

	libcurl = dlopen("libcurl.so.4", RTLD_NOW);
	if (!libcurl)
		return complain(why, "Pushing needs libcurl, such as Debian's package libcurl4: %s", dlerror());
	server = malloc(sizeof(*server));
	if (server)
		*server = (struct pyroscope){ .destination = destination, .curl = SYMBOL(libcurl, curl_easy_init)() };
	if (!server || !server->curl || configure(server) < 0)
		return complain(why, "libcurl cannot be set up. It must be version 7.66 or later.");
	if (log_in(server, why) < 0)
		return -EINVAL;
	*ret = TAKE_PTR(server);
	return 0;
}

void pyroscope_free(struct pyroscope *server)
{
	CURL_CALL(easy_cleanup, server->curl);
	CURL_CALL(slist_free_all, server->headers);
	free(server);
}

/* Returns the HTTP status, or 0 if there is none. */
static long exchange(struct pyroscope *server, const char *target, const struct byte_vec *body, struct complaint *why)
{
	const char *base = server->destination->url;
	int base_length = (int)(strlen(base) - (endswith(base, "/ingest") ? strlen("/ingest") : endswith(base, "/")));
	_cleanup_free_ char *url = NULL;
	CURLcode result;
	long status = 0;

	server->body = body;
	server->n_sent = 0;
	server->reply_size = 0;
	server->begin_ns = monotonic_ns();
	if (log_in(server, why) < 0)
		return 0;
	if (!target || asprintf(&url, "%.*s%s", base_length, base, target) < 0 || SET(server, URL, url) ||
	    SET(server, POST, 1L) || SET(server, POSTFIELDSIZE_LARGE, (curl_off_t)body->n)) {
		complaint_set(why, "Out of memory.");
		return 0;
	}
	result = CURL_CALL(easy_perform, server->curl);
	CURL_CALL(easy_getinfo, server->curl, CURLINFO_RESPONSE_CODE, &status);
	server->reply[server->reply_size] = '\0';
	if (status >= 200)
		complaint_set(why, "%s answered %ld: %.*s", base, status, (int)strcspn(server->reply, "\r\n"),
			      server->reply);
	else
		complaint_set(why, "No answer from %s: %s", base,
			      *server->error ? server->error : CURL_CALL(easy_strerror, result));
	return status >= 200 ? status : 0;
}

/* Pyroscope answers 422 to every failure once it has read the body, so the message has to tell which. These are the
 * words of its validation and its distributor. The first that matches decides. */
static enum delivery interpret_failure(const char *reply)
{
	static const struct {
		const char *words;
		enum delivery delivery;
	} failures[] = {
		{ "exceeds the size limit", DELIVERY_TOO_LARGE },
		{ "exceeds the samples count limit", DELIVERY_TOO_LARGE },
		{ "push rate limit", DELIVERY_LATER },
		{ "active series limit", DELIVERY_REFUSED },
		{ "invalid_argument: ", DELIVERY_REFUSED },
		{ "code = InvalidArgument", DELIVERY_REFUSED },
	};

	ARRAY_FOREACH(failure, failures)
		if (strstr(reply, failure->words))
			return failure->delivery;
	return DELIVERY_SERVER_ERROR;
}

enum delivery pyroscope_send(struct pyroscope *server, const struct series_part *part, uint64_t from_s,
			     uint64_t until_s, struct complaint *why)
{
	_cleanup_free_ char *name = destination_series_name(server->destination, part->after.service.text);
	_cleanup_free_ char *encoded = name ? evhttp_uriencode(name, -1, false) : NULL, *target = NULL;
	long status;

	if (encoded && asprintf(&target, "/ingest?name=%s&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof", encoded,
				from_s, until_s) < 0)
		target = NULL;
	status = exchange(server, target, &part->body, why);
	switch (status) {
	case 0:
		return server->n_sent == part->body.n ? DELIVERY_LATER : DELIVERY_FAILED;
	case 400:
		return DELIVERY_REFUSED;
	case 413:
		return DELIVERY_TOO_LARGE;
	case 422:
		return interpret_failure(server->reply);
	case 429:
	case 504:
		return DELIVERY_LATER;
	case 500:
		return DELIVERY_SERVER_ERROR;
	default:
		return status < 300 ? DELIVERY_DONE : DELIVERY_FAILED;
	}
}

uint64_t pyroscope_retry_after_s(const struct pyroscope *server)
{
	curl_off_t seconds = 0;

	CURL_CALL(easy_getinfo, server->curl, CURLINFO_RETRY_AFTER, &seconds);
	return (uint64_t)MAX(seconds, 0);
}
