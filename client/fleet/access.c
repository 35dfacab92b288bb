#include "client/fleet/access.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <sys/utsname.h>

#include "client/fleet/token.h"

#define HTTP_UNAUTHORIZED 401
#define HTTP_MISDIRECTED 421

#define USER_NAME "profd"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

struct access {
	const struct access_options *options;
	const char *listen_host;
	bool is_on_loopback;
	/* All NULL if no token is needed. */
	char *token_path, *token;
	char *basic_credentials; /* USER:TOKEN in base64 */
};

static int set_token_file(void *target, const char *value, struct complaint *why)
{
	if (!*value)
		return complain(why, "The value is empty. Give a file.");
	((struct access_options *)target)->token_file = value;
	return 0;
}

static int set_no_token(void *target, const char *value, struct complaint *why)
{
	((struct access_options *)target)->needs_no_token = true;
	return 0;
}

static int add_host(void *target, const char *value, struct complaint *why)
{
	struct access_options *options = target;

	if (!*value || value[strspn(value, HOST_CHARACTERS)])
		return complain(why, "Give a host's name alone, without a port, as in web1.example.org.");
	if (options->n_hosts == ALLOWED_HOSTS_MAX)
		return complain(why, "At most %d names can be given.", ALLOWED_HOSTS_MAX);
	options->hosts[options->n_hosts++] = value;
	return 0;
}

const struct opt access_opts[] = {
	{ "token-file", 0, "FILE", "The token that clients must present; a missing file is made", set_token_file },
	{ "no-token", 0, NULL, "Answer anyone who can reach the port", set_no_token },
	{ "allow-host", 0, "NAME", "Also answer to this name in Host; may be repeated", add_host },
	{},
};

int access_options_validate(const struct access_options *options, struct complaint *why)
{
	if (options->token_file && options->needs_no_token)
		return complain(why, "Give either --token-file or --no-token.");
	return 0;
}

/* Allocated; NULL without memory. */
static char *base64_encode(const char *text)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	size_t length = strlen(text), n_digits = 0;
	char *encoded = calloc((length + 2) / 3 * 4 + 1, 1);

	if (!encoded)
		return NULL;
	for (size_t i = 0; i < length; i += 3) {
		size_t n_bytes = MIN(length - i, (size_t)3);
		uint32_t group = 0;

		for (size_t k = 0; k < n_bytes; k++)
			group |= (uint32_t)(unsigned char)text[i + k] << (16 - 8 * k);
		memset(encoded + n_digits, '=', 4);
		for (size_t k = 0; k <= n_bytes; k++)
			encoded[n_digits + k] = digits[group >> (18 - 6 * k) & 63];
		n_digits += 4;
	}
	return encoded;
}

static int load_token(struct access *access)
{
	_cleanup_free_ char *login = NULL;
	int r;

	r = token_choose_path(access->options->token_file, &access->token_path);
	if (r < 0)
		return r;
	r = token_load(access->token_path, &access->token);
	if (r < 0)
		return r;
	if (asprintf(&login, USER_NAME ":%s", access->token) < 0)
		return log_error_errno(ENOMEM, "Out of memory.");
	access->basic_credentials = base64_encode(login);
	if (!access->basic_credentials)
		return log_error_errno(ENOMEM, "Out of memory.");
	return 0;
}

int access_new(const struct access_options *options, const char *listen_host, bool is_on_loopback, struct access **ret)
{
	_cleanup_(access_freep) struct access *access = malloc(sizeof(*access));

	if (!access)
		return log_error_errno(ENOMEM, "Out of memory.");
	*access = (struct access){ .options = options, .listen_host = listen_host, .is_on_loopback = is_on_loopback };
	if (!options->needs_no_token) {
		int r = load_token(access);

		if (r < 0)
			return r;
	}
	*ret = TAKE_PTR(access);
	return 0;
}

void access_free(struct access *access)
{
	if (!access)
		return;
	free(access->token_path);
	free(access->token);
	free(access->basic_credentials);
	free(access);
}

const char *access_token_path(const struct access *access)
{
	return access->token_path;
}

/* Its time does not tell how much of a guess was right. */
static bool equals_secret(const char *guess, const char *secret)
{
	size_t length = strlen(secret);
	volatile unsigned difference = 0;

	if (strlen(guess) != length)
		return false;
	for (size_t i = 0; i < length; i++)
		difference |= (unsigned char)(guess[i] ^ secret[i]);
	return difference == 0;
}

static bool has_credentials(const char *header, const char *scheme, const char *secret)
{
	size_t length = strlen(scheme);

	if (strncasecmp(header, scheme, length) != 0 || header[length] != ' ')
		return false;
	return equals_secret(header + length + strspn(header + length, " "), secret);
}

static bool presents_token(const struct access *access, struct evhttp_request *request)
{
	static const char *const names[] = { "Authorization", "Proxy-Authorization" };

	ARRAY_FOREACH(name, names) {
		const char *header = evhttp_find_header(evhttp_request_get_input_headers(request), *name);

		if (!header)
			continue;
		if (has_credentials(header, "Bearer", access->token) ||
		    has_credentials(header, "Basic", access->basic_credentials))
			return true;
	}
	return false;
}

/* A web page can point a name of its own at this machine, and then read from that name (DNS rebinding). It cannot do
 * that with an address, or with a name that is ours. */
static bool is_our_host(const struct access *access, const char *host)
{
	struct utsname system = {};
	struct in_addr address;

	/* Only an IPv6 address is in brackets. A browser always names a host. */
	if (!host || *host == '[' || inet_pton(AF_INET, host, &address) == 1)
		return true;
	/* "profd" is the made-up host in the URL of a client that has us as its proxy. */
	if (strcasecmp(host, "localhost") == 0 || strcasecmp(host, "profd") == 0)
		return true;
	if (strcasecmp(host, access->listen_host) == 0)
		return true;
	for (size_t i = 0; i < access->options->n_hosts; i++)
		if (strcasecmp(host, access->options->hosts[i]) == 0)
			return true;
	return uname(&system) == 0 && strcasecmp(host, system.nodename) == 0;
}

int access_judge(const struct access *access, struct evhttp_request *request, struct complaint *why)
{
	struct evkeyvalq *reply_headers = evhttp_request_get_output_headers(request);
	bool has_token = access->token && presents_token(access, request);

	/* Scrapers on the network know this machine by names that it cannot know. No web page has their token. */
	if (has_token && !access->is_on_loopback)
		return 0;
	if (!is_our_host(access, evhttp_request_get_host(request))) {
		complaint_set(why, "This server does not answer to that name. Use its address, or start profctl serve "
				   "with --allow-host NAME.");
		return HTTP_MISDIRECTED;
	}
	if (has_token || !access->token)
		return 0;
	evhttp_add_header(reply_headers, "WWW-Authenticate", "Bearer realm=\"profd\"");
	evhttp_add_header(reply_headers, "WWW-Authenticate", "Basic realm=\"profd\"");
	complaint_set(why, "The token is missing or wrong. Send it as a bearer token, or as the password of the user "
			   "'" USER_NAME "'. The log of profctl serve names the file that has it.");
	return HTTP_UNAUTHORIZED;
}
