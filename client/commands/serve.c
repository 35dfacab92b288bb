#include <netdb.h>

#include "client/commands/commands.h"
#include "client/fleet/scrape-server.h"
#include "client/query/query.h"
#include "common/parse.h"

#define PORT_DEFAULT "6061"
#define LOOPBACK "127.0.0.1"

struct address {
	char host[NI_MAXHOST], port[NI_MAXSERV];
};

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo);

static int set_listen(void *target, const char *value, struct complaint *why)
{
	const char *colon = strrchr(value, ':');
	bool has_brackets = *value == '[' && colon && colon[-1] == ']';
	int host_length = colon ? (int)(colon - value) - 2 * has_brackets : 0;
	struct address *address = target;
	uint64_t port;

	if (parse_u64(colon ? colon + 1 : value, &port) < 0 || port > UINT16_MAX || (colon && host_length == 0) ||
	    (!has_brackets && colon != strchr(value, ':')))
		return complain(why,
				"'%s' is not an address. Give a port for this machine alone, as in " PORT_DEFAULT
				", or 0.0.0.0:" PORT_DEFAULT " or [::]:" PORT_DEFAULT " for all.",
				value);
	snprintf(address->port, sizeof(address->port), "%u", (unsigned)port);
	if (colon)
		snprintf(address->host, sizeof(address->host), "%.*s", host_length, value + has_brackets);
	return 0;
}

/* In numbers. */
static struct address bound_address(int fd)
{
	struct sockaddr_storage bound = {};
	socklen_t size = sizeof(bound);
	struct address address = {};

	if (getsockname(fd, (struct sockaddr *)&bound, &size) == 0)
		getnameinfo((struct sockaddr *)&bound, size, address.host, sizeof(address.host), address.port,
			    sizeof(address.port), NI_NUMERICHOST | NI_NUMERICSERV);
	return address;
}

static bool is_on_loopback(int fd)
{
	struct address bound = bound_address(fd);

	return startswith(bound.host, "127.") || streq(bound.host, "::1");
}

static void announce(int fd, const struct access *access)
{
	struct address shown = bound_address(fd);
	bool is_ipv6 = strchr(shown.host, ':');

	log_info("Serving /debug/pprof/profile and /metrics at http://%s%s%s:%s", is_ipv6 ? "[" : "", shown.host,
		 is_ipv6 ? "]" : "", shown.port);
	if (!access_token_path(access)) {
		log_warning("There is no token: anyone who can reach this port, a local user too, sees the profiles.");
		return;
	}
	log_info("Clients must present the token in %s", access_token_path(access));
	if (!is_on_loopback(fd))
		log_warning("There is no TLS: anyone who can watch this network sees the token and the profiles.");
}

static int listen_at(const struct address *address)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	_cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
	int r = getaddrinfo(address->host, address->port, &hints, &found);
	_cleanup_close_ int fd = -1;

	if (r != 0)
		return log_error_errno(EINVAL, "Cannot find the address of %s: %s.", address->host, gai_strerror(r));
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return log_error_errno(errno, "Cannot listen on port %s of %s: %m. Choose another with --listen.",
				       address->port, address->host);
	return TAKE_FD(fd);
}

/* A daemon that is not there yet may still come. */
static int try_filter(const struct client *client, const struct filter *filter)
{
	_cleanup_(json_decrefp) json_t *status = NULL, *timeline = NULL;
	struct complaint why;

	if (*filter->event && request_json(client, "/v1/status", &status, &why) == 0 &&
	    request_filtered_json(client, "/v1/timeline", filter, "last=1", &timeline, &why) < 0)
		return log_error_errno(EINVAL, "%s", why.text);
	return 0;
}

int command_serve(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl serve",
		.synopsis = "[--listen [HOST:]PORT] [OPTION]... [FILTER]",
		.summary = "Offers profiles to Parca, Grafana Alloy and go tool pprof, and metrics to Prometheus.",
		.examples = "profctl serve --listen " PORT_DEFAULT "\n"
			    "profctl serve --listen 10.0.0.5:" PORT_DEFAULT " --unit nginx\n",
	};
	static const struct opt opts[] = {
		{ "listen", 'l', "[HOST:]PORT", "Where to listen; a bare port is on loopback (" PORT_DEFAULT ")",
		  set_listen },
		{},
	};
	struct address address = { LOOPBACK, PORT_DEFAULT };
	struct access_options access_options = {};
	const struct opt_group groups[] = { { "Options", opts, &address },
					    { "Access", access_opts, &access_options },
					    {} };
	_cleanup_(access_freep) struct access *access = NULL;
	_cleanup_close_ int fd = -1;
	struct filter filter = {};
	struct complaint why;
	int r;

	if (query_options_parse(argc, argv, &usage, groups, &filter, client) < 0)
		return EXIT_USAGE;
	if (access_options_validate(&access_options, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_USAGE;
	}
	filter_takes_user_names = false;
	if (try_filter(client, &filter) < 0)
		return EXIT_FAILURE;
	fd = listen_at(&address);
	if (fd < 0)
		return EXIT_FAILURE;
	if (access_new(&access_options, address.host, is_on_loopback(fd), &access) < 0)
		return EXIT_FAILURE;
	r = serve_scrapes(client, &filter, access, TAKE_FD(fd), announce);
	if (r < 0)
		log_error_errno(r, "Cannot serve: %m");
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
