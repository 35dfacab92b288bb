#include "daemon/serve/server.h"

#include <event2/bufferevent.h>
#include <sys/socket.h>

#include "daemon/serve/listener.h"
#include "daemon/serve/route-history.h"
#include "daemon/serve/route-status.h"

#define REQUEST_SIZE_MAX (64 * 1024)
#define CLIENT_TIMEOUT_S 60

struct server {
	const struct served *served;
	const char *path; /* once the socket is ours */
	int listener;     /* until evhttp takes it */
	struct evhttp *http;
	struct questions *questions;
};

void server_free(struct server *server)
{
	if (!server)
		return;
	if (server->path)
		unlink(server->path);
	questions_free(server->questions);
	if (server->http)
		evhttp_free(server->http);
	closep(&server->listener);
	free(server);
}

DEFINE_CLEANUP(struct server *, server_free);

/* The socket's mode says the same, but anyone who can change that must not thereby see every process. */
static bool may_ask(struct evhttp_request *request)
{
	int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && (peer.uid == 0 || peer.uid == geteuid());
}

static void on_request(struct evhttp_request *request, void *userdata)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	struct server *server = userdata;

	if (!may_ask(request))
		http_send_error(request, HTTP_FORBIDDEN, "No permission: only root may query this profd. Use sudo.");
	else if (evhttp_request_get_command(request) != EVHTTP_REQ_GET)
		http_send_error(request, HTTP_BADMETHOD, "Every route takes GET.");
	else if (streq(path, "/v1/profile"))
		route_profile(server->questions, request);
	else if (streq(path, "/v1/timeline"))
		route_timeline(server->questions, request);
	else if (streq(path, "/v1/sightings"))
		route_sightings(server->questions, request);
	else if (streq(path, "/v1/status"))
		route_status(server->served, request);
	else if (streq(path, "/v1/process"))
		route_process(server->served, request);
	else
		http_send_error(request, HTTP_NOTFOUND,
				"There is no route %s. Try /v1/status, /v1/profile, /v1/timeline, /v1/sightings or "
				"/v1/process.",
				path);
}

int server_new(struct event_base *base, const char *path, const struct served *served, struct server **ret)
{
	_cleanup_(server_freep) struct server *server = malloc(sizeof(*server));

	if (!server)
		return log_oom();
	*server = (struct server){ .served = served, .listener = listener_open(path) };
	if (server->listener < 0)
		return server->listener;
	server->path = path;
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
