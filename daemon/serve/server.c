#include "daemon/serve/server.h"

#include <limits.h>

#include "daemon/serve/listener.h"
#include "daemon/serve/route-closeup.h"
#include "daemon/serve/route-history.h"
#include "daemon/serve/route-status.h"

#define REQUEST_SIZE_MAX (64 * 1024)
#define CLIENT_TIMEOUT_S 60

struct server {
	const struct served *served;
	const char *path; /* once the socket is ours */
	int listener;     /* until evhttp takes it */
	gid_t group;      /* whose members may ask, or NO_GROUP */
	struct evhttp *http;
	struct questions *questions;
};

void server_free(struct server *server)
{
	if (!server)
		return;
	if (server->path)
		unlink(server->path);
	route_closeup_end_all(server->served);
	questions_free(server->questions);
	if (server->http)
		evhttp_free(server->http);
	closep(&server->listener);
	free(server);
}

DEFINE_CLEANUP(struct server *, server_free);

static bool has_further_group(struct evhttp_request *request, gid_t group)
{
	socklen_t size = NGROUPS_MAX * sizeof(gid_t);
	_cleanup_free_ gid_t *groups = malloc(size);

	if (!groups || getsockopt(http_socket(request), SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	for (size_t i = 0; i < size / sizeof(gid_t); i++)
		if (groups[i] == group)
			return true;
	return false;
}

/* The socket's mode says the same, but anyone who can change that must not thereby see every process. */
static bool may_ask(const struct server *server, struct evhttp_request *request)
{
	struct ucred peer = http_peer(request);

	return peer.uid == 0 || peer.uid == geteuid() ||
	       (server->group != NO_GROUP && (peer.gid == server->group || has_further_group(request, server->group)));
}

static void on_request(struct evhttp_request *request, void *userdata)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	struct server *server = userdata;

	if (!may_ask(server, request))
		http_send_error(request, HTTP_FORBIDDEN,
				"No permission: only root and its group may query this profd. Use sudo.");
	else if (evhttp_request_get_command(request) != EVHTTP_REQ_GET)
		http_send_error(request, HTTP_BADMETHOD, "Every route takes GET.");
	else if (streq(path, "/v1/profile"))
		route_profile(server->questions, request);
	else if (streq(path, "/v1/timeline"))
		route_timeline(server->questions, request);
	else if (streq(path, "/v1/sightings"))
		route_sightings(server->questions, request);
	else if (streq(path, "/v1/closeup"))
		route_closeup(server->served, server->questions, request);
	else if (streq(path, "/v1/status"))
		route_status(server->served, request);
	else if (streq(path, "/v1/process"))
		route_process(server->served, request);
	else
		http_send_error(request, HTTP_NOTFOUND,
				"There is no route %s. Try /v1/status, /v1/profile, /v1/timeline, /v1/sightings, "
				"/v1/closeup or /v1/process.",
				path);
}

int server_new(struct event_base *base, const char *path, const char *group, const struct served *served,
	       struct server **ret)
{
	_cleanup_(server_freep) struct server *server = malloc(sizeof(*server));

	if (!server)
		return log_oom();
	*server = (struct server){ .served = served, .listener = listener_open(path) };
	if (server->listener < 0)
		return server->listener;
	server->path = path;
	if (listener_share(path, group, &server->group) < 0)
		return -EINVAL;
	server->http = evhttp_new(base);
	server->questions = questions_new(base, served);
	if (!server->http || !server->questions)
		return log_oom();

	evhttp_set_max_headers_size(server->http, REQUEST_SIZE_MAX);
	evhttp_set_max_body_size(server->http, REQUEST_SIZE_MAX);
	evhttp_set_timeout(server->http, CLIENT_TIMEOUT_S);
	evhttp_set_gencb(server->http, on_request, server);
	*ret = TAKE_PTR(server);
	return 0;
}

int server_start(struct server *server)
{
	if (evhttp_accept_socket(server->http, server->listener) < 0)
		return -ENOMEM;
	TAKE_FD(server->listener);
	return 0;
}
