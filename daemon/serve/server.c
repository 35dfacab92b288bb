#include "daemon/serve/server.h"

#include "common/socket-path.h"
#include "daemon/serve/clients.h"
#include "daemon/serve/listener.h"
#include "daemon/serve/route-history.h"
#include "daemon/serve/route-reload.h"
#include "daemon/serve/route-session.h"
#include "daemon/serve/route-status.h"

#define CLIENT_TIMEOUT_S 60

struct server {
	const struct served *served;
	int activated_fd;
	struct listener public, reserve;
	struct evhttp *http;
	struct clients *clients;
	struct questions *questions;
	struct reload_request_vec reloads;
};

void server_free(struct server *server)
{
	if (!server)
		return;
	listener_done(&server->public);
	listener_done(&server->reserve);
	closep(&server->activated_fd);
	route_session_end_all(server->served);
	route_reload_end_all(&server->reloads);
	questions_free(server->questions);
	if (server->http)
		evhttp_free(server->http);
	clients_free(server->clients);
	free(server);
}

DEFINE_CLEANUP(struct server *, server_free);

static void refuse_unprivileged(struct evhttp_request *request, const char *deed)
{
	http_send_error(request, HTTP_FORBIDDEN,
			"No permission: only root and the group " DEFAULT_GROUP " may %s. Use sudo.", deed);
}

static void on_request(struct evhttp_request *request, void *userdata)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	bool is_reload = streq(path, "/v1/reload"), is_session = streq(path, "/v1/closeup");
	struct server *server = userdata;
	const struct viewer *viewer = clients_take_request(server->clients, request);

	if (!viewer)
		http_send_error(request, HTTP_INTERNAL, "Out of memory.");
	else if (viewer->is_restricted && server->served->recording)
		http_send_error(request, HTTP_FORBIDDEN,
				"No permission: only the user who replays a recording may query it.");
	else if (evhttp_request_get_command(request) != (is_reload ? EVHTTP_REQ_POST : EVHTTP_REQ_GET))
		http_send_error(request, HTTP_BADMETHOD, "/v1/reload takes POST, and every other route takes GET.");
	else if (viewer->is_restricted && (is_reload || is_session))
		refuse_unprivileged(request, is_reload ? "reload profd" : "record at a higher rate");
	else if (is_reload)
		route_reload(server->served, &server->reloads, request);
	else if (is_session)
		route_session(server->served, server->clients, server->questions, request);
	else if (streq(path, "/v1/profile"))
		route_profile(server->questions, viewer, request);
	else if (streq(path, "/v1/timeline"))
		route_timeline(server->questions, viewer, request);
	else if (streq(path, "/v1/sightings"))
		route_sightings(server->questions, viewer, request);
	else if (streq(path, "/v1/status"))
		route_status(server->served, viewer, request);
	else if (streq(path, "/v1/process"))
		route_process(server->served, viewer, request);
	else
		http_send_error(request, HTTP_NOTFOUND,
				"There is no route %s. Try /v1/status, /v1/profile, /v1/timeline, /v1/sightings, "
				"/v1/closeup, /v1/process or /v1/reload.",
				path);
}

static int open_listeners(struct server *server, const char *path)
{
	struct sockaddr_un reserve;
	int r = 0;

	if (!socket_is_bound_to(server->activated_fd, path))
		r = listener_open(&server->public, path, server->served->recording ? 0600 : 0666);
	/* All works without it, for as long as nobody floods the other. */
	if (r == 0 && !server->served->recording && socket_address_of_reserve(path, &reserve) == 0)
		(void)listener_open(&server->reserve, reserve.sun_path, 0600);
	return r;
}

int server_new(struct event_base *base, struct server_settings settings, const struct served *served,
	       struct server **ret)
{
	_cleanup_(server_freep) struct server *server = malloc(sizeof(*server));
	int r;

	if (!server)
		return log_oom();
	*server = (struct server){ served, settings.activated_fd, .public = LISTENER_NONE, .reserve = LISTENER_NONE };
	r = open_listeners(server, settings.path);
	if (r < 0)
		return r;
	server->http = evhttp_new(base);
	server->clients = server->http ? clients_new(base, server->http) : NULL;
	server->questions = questions_new(base, served, server->clients);
	if (!server->clients || !server->questions)
		return log_oom();

	server_set_group(server, settings.group);
	evhttp_set_max_headers_size(server->http, REQUEST_SIZE_MAX);
	evhttp_set_max_body_size(server->http, REQUEST_SIZE_MAX);
	evhttp_set_timeout(server->http, CLIENT_TIMEOUT_S);
	evhttp_set_gencb(server->http, on_request, server);
	*ret = TAKE_PTR(server);
	return 0;
}

static int listen_on(struct server *server, int *fd, bool is_for_all)
{
	return *fd < 0 ? 0 : clients_listen(server->clients, TAKE_FD(*fd), is_for_all);
}

int server_start(struct server *server)
{
	return listen_on(server, &server->activated_fd, true) ?: listen_on(server, &server->public.fd, true) ?: listen_on(server, &server->reserve.fd, false);
}

void server_set_group(struct server *server, gid_t group)
{
	clients_set_group(server->clients, group);
	listener_share(&server->reserve, group);
}

void server_reloaded(struct server *server, uint64_t number, bool has_succeeded, const struct log_book *log)
{
	route_reload_finish(&server->reloads, number, has_succeeded, log);
}
